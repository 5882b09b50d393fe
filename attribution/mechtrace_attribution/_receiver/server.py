"""Runs the dashboard and the OTLP receiver until a signal stops them."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FrameType
from wsgiref.types import WSGIApplication

import uvicorn

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._receiver import over_grpc
from mechtrace_attribution._receiver.guard import Guard, is_loopback
from mechtrace_attribution._receiver.over_http import HttpApp
from mechtrace_attribution._receiver.receiver import Receiver
from mechtrace_attribution._receiver.webhook import Webhook as Webhook

USUAL_GRPC_PORT = 4317

_USUAL_PORT = 8050
_STOP_SECONDS = 2


class _HttpServer(uvicorn.Server):
    def __init__(self, app: HttpApp, on_start: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # the default of 5 s is just when exporters send their next batch
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        super().__init__(config)
        self._on_start = on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_start()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, this does not raise the signal again afterwards."""
        logging.getLogger("uvicorn.error").disabled = True
        self.should_exit = True


def serve(
    store: Path,
    pages: Callable[[], WSGIApplication],
    host: str,
    port: int | None,
    grpc_port: int | None,
    token: str | None,
    announce: Callable[[int, int], None],
    masks: bool,
) -> None:
    """A port that is not given is the usual one if that is free. `announce` gets both once they answer.

    `pages` makes the dashboard. It is called once the port is bound.
    """
    if token is None and not is_loopback(host):
        raise MechtraceError(
            f"other machines could reach {host}, so it needs a token: set MECHTRACE_TOKEN or give --token"
        )
    if token is not None and not (token.isascii() and token.isprintable() and " " not in token):
        raise MechtraceError("the token must be printable ASCII with no spaces")
    # While an ingest keeps Python busy, the receiver waits this long after each of its system calls.
    sys.setswitchinterval(0.0005)
    with _bind(host, port, _USUAL_PORT, "--port") as listener:
        asyncio.run(_serve(store, pages, listener, grpc_port, token, announce, masks))


async def _serve(
    store: Path,
    pages: Callable[[], WSGIApplication],
    listener: socket.socket,
    grpc_port: int | None,
    token: str | None,
    announce: Callable[[int, int], None],
    masks: bool,
) -> None:
    address, port = listener.getsockname()[:2]
    receiver = Receiver(store, ingests=True, masks=masks)
    guard, receiving = Guard(token, port), ThreadPoolExecutor(8)
    app = HttpApp(store, pages(), receiver, receiving, guard)
    # Tried with a socket first, since gRPC gives no reason when it cannot bind.
    with _bind(address, grpc_port, USUAL_GRPC_PORT, "--grpc-port") as trial:
        free = trial.getsockname()[1]
    grpc_server = over_grpc.create_server(receiver, receiving, guard)
    try:
        grpc_server.add_insecure_port(with_port(address, free))
    except RuntimeError:
        raise MechtraceError(f"cannot listen on port {free}. Choose another with --grpc-port") from None
    await grpc_server.start()
    try:
        await _HttpServer(app, lambda: announce(port, free)).serve([listener])
    finally:
        await grpc_server.stop(_STOP_SECONDS)
        await asyncio.to_thread(receiving.shutdown, cancel_futures=True)
        receiver.close()
    if app.abandoned_a_page:
        os._exit(0)  # its thread cannot be interrupted, and a store is safe at any point


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _bind(host: str, port: int | None, usual: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in (usual, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, candidate), family=family)
        except (OSError, TypeError) as error:
            reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    where = with_port(host, usual if port is None else port)
    raise MechtraceError(f"cannot listen on {where}: {reason}. Choose another with {flag} or --host")
