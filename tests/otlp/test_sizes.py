"""A request of too many parts is refused before it can take much memory."""

import gzip
import re
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from mechtrace._export._otlp import _field, put_attributes
from mechtrace_attribution._receiver import sizes
from mechtrace_attribution._receiver.receiver import MAX_BODY, MAX_SPAN, Receiver, Refusal
from tests.helpers import rows
from tests.otlp.servers import JSON, PROTOBUF, request, serving, span
from tests.otlp.test_receiver import json_request, json_span


def within(tags, content):
    for tag in reversed(tags):
        content = _field(bytes([tag]), content)
    return content


def filled(part):
    return part * ((MAX_BODY - 100) // len(part))


def peak_memory(served):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{served.process.pid}/status").read_text())[1]) * 1024


def floods():
    spans = b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b{}]}]}]}'
    yield "50,000 spans", PROTOBUF, within(b"\x0a\x12", filled(b"\x12\x00"))
    yield "50,000 spans", PROTOBUF, within(b"\x0a\x12", filled(b"\x92\x00\x00"))  # the same tag, padded
    yield "50,000 spans", PROTOBUF, within(b"\x0a\x12", b"\x12\x00" * 50_001)
    yield "2,000,000 fields", PROTOBUF, within(b"\x0a\x12\x12", filled(b"\x5a\x00"))  # one span's events
    yield "2,000,000 fields", JSON, spans % filled(b"{},")
    yield "2,000,000 fields", JSON, filled(b"[")
    yield "2,000,000 fields", JSON, b"[" + filled(b'"ab", ')
    yield "50,000 spans", JSON, spans % (b"{}," * 900_000)


def test_a_flood_of_tiny_parts_is_refused_in_little_memory():
    with serving("s") as served:
        before = peak_memory(served)
        for cause, kind, body in floods():
            reply = served.post(gzip.compress(body, 1), kind, content_encoding="gzip")
            assert (reply.status_code, cause in reply.text) == (413, True), body[:60]
            assert peak_memory(served) - before < 600 * 2**20, body[:60]
        assert served.post(request(span("after"))).status_code == 200


def test_a_span_over_the_limit_is_left_out_and_the_rest_kept(server):
    reply = server.post(request(span("size 1"), span("size huge", trace_state="x" * MAX_SPAN)))
    partial = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (partial.rejected_spans, partial.error_message) == (
        1,
        "span 'size huge' is over the limit of 32 MiB for one span",
    )
    assert rows(server.store, "select name from spans where name ^@ 'size'") == [("size 1",)]


def test_text_that_only_looks_like_many_parts_is_taken(tmp_path):
    receiver, text = Receiver(tmp_path / "s"), '\n"[{,\\' * 700_000
    body = request(span("protobuf", trace_state=text))
    assert not sizes.is_surely_light(body)
    receiver.accept(body)
    receiver.accept(json_request(json_span("json", traceState=text)), is_json=True)
    with pytest.raises(Refusal, match="not an OTLP"):
        receiver.accept(body[:-1])
    receiver.close()
    assert rows(tmp_path / "s", "select name from spans order by 1") == [("json",), ("protobuf",)]


def test_the_limits_are_exact(monkeypatch):
    one = span("s", flags=257, kind=2, end_time_unix_nano=2**63, events=[{"name": "e"}])
    put_attributes(one.attributes, {"a": [0.5, -1, "x" * 200]})
    body, fields = request(one, one), 2 + 2 * (1 + 7 + 2 + 4 + 6)
    for name, enough in (("MAX_FIELDS", fields), ("MAX_SPANS", 2)):
        monkeypatch.setattr(sizes, name, enough - 1)
        with pytest.raises(sizes.TooMuch):
            sizes.check_protobuf(body)
        monkeypatch.setattr(sizes, name, enough)
        sizes.check_protobuf(body)
