"""Exports to collectors: a real one, and scripted ones for the ways they fail."""

import contextlib
import gzip
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._export import collector
from mechtrace_attribution._export.api import export
from mechtrace_attribution._importers.otlp import _spans_of
from tests.helpers import Story, cli, deliver, rows
from tests.otlp.servers import PROTOBUF, request, rotel, span, wait_until


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """20 spans of 100 kB, and one of 600 kB."""
    store = tmp_path_factory.mktemp("large") / "store"
    spans = [span("s", trace_state="x" * size) for size in [100_000] * 20 + [600_000]]
    deliver(store, [TracesData.FromString(request(*spans))])
    return ma.open(store)


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(collector, "time", SimpleNamespace(sleep=waited.append))
    return waited


@contextlib.contextmanager
def over_http(*replies, limit=2**20):
    """Gives these replies (status, headers, body), and then takes what is within its limit."""
    seen, script = SimpleNamespace(spans=0, requests=[]), list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            body = gzip.decompress(body) if self.headers["Content-Encoding"] else body
            status, headers, reply = script.pop(0) if script else (413 if len(body) > limit else 200, {}, b"")
            seen.requests.append((self.path, self.headers, status))
            seen.spans += len(_spans_of(TracesData.FromString(body))) * (status == 200)
            self.send_response(status)
            for name, value in ({"Content-Type": PROTOBUF, "Content-Length": len(reply)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *args): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@contextlib.contextmanager
def over_grpc(*failures):
    """Fails with these (code, seconds to wait), and then takes messages of up to 700 kB."""
    script, seen = list(failures), []

    def answer(body, context):
        if script:
            code, seconds = script.pop(0)
            status = Status()
            if seconds:
                status.details.add().Pack(RetryInfo(retry_delay={"seconds": seconds}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(grpc.StatusCode[code], "scripted")
        seen.extend([dict(context.invocation_metadata())] * len(_spans_of(TracesData.FromString(body))))
        return b""

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(
        service, {"Export": grpc.unary_unary_rpc_method_handler(answer)}
    )
    server = grpc.server(
        ThreadPoolExecutor(1), [handler], options=[("grpc.max_receive_message_length", 700_000)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"http://127.0.0.1:{port}", seen
    finally:
        server.stop(None).wait()


def test_stored_and_live_runs_pass_through_a_real_collector(server, tmp_path):
    def arrived(scope):
        return rows(server.store, f"select count(*) from spans where scope = '{scope}'") == [(6,)]

    with rotel(server.url, tmp_path) as urls:
        for url, protocol in zip(urls, ("http/protobuf", "grpc"), strict=True):
            for live in (True, False):
                user = f"rotel {protocol} {live}"
                settings = {"otlp_endpoint": url, "otlp_protocol": protocol} if live else {}
                story = Story(tmp_path / f"{protocol[:4]}-{live}", **settings)
                story.write("city", "Oslo", user=user)
                story.write("city", "Bergen", user=user)
                story.read("city", "Oslo", user=user)
                mt.flush()
                if not live:
                    said = cli("export", "--store", story.store, "--endpoint", url, "--protocol", protocol)
                    assert "3 runs (6 spans, 1 finding)" in said.stdout
                wait_until(lambda user=user: arrived(user))
    found = rows(server.store, "select kind from findings where scope ^@ 'rotel'")
    assert found == [("stale_read",)] * 4
    marked = "select count(*) from spans where attributes ->> '$.\"mechtrace.findings\"[0]' = 'stale_read'"
    assert rows(server.store, marked) == [(2,)]


def test_the_variables_name_the_collector_and_batches_fit_its_limit(opened, monkeypatch):
    with over_http() as (url, seen):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{url}/otlp/")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20t,team=a")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        cli("export", "--store", opened.path, "--header", "Team: b=c")
    assert seen.spans == 21
    assert {
        (path, h["authorization"], h["team"], h["content-encoding"], s) for path, h, s in seen.requests
    } == {("/otlp/v1/traces", "Bearer t", "b=c", "gzip", 200)}


def test_http_is_retried_as_the_collector_asks(opened, waits):
    with over_http((503, {}, b""), (429, {"Retry-After": 40}, b""), (502, {}, b"<html>")) as (url, seen):
        assert export(store=opened, endpoint=url).spans == seen.spans == 21
    assert waits == [pytest.approx(0.5, rel=0.21), 40, pytest.approx(2, rel=0.21)]


def test_grpc_is_retried_as_the_collector_asks_and_split_to_its_limit(opened, waits):
    with over_grpc(("UNAVAILABLE", None), ("RESOURCE_EXHAUSTED", 40)) as (url, seen):
        export(store=opened, endpoint=url, protocol="grpc", headers={"X-Key": "k"})
    assert ([headers["x-key"] for headers in seen], waits[1:]) == (["k"] * 21, [40])


@pytest.mark.parametrize("code", ["UNAUTHENTICATED", "RESOURCE_EXHAUSTED"])
def test_a_final_grpc_failure_is_not_retried(opened, code):
    with over_grpc((code, None)) as (url, seen), pytest.raises(ma.MechtraceError, match=code):
        export(store=opened, endpoint=url, protocol="grpc")
    assert seen == []


PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        ((401, {}, Status(message="wrong key").SerializeToString()), "HTTP 401: wrong key", 1),
        ((500, {}, b"\xff"), "HTTP 500", 1),
        ((302, {"Location": "/login"}, b""), "HTTP 302", 1),
        ((200, {"Content-Type": "text/html"}, b"<p>"), "a web page", 1),
        ((503, {"Retry-After": 9999}, b""), "a wait of 9,999 s", 1),
        ((200, {}, PARTIAL.SerializeToString()), "rejected 2 of 21 spans: too old", 3),
    ],
)
def test_a_final_http_failure_is_named_and_not_retried(opened, reply, cause, requests):
    with over_http(reply) as (url, seen), pytest.raises(ma.MechtraceError, match=cause):
        export(store=opened, endpoint=url)
    assert len(seen.requests) == requests


def test_one_span_over_the_limit_does_not_hold_back_the_rest(opened):
    with over_http(limit=300_000) as (url, seen), pytest.raises(ma.MechtraceError, match="rejected 1 of 21"):
        export(store=opened, endpoint=url)
    assert seen.spans == 20


def test_a_collector_that_is_down_gives_exit_2(opened, waits):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}"
        said = cli("export", "--store", opened.path, "--endpoint", url, status=2).stderr
    assert ("Connection refused" in said, "hunter2" in said, len(waits)) == (True, False, 5)
