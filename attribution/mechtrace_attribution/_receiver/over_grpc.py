"""OTLP/gRPC. The server runs on the event loop, so a slow client holds no thread."""

import asyncio
from concurrent.futures import Executor
from typing import Any

import grpc

from mechtrace_attribution._receiver.guard import Guard
from mechtrace_attribution._receiver.receiver import MAX_BODY, Receiver, Refusal

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def create_server(receiver: Receiver, receiving: Executor, guard: Guard) -> grpc.aio.Server:
    async def export(_: object, context: Any) -> bytes:
        try:
            guard.check_token(dict(context.invocation_metadata()).get("authorization", ""))
            body = await context.read()
            if body is grpc.aio.EOF:
                raise Refusal(400, "the call has no request")
            response = await asyncio.wrap_future(receiving.submit(receiver.accept, body))
        except Refusal as refusal:
            await context.abort(_CODES[refusal.code], str(refusal))
        return response.SerializeToString()

    # On the wire a stream of one message is a unary call; this way the token is checked before it is read.
    handlers = {"Export": grpc.stream_unary_rpc_method_handler(export)}
    return grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(_SERVICE, handlers)],
        # By default gRPC would share a port, and its spans, with a collector that already has it.
        options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_BODY)],
    )
