"""Serves the dashboard on loopback."""

import socket
import socketserver
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from mechtrace_attribution import MechtraceError, Store
from mechtrace_dashboards._app import create_app

_HOST = "127.0.0.1"
_USUAL_PORT = 8050


class _Server(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def listen(store: Store, port: int | None) -> WSGIServer:
    """Binds the port: with none given, the usual one if it is free. The caller runs `serve_forever`."""
    app = create_app(store).server
    for candidate in (_USUAL_PORT, 0) if port is None else (port,):
        try:
            return make_server(_HOST, candidate, app, _Server, _QuietHandler)
        except OSError as error:
            reason = error.strerror
    raise MechtraceError(f"cannot listen on port {port}: {reason}. Choose another with --port")
