"""The ASGI app: OTLP/HTTP at /v1/traces, and the dashboard at every other path.

Bodies are read on the event loop, so a slow client holds no thread. The receiver and the dashboard
work in separate pools, so neither waits for the other.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode
from wsgiref.types import WSGIApplication

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from werkzeug import Response
from werkzeug.test import EnvironBuilder

from mechtrace_attribution._receiver.guard import Guard
from mechtrace_attribution._receiver.receiver import MAX_BODY, Receiver, Refusal, check_size

TRACES = "/v1/traces"

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_MAX_BUFFERED = 8 * MAX_BODY
_SILENCE_SECONDS = 30
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}, 503: {"Retry-After": "1"}}
_SIGN_IN = """<!doctype html><title>mechtrace</title><link rel="icon" href="data:,">
<form style="font: 16px system-ui; margin: 20vh auto; width: fit-content"><p>This dashboard needs its token.
<p><label>Token <input name="token" type="password" autofocus></label> <button>Open</button></form>"""

_Event = dict[str, Any]


class _Request:
    def __init__(self, scope: _Event, receive: Callable[[], Awaitable[_Event]]) -> None:
        self.receive = receive
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.headers: dict[str, str] = {k.decode(): v.decode("latin-1") for k, v in scope["headers"]}
        self.media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self.is_otlp = (
            self.path.lstrip("/").startswith("v1/")
            or self.media_type == _PROTOBUF
            or (self.method, self.path, self.media_type) == ("POST", "/", _JSON)
        )


class HttpApp:
    def __init__(
        self, dashboard: WSGIApplication, receiver: Receiver, receiving: Executor, guard: Guard
    ) -> None:
        self._dashboard, self._receiver, self._receiving, self._guard = dashboard, receiver, receiving, guard
        self._rendering = ThreadPoolExecutor(32)
        self._buffered = 0
        self.abandoned_a_page = False

    async def __call__(
        self,
        scope: _Event,
        receive: Callable[[], Awaitable[_Event]],
        send: Callable[[_Event], Awaitable[None]],
    ) -> None:
        request = _Request(scope, receive)
        try:
            self._guard.check_source(request.headers)
            response = await (self._take_spans(request) if request.is_otlp else self._show_page(request))
        except Refusal as refusal:
            response = _refuse(request, refusal)
        except asyncio.CancelledError:
            response = _refuse(request, Refusal(503, "the server is stopping"))
        headers = [(k.encode(), v.encode("latin-1")) for k, v in response.headers if k.lower() != "date"]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": response.get_data()})

    async def _take_spans(self, request: _Request) -> Response:
        self._guard.check_token(request.headers.get("authorization", ""))
        if request.path.strip("/") != TRACES[1:]:
            raise Refusal(404, f"mechtrace receives only traces, at {TRACES}")
        if request.method != "POST":
            raise Refusal(405, "send spans with POST")
        if request.media_type not in (_PROTOBUF, _JSON):
            raise Refusal(415, f"Content-Type must be {_PROTOBUF} or {_JSON}")
        encoding = request.headers.get("content-encoding", "").lower()
        accept = functools.partial(
            self._receiver.accept, is_json=request.media_type == _JSON, encoding=encoding
        )
        async with self._body(request) as body:
            result = await asyncio.wrap_future(self._receiving.submit(accept, body))
        return _in_kind(request, result, 200)

    async def _show_page(self, request: _Request) -> Response:
        # A "+" in a token that was pasted into a link arrives as a space.
        token = dict(parse_qsl(request.query)).get("token", "").strip().replace(" ", "+")
        if cookie := self._guard.cookie_for(token):
            rest = urlencode([pair for pair in parse_qsl(request.query) if pair[0] != "token"])
            location = f"/{quote(request.path.lstrip('/'))}?{rest}".removesuffix("?")
            return Response(b"", 303, {"Location": location, "Set-Cookie": cookie})
        if not self._guard.may_browse(request.headers):
            return Response(_SIGN_IN, 401, _REFUSAL_HEADERS[401], "text/html")
        async with self._body(request) as body:
            try:
                return await asyncio.wrap_future(self._rendering.submit(self._render, request, body))
            except asyncio.CancelledError:
                self.abandoned_a_page = True
                raise

    def _render(self, request: _Request, body: bytes) -> Response:
        headers = [pair for pair in request.headers.items() if pair[0] != "transfer-encoding"]
        builder = EnvironBuilder(
            quote(f"/{request.path.lstrip('/')}"),
            query_string=request.query,
            method=request.method,
            headers=headers,
            data=body,
        )
        return Response.from_app(self._dashboard, builder.get_environ(), buffered=True)

    @contextlib.asynccontextmanager
    async def _body(self, request: _Request) -> AsyncIterator[bytes]:
        check_size(int(request.headers.get("content-length", 0)))
        body, size, more = bytearray(), 0, True
        try:
            while more:
                event = await _next_event(request)
                body += event["body"]
                self._buffered += len(body) - size
                size, more = len(body), event["more_body"]
                check_size(size)
                if self._buffered > _MAX_BUFFERED:
                    raise Refusal(503, "too many large requests at once")
            whole = bytes(body)
            body.clear()
            yield whole
        finally:
            self._buffered -= size


async def _next_event(request: _Request) -> _Event:
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            event = await request.receive()
    except TimeoutError:
        raise Refusal(408, f"no more of the body came for {_SILENCE_SECONDS} seconds") from None
    if event["type"] != "http.request":
        raise Refusal(400, "the body was cut short")
    return event


def _refuse(request: _Request, refusal: Refusal) -> Response:
    if request.is_otlp:
        response = _in_kind(request, Status(code=refusal.code, message=str(refusal)), refusal.status)
    else:
        response = Response(f"Refused: {refusal}.\n", refusal.status, mimetype="text/plain")
    response.headers.update(_REFUSAL_HEADERS.get(refusal.status, {}))
    return response


def _in_kind(request: _Request, message: Message, status: int) -> Response:
    if request.media_type == _PROTOBUF:
        return Response(message.SerializeToString(), status, content_type=_PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, content_type=_JSON)
