"""Each of the tracer's quick ways gives what the plain way does."""

import json
import random
import threading

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

import mechtrace as mt
from mechtrace._capture import _content, _secrets
from mechtrace._capture._capture import Capture, Item
from mechtrace._core import _recorder
from mechtrace._export import _collector, _otlp
from tests.helpers import rows
from tests.tracing.collectors import grpc_collector, http_collector

SECRET_PARTS = [
    *_secrets._PATTERNS,
    *("AKIA", "ASIA", "AIza", "eyJ", "xoxb-", "sk-", "word", "api_", "Authorization: Basic ", "Bearer "),
    *("-----BEGIN PRIVATE KEY-----", "u:p", "@", ":", "=", " ", '"', "\\n", ".", "A" * 16, "a" * 36),
]


def texts(parts, count, longest):
    rng = random.Random(0)
    return ["".join(rng.choices(parts, k=rng.randrange(longest))) for _ in range(count)]


def test_words_are_counted_as_the_pattern_counts_them():
    for text in [*texts([*map(chr, range(128)), *"    AZb", "Ann ", "word ", "é"], 20_000, 12), "ab " * 99]:
        found = _content.WORD.findall(text[:160])
        assert _content.count_words(text) == len(found) - found.count(""), text


def test_records_are_the_same_whether_or_not_each_is_looked_at():
    rng, quick, plain = random.Random(0), Capture(), Capture(redact=lambda text: text)
    values = [
        *texts([*SECRET_PARTS, "é", "\ud800", "\n"], 300, 4),
        None,
        7,
        "k" * 1001,
        {"b": 1, "a": [None]},
    ]
    for _ in range(3000):
        items = [Item(*rng.choices(values, k=4), rng.random() < 0.1) for _ in range(rng.randrange(3))]
        text = quick.records(items)
        assert text == plain.records(items)
        assert text == json.dumps(json.loads(text), ensure_ascii=False, separators=(",", ":"))


def varied_spans():
    resources = [Resource({"a": 1}, "https://one.example"), Resource({"b": "two"})]
    libraries = [InstrumentationScope("x", "1", "https://two.example", {"c": True}), None]
    remote = trace.SpanContext(1, 2, True, trace_state=trace.TraceState([("vendor", "value")]))
    for n, size in enumerate((0, 1, 100, 127, 128, 4095, 4096, 20_000, 3_000_000)):
        yield sdk.ReadableSpan(
            "é" * (size % 300),
            trace.SpanContext(2**128 - 1, n + 1, False, trace_state=remote.trace_state if n % 2 else None),
            (None, remote, trace.SpanContext(1, 3, False))[n % 3],
            resources[n // 5],
            {"text": "x" * size, "n": -n, "f": 0.5, "yes": False, "list": ["a"], "mechtrace.kind": "é"},
            [sdk.Event("e", {"k": "v"}, 5)] * (n % 2),
            [trace.Link(remote)] * (n % 3),
            list(trace.SpanKind)[n % 5],
            status=trace.Status(trace.StatusCode.ERROR, "no"),
            start_time=2**63,
            end_time=n,
            instrumentation_scope=libraries[n // 2 % 2],
        )


def flattened(message):
    return [
        (group.resource, group.schema_url, library.scope, library.schema_url, span)
        for group in message.resource_spans
        for library in group.scope_spans
        for span in library.spans
    ]


def test_spans_are_exported_as_the_stock_encoder_would():
    spans = list(varied_spans())
    ours = _otlp.export_request([(span, _otlp.encode_span(span)) for span in spans])
    assert flattened(ours) == [flattened(encode_spans([span]))[0] for span in spans]


def test_a_frame_names_its_own_resource_and_library():
    framer = _otlp.Framer()
    for span in varied_spans():
        [ours] = flattened(TracesData.FromString(framer.frame(span, _otlp.encode_span(span))))
        [stock] = flattened(encode_spans([span]))
        assert (ours[0], ours[2].name, ours[2].version) == (stock[0], stock[2].name, stock[2].version)
        assert ours[4].attributes == stock[4].attributes


@pytest.mark.parametrize("quick", [True, False])
@pytest.mark.parametrize(("start", "protocol"), [(http_collector, "http/protobuf"), (grpc_collector, "grpc")])
def test_an_exporter_works_whether_or_not_it_takes_encoded_spans(start, protocol, quick, monkeypatch):
    if not quick:
        monkeypatch.setattr(_collector, "_sender_of_encoded", lambda exporter: None)
    with start() as collector:
        mt.init(False, otlp_endpoint=collector.endpoint, otlp_protocol=protocol)
        mt.step("s")(lambda: "said")()
        assert mt.flush()
        assert (_recorder.active._export._send_encoded is not None) is quick
    assert "said" in [pair.value.string_value for pair in collector.spans[0].attributes]


def test_the_current_span_is_an_sdk_span_to_an_application_with_no_provider(store):
    with mt.run("r"):
        outer = trace.get_current_span()
        with mt.step("untouched"):
            untouched = trace.get_current_span()
        with mt.step("s"):
            span = trace.get_current_span()
            threads = [threading.Thread(target=span.set_attribute, args=(f"k{n}", n)) for n in range(4)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            span.add_event("noted")
            assert (span.is_recording(), span.name, span.parent) == (True, "s", outer.get_span_context())
    untouched.set_attribute("late", 1)
    assert (span.is_recording(), untouched.is_recording(), dict(untouched.attributes)) == (False, False, {})
    [(span_id, attributes)] = rows(store, "select span_id, attributes from spans where name = 's'")
    assert int(span_id, 16) == span.get_span_context().span_id
    assert json.loads(attributes) == {f"k{n}": n for n in range(4)}
