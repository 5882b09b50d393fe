"""OTLP collectors on loopback that keep what they are sent."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service


@dataclass
class Collector:
    endpoint: str = ""
    spans: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)

    def take(self, request, headers):
        self.headers |= {name.lower(): value for name, value in headers}
        self.spans += [s for group in request.resource_spans for lib in group.scope_spans for s in lib.spans]


@contextlib.contextmanager
def http_collector():
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path == "/v1/traces":
                collector.take(messages.ExportTraceServiceRequest.FromString(body), self.headers.items())
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        collector.endpoint = f"http://127.0.0.1:{server.server_port}"
        yield collector
        server.shutdown()


@contextlib.contextmanager
def grpc_collector(keys=None):
    """`keys` are a private key and its certificate, for a collector that takes only TLS."""
    collector = Collector()

    class Servicer(service.TraceServiceServicer):
        def Export(self, request, context):
            collector.take(request, context.invocation_metadata())
            return messages.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(2))
    service.add_TraceServiceServicer_to_server(Servicer(), server)
    if keys:
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([keys]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    collector.endpoint = f"http://127.0.0.1:{port}"
    server.start()
    yield collector
    server.stop(None).wait()
