import json
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import rows, write_lines

TRACE = "5B8EFFF798038103D269B633813FC60C"


def span(number, parent=None, **attributes):
    return {
        "traceId": TRACE,
        "spanId": f"{number:016X}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(10**18 + number),
        "endTimeUnixNano": 10**18 + 100,
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
        "fieldFromTheFuture": 1,
    }


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


@pytest.fixture
def exported():
    """What an application's own exporter would send for a traced agent with one stale read."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    mt.init("local", tracer_provider=provider)
    for content in ("old", "new"):
        with mt.run(scope="u"), mt.memory_write(key="k", content=content):
            pass
    with (
        mt.run(scope="u"),
        provider.get_tracer("app").start_as_current_span("app"),
        mt.memory_read(key="k") as read,
    ):
        read.returned("old")
    return encode_spans(exporter.get_finished_spans())


FORMS = {
    "traces.pb": lambda message: message.SerializeToString(),
    "collector-file": lambda message: (message.ByteSize().to_bytes(4) + message.SerializeToString()) * 2,
    "base64.json": lambda message: json.dumps(MessageToDict(message), indent=2).encode(),
    "array.json": lambda message: json.dumps([MessageToDict(message)], indent=0).encode(),
    "snake.json": lambda message: json.dumps(
        MessageToDict(message, preserving_proto_field_name=True)
    ).encode(),
    "tempo.json": lambda message: (
        json.dumps(MessageToDict(message))
        .replace("resourceSpans", "batches")
        .replace("scopeSpans", "instrumentationLibrarySpans")
        .encode("utf-8-sig")
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_file_gives_the_local_stores_audit(exported, name):
    Path(name).write_bytes(FORMS[name](exported))
    imported = ma.import_logs(name, "s")
    assert (imported.runs, imported.spans, imported.problems) == (3, 7, [])
    query = "select id, kind, run_ids, (select count(run_id) from spans) from findings"
    assert rows("s", query) == rows("local", query) != []


def test_a_trace_made_without_mechtrace_is_one_run_with_kinds():
    tool = span(2, 1, **{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"})
    model = span(3, 1, **{"openinference.span.kind": "LLM"})
    path = write_lines(Path("traces.jsonl"), [request(tool, model), request(span(1, **{"user.id": "ann"}))])
    assert ma.import_logs(path, "s").tool_calls == 1
    assert ma.open("s").tree(TRACE.lower())["kind"].to_list() == ["run", "tool", "llm"]
    ma.import_logs(path, "given", scope="team")
    assert rows("s", "select scope from runs") + rows("given", "select scope from runs") == [
        ("ann",),
        ("team",),
    ]


def test_a_bad_span_is_named_and_the_rest_kept():
    bad = [span(2) | {"spanId": "xyz"}, span(3) | {"startTimeUnixNano": "noon"}]
    imported = ma.import_logs(write_lines(Path("t.jsonl"), [request(span(1)), request(*bad, span(4))]), "s")
    assert imported.spans == 2
    assert sorted((p.line, p.message[:13]) for p in imported.problems) == [
        (2, "span 'span 2'"),
        (2, "span 'span 3'"),
    ]
