"""Spans that another tracer made lose their secrets on the way into the store."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import mechtrace_attribution as ma
from mechtrace_attribution._importers.masking import mask_batch
from tests.helpers import cli, rows, write_lines
from tests.otlp.servers import serving
from tests.tracing.test_secrets import HEX, KEY, PASSWORD, drawn


def stock_spans(record):
    provider, memory = (
        TracerProvider(resource=Resource({"process.command": f"app --password {PASSWORD}"})),
        InMemorySpanExporter(),
    )
    provider.add_span_processor(SimpleSpanProcessor(memory))
    record(provider.get_tracer("app"))
    return memory.get_finished_spans()


def with_secrets_everywhere(tracer):
    attributes = {
        "openinference.span.kind": "AGENT",
        "user.id": f"tenant_{drawn(32, seed=1)}",
        "input.value": f"Use gsk_{KEY} for this",
        "http.request.header.authorization": [HEX],
        "llm.invocation_parameters": json.dumps({"api_key": HEX}),
    }
    with tracer.start_as_current_span(f"GET /v1?key={HEX}", attributes=attributes) as span:
        span.record_exception(ValueError(f"bad key sk-{KEY}"))
        span.set_status(trace.StatusCode.ERROR, f"postgres://app:{PASSWORD}@db refused")


def secrets_in(store):
    stored = str(rows(store, "select * from spans"))
    return [secret for secret in (KEY, HEX, PASSWORD) if secret in stored]


@pytest.mark.parametrize("flags", [(), ("--no-mask",)])
def test_received_spans_are_masked_unless_asked(tmp_path, flags):
    with serving(tmp_path / "s", *flags) as served:
        for exporter in (OverHttp(f"{served.url}/v1/traces"), OverGrpc(served.grpc_url)):
            exporter.export(stock_spans(with_secrets_everywhere))
            exporter.shutdown()
    assert secrets_in(served.store) == ([KEY, HEX, PASSWORD] if flags else [])
    if not flags:
        expected = (f"tenant_{drawn(32, seed=1)}", "Use [secret] for this")
        assert rows(served.store, "select scope, input from runs") == [expected] * 2


@pytest.mark.parametrize("flags", [(), ("--no-mask",)])
@pytest.mark.parametrize("form", ["protobuf", "console"])
def test_imported_spans_are_masked_unless_asked(tmp_path, form, flags):
    spans, path = stock_spans(with_secrets_everywhere), tmp_path / "spans"
    if form == "protobuf":
        path.write_bytes(encode_spans(spans).SerializeToString())
    else:
        write_lines(path, [json.loads(span.to_json()) for span in spans])
    cli("import", path, "--store", tmp_path / "s", *flags)
    assert secrets_in(tmp_path / "s") == ([KEY, HEX, PASSWORD] if flags else [])
    assert rows(tmp_path / "s", "select scope from runs") == [(f"tenant_{drawn(32, seed=1)}",)]


def test_a_changed_secret_is_still_a_new_version(tmp_path):
    def record(tracer):
        for operation, seed in (("upsert_memory", 1), ("upsert_memory", 2), ("search_memory", 1)):
            records = json.dumps([{"id": "deploy", "content": f"The key is sk-{drawn(40, seed=seed)}"}])
            attributes = {"gen_ai.operation.name": operation, "gen_ai.memory.records": records}
            with tracer.start_as_current_span("run", attributes={"gen_ai.operation.name": "invoke_agent"}):
                tracer.start_span(operation, attributes=attributes).end()

    (tmp_path / "spans").write_bytes(encode_spans(stock_spans(record)).SerializeToString())
    ma.import_logs(tmp_path / "spans", tmp_path / "s")
    assert rows(tmp_path / "s", "select content from versions") == [("The key is [secret]",)] * 2
    assert ma.open(tmp_path / "s", skew=0).audit().findings["kind"].to_list() == ["stale_read"]


@pytest.mark.parametrize("place", ["name", "status", "event", "link", "resource", "scope", "array", "map"])
def test_a_single_secret_is_found_wherever_it_is(place):
    def text(here):
        return f"sk-{KEY}" if here == place else "plain"

    def pairs(here):
        return [{"key": "k", "value": {"string_value": text(here)}}]

    array = {"array_value": {"values": [{"int_value": 1}, {"string_value": text("array")}]}}
    spans = [
        Span(
            name=text("name"),
            status={"message": text("status")},
            events=[{"attributes": pairs("event")}],
            links=[{"attributes": pairs("link")}],
            attributes=[
                {"key": "a", "value": array},
                {"key": "m", "value": {"kvlist_value": {"values": pairs("map")}}},
            ],
        ),
        Span(name="later", status={"message": "plain"}, attributes=pairs(None)),
    ]
    library = {"scope": {"attributes": pairs("scope")}, "spans": spans}
    batch = TracesData(
        resource_spans=[{"resource": {"attributes": pairs("resource")}, "scope_spans": [library]}]
    )
    assert (mask_batch(batch), KEY in str(batch), mask_batch(batch)) == (True, False, False)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("groq.key", f"gsk_{KEY}"),
        ("llm_key", f"gsk_{KEY}"),
        ("AZURE_OPENAI_KEY", HEX),
        ("DB_PASS", PASSWORD),
        ("SLACK_BOT_TOKEN", PASSWORD),
        ("token", HEX),
        ("process.command_args", ["mysql", "--password", PASSWORD]),
        ("span name", f"GET /check/gsk_{KEY}"),
    ],
)
def test_a_secret_is_masked_under_any_attribute(name, value):
    provider, memory = TracerProvider(resource=Resource({})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    title, attributes = (value, {}) if name == "span name" else ("call", {name: value})
    provider.get_tracer("app").start_span(title, attributes={"token": "verb"} | attributes).end()
    batch = TracesData.FromString(encode_spans(memory.get_finished_spans()).SerializeToString())
    assert mask_batch(batch)
    assert [secret for secret in (KEY, HEX, PASSWORD) if secret in str(batch)] == []
    assert name == "token" or "verb" in str(batch)
