"""What `mechtrace serve` answers, and what it keeps."""

import gzip
import json
import resource
import signal
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import requests
from google.protobuf.json_format import ParseDict
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from mechtrace_attribution._importers import otlp
from mechtrace_attribution._receiver.receiver import MAX_BODY
from tests.helpers import cli, rows
from tests.otlp.servers import JSON, PROTOBUF, request, serving, span, wait_until

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n"


def names(store, start=""):
    return [name for (name,) in rows(store, f"select name from spans where name ^@ '{start}' order by 1")]


def json_span(name, **fields):
    ids = span(name)
    times = {"startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    return {"traceId": ids.trace_id.hex().upper(), "spanId": ids.span_id.hex(), "name": name} | times | fields


def json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def nested(depth):
    value = {"stringValue": "x"}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    return json_request(json_span("refused"), json_span("refused", attributes=[{"key": "k", "value": value}]))


def deep_protobuf():
    deep = span("refused")
    value = deep.attributes.add(key="k").value
    for _ in range(60):
        value = value.array_value.values.add()
    payload = deep.SerializeToString()
    for tag in (b"\x12", b"\x12", b"\n"):
        payload = tag + bytes([len(payload) & 127 | 128, len(payload) >> 7]) + payload
    return payload


def call(served, body, compression=None, **metadata):
    with grpc.insecure_channel(served.grpc_url.removeprefix("http://"), compression=compression) as channel:
        try:
            reply = channel.unary_unary(EXPORT)(body, 60, tuple(metadata.items()))
        except grpc.RpcError as error:
            return error.code().name
    return ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans


def test_each_encoding_is_stored_once_and_answered_in_kind(server):
    for kind, reply in ((PROTOBUF, b""), (JSON, b"{}")):
        for encoding, pack in (("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)):
            body = pack(request(span("kind")) if kind == PROTOBUF else json_request(json_span("kind")))
            for sent in (body, iter([body[:9], body[9:]])):
                got = server.post(sent, f"{kind}; charset=utf-8", content_encoding=encoding)
                assert (got.status_code, got.headers["Content-Type"], got.content) == (200, kind, reply)
    assert len(names(server.store, "kind")) == 6


def test_an_empty_request_succeeds_and_does_not_hide_later_ones(server):
    assert [server.post(*empty).status_code for empty in ((b"",), (request(),), (b"{}", JSON))] == [200] * 3
    assert call(server, b"") == call(server, request(span("after empty"))) == 0
    assert names(server.store, "after empty") == ["after empty"]
    assert (
        "nothing was stored" in server.post(b'{"spans": [{}]}', JSON).json()["partialSuccess"]["errorMessage"]
    )


def test_invalid_spans_are_counted_and_the_rest_kept(server):
    bad = [span("part bad", span_id=bytes(8)), span("part bad", trace_id=b"short")]
    reply = server.post(request(span("part 1"), *bad, span("part 2")))
    partial = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (reply.status_code, partial.rejected_spans, "part bad" in partial.error_message) == (200, 2, True)
    unreadable = [json_span("part bad", spanId=""), json_span("part bad", endTimeUnixNano="noon")]
    reply = server.post(json_request(*unreadable, json_span("part 3")), JSON)
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "2"
    assert call(server, request(*bad, span("part 4"))) == 2
    assert names(server.store, "part") == ["part 1", "part 2", "part 3", "part 4"]


def test_a_refusal_has_its_status_and_its_cause(server):
    good, huge = request(span("refused")), bytes(MAX_BODY + 1)
    for status, cause, body, kind, more in (
        (400, "not an OTLP", b"\xff\xff", PROTOBUF, {}),
        (400, "not valid JSON", b"{", JSON, {}),
        (400, "one JSON object", b"[]", JSON, {}),
        (400, "array of objects", b'{"resourceSpans": "x"}', JSON, {}),
        (400, "too deeply", b"[" * 10**6, JSON, {}),
        (400, "too deeply", nested(49), JSON, {}),
        (400, "too deeply", nested(120), JSON, {}),
        (400, "too deeply", deep_protobuf(), PROTOBUF, {}),
        (400, "not valid gzip", gzip.compress(good)[:-9], PROTOBUF, {"content_encoding": "gzip"}),
        (400, "not valid deflate", zlib.compress(good)[:-9], PROTOBUF, {"content_encoding": "deflate"}),
        (403, "Host", good, PROTOBUF, {"host": "evil.example"}),
        (403, "origin", good, PROTOBUF, {"origin": "http://evil.example"}),
        (404, "/v1/traces", good, PROTOBUF, {"path": "/v1/logs"}),
        (404, "/v1/traces", good, PROTOBUF, {"path": "/"}),
        (413, "64 MiB", huge, PROTOBUF, {}),
        (413, "64 MiB", iter([huge]), PROTOBUF, {}),
        (413, "decompressed", gzip.compress(huge, 1), JSON, {"content_encoding": "gzip"}),
        (415, "Content-Type", good, "text/plain", {}),
        (415, "zstd", good, PROTOBUF, {"content_encoding": "zstd"}),
    ):
        reply = server.post(body, kind, **more)
        said = Status.FromString(reply.content) if kind == PROTOBUF else ParseDict(reply.json(), Status())
        assert (reply.status_code, cause in said.message, said.code > 0) == (status, True, True), said
    assert requests.get(f"{server.url}/v1/traces").status_code == 405
    assert call(server, b"\xff\xff") == "INVALID_ARGUMENT"
    assert call(server, huge) == call(server, huge, grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"
    assert names(server.store, "refused") == []


def test_a_body_declared_too_large_is_refused_before_it_is_sent(server):
    with server.connect() as client:
        client.sendall(HEAD + b"Content-Length: 99999999999\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"


def test_stray_slashes_in_an_exporters_path_are_no_redirect(server):
    for path, status in (("//v1/traces", 200), ("/v1/traces//", 200), ("/v1/", 404), ("/v1/logs/", 404)):
        reply = server.post(b"{}", JSON, path)
        assert (reply.status_code, reply.history, reply.headers["Content-Type"]) == (status, [], JSON)
    assert requests.get(f"{server.url}/v1/traces").headers["Allow"] == "POST"


ECHO_PAGE = """
import flask
from mechtrace_attribution._receiver import over_http

def echo(_):
    if flask.request.path == "/broken":
        raise RuntimeError("a page broke")
    return flask.Response(flask.request.get_data(), headers={"Date": "then"})

flask.Flask.full_dispatch_request = echo
over_http._SILENCE_SECONDS, over_http._MAX_BUFFERED = 1, 10
"""


def test_a_page_gets_its_whole_body_within_the_limits_and_logs_to_stderr():
    with serving("s", setup=ECHO_PAGE) as served:
        for body in (b"one two", iter([b"one ", b"two"])):
            reply = served.post(body, JSON, "/page")
            assert (reply.content, "then" in reply.headers["Date"]) == (b"one two", False)
        assert served.post(bytes(11), JSON, "/page").status_code == 503
        with served.connect() as client:
            client.sendall(b"POST /page HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
            assert client.recv(12) == b"HTTP/1.1 408"
        assert served.post(bytes(10), JSON, "/page").status_code == 200
        assert requests.get(f"{served.url}/broken").status_code == 500
        served.process.kill()
        assert "a page broke" in served.process.stderr.read()


def test_the_quick_json_reader_agrees_with_the_general_one():
    values = [{"stringValue": ""}, {"intValue": "-3"}, {"intValue": 2**40}, {"doubleValue": "NaN"}]
    values += [{"boolValue": False}, {"bytesValue": "AAE="}, {"kvlistValue": {"values": [{"key": "k"}]}}]
    pairs = [{"key": "k", "value": value} for value in values]
    usual = json_span("é", kind=3, flags=257, parentSpanId="0123456789ABCDEF", attributes=pairs, links=[])
    usual |= {
        "status": {"code": 2, "message": "no"},
        "events": [{"name": "e"}],
        "traceState": "a=b",
        "new": 1,
    }
    quick, general = otlp.Span(), otlp.Span()
    otlp._add_usual_span(usual, quick)
    ParseDict(otlp._with_base64_ids(usual), general, ignore_unknown_fields=True)
    assert quick.SerializeToString() == general.SerializeToString()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, 200),
        ({"Host": "evil.example"}, 403),
        ({"Host": "127.0.0.1.evil.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_the_dashboard_refuses_a_foreign_host_or_origin(server, headers, status):
    assert requests.get(server.url, headers=headers).status_code == status


def test_with_a_token_nothing_is_open_without_it():
    with serving("s", env={"MECHTRACE_TOKEN": "s3+cret"}) as served:
        assert "s3+cret" not in "".join(served.lines + [served.process.stderr.readline() for _ in range(2)])
        for wrong in ({}, {"authorization": "Bearer s3"}, {"authorization": "Basic s3+cret"}):
            assert served.post(request(span("no")), **wrong).status_code == 401
            assert call(served, request(span("no")), **wrong) == "UNAUTHENTICATED"
            for path in ("/", "/_dash-layout", "/assets/style.css", "/?token=é"):
                assert requests.get(served.url + path, headers=wrong).status_code == 401
        right = {"authorization": "Bearer s3+cret"}
        assert served.post(request(span("http")), host="traces.example", **right).status_code == 200
        assert served.post(request(span("no")), origin="http://evil.example", **right).status_code == 403
        assert call(served, request(span("grpc")), **right) == 0
        link = requests.get(f"{served.url}//run?id=7&token=s3+cret", allow_redirects=False)
        assert (link.status_code, link.headers["Location"]) == (303, "/run?id=7")
        assert requests.get(f"{served.url}/_dash-layout", cookies=link.cookies).status_code == 200
        assert served.post(request(span("no")), cookie=link.headers["Set-Cookie"]).status_code == 401
    assert names("s") == ["grpc", "http"]


def test_it_does_not_start_beyond_loopback_without_a_token(monkeypatch):
    monkeypatch.setenv("MECHTRACE_TOKEN", " ")
    # No machine has this address, so a broken check would still open nothing.
    assert "MECHTRACE_TOKEN" in cli("serve", "--host", "192.0.2.1", "--port", 0, status=2).stderr


def test_a_taken_grpc_port_is_an_error_if_it_was_asked_for_and_else_left_alone():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert "--grpc-port" in cli("serve", "--port", 0, "--grpc-port", port, status=2, process=True).stderr
        setup = f"from mechtrace_attribution._receiver import server; server.USUAL_GRPC_PORT = {port}"
        with serving("s", setup=setup, grpc=()) as served:
            assert f"port {port} is taken" in served.lines[2]
            assert call(served, request(span("moved"))) == 0


def test_a_full_disk_is_retryable_and_a_kill_loses_nothing_acknowledged():
    with serving("s") as served:
        assert served.post(request(span("first"))).status_code == 200
        big = request(span("retried", trace_state="x" * 5000))
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        reply = served.post(big)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert call(served, big) == "UNAVAILABLE"
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        batches = [big, *(request(*(span("many") for _ in range(50))) for _ in range(40))]
        with ThreadPoolExecutor(8) as clients:
            assert {reply.status_code for reply in clients.map(served.post, batches)} == {200}
        served.process.kill()
        assert served.process.stderr.read().count("Cannot write to the store") == 1
    assert names("s") == ["first", *["many"] * 2000, "retried"]
    assert not Path("s/set-aside").exists()


ENDLESS_PAGE = """
import flask, pathlib, threading

def endless(*_):
    pathlib.Path("querying").touch()
    threading.Event().wait()

flask.Flask.full_dispatch_request = endless
"""


def test_stuck_pages_and_clients_stall_neither_the_receiver_nor_ctrl_c():
    with serving("s", setup=ENDLESS_PAGE) as served, ThreadPoolExecutor(40) as browsers:
        try:
            for _ in range(40):
                browsers.submit(served.post, b"{}", JSON, "/_dash-update-component")
            wait_until(Path("querying").exists)
            stuck = [served.connect() for _ in range(40)]
            for client in stuck:
                client.sendall(HEAD + b"Content-Length: 100\r\n\r\nhalf")
            assert served.post(request(span("http"))).status_code == 200
            assert call(served, request(span("grpc"))) == 0
            served.process.send_signal(signal.SIGINT)
            assert (served.process.wait(60), served.process.stderr.read()) == (0, "")
            assert {client.recv(12) for client in stuck} == {b"HTTP/1.1 503"}
        finally:
            served.process.kill()
    assert names("s") == ["grpc", "http"]


def test_ctrl_c_stops_it_quietly():
    with serving("s") as served:
        assert call(served, request(span("grpc"))) == 0
        served.process.send_signal(signal.SIGINT)
        assert (served.process.wait(60), served.process.stderr.read()) == (0, "")
