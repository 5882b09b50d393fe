"""Turns OTLP spans into rows of a segment, a column at a time."""

import functools
import json
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from mechtrace._interface import as_text, catalogues
from mechtrace._interface import conventions as names
from mechtrace_attribution._store.attributes import Attributes, plain_attributes, to_json
from mechtrace_attribution._store.columns import NO_TEXT, Indexes, each, mask
from mechtrace_attribution._store.records import records_of
from mechtrace_attribution._store.schema import SCHEMA, TYPED
from mechtrace_attribution._store.shallow import SPAN_FIELDS, outlines_in, spans_in

Row = dict[str, Any]
_Columns = dict[str, Any]  # Arrow arrays or lists

_LATEST = 2**62


def table_of(payload: bytes, store: Path | None = None) -> pa.Table:
    """`payload` is any number of valid `TracesData`, joined. Large tool definitions go to `store`."""
    spans = spans_in(payload)
    if not spans:
        return SCHEMA.empty_table()
    attributes = Attributes(spans)
    columns = _own_fields(spans) | _origins(outlines_in(payload)) | _typed(attributes)
    columns |= _state_fields(attributes, columns.get("kind", pa.nulls(len(spans), pa.string())))
    columns |= {"attributes": _left_over(attributes, store), "rest": _rest(spans, attributes)}
    return pa.table({f.name: columns.get(f.name, pa.nulls(len(spans), f.type)) for f in SCHEMA}, SCHEMA)


def events_in(rest: bytes) -> list[dict[str, Any]]:
    return [
        {
            "name": event.name,
            "time_ns": event.time_unix_nano,
            "attributes": plain_attributes(event.attributes),
        }
        for event in Span.FromString(rest).events
    ]


def _origins(outlines: list[bytes]) -> _Columns:
    known = {outline: _origin_of_each(ResourceSpans.FromString(outline)) for outline in set(outlines)}
    origins = [origin for outline in outlines for origin in known[outline]]
    return {
        name: [origin[n] for origin in origins] for n, name in enumerate(("host", "resource", "envelope"))
    }


def _origin_of_each(group: ResourceSpans) -> list[tuple[str | None, str, bytes]]:
    attributes = plain_attributes(group.resource.attributes)
    host = attributes.get("host.name") or attributes.get("service.instance.id")
    shared = (None if host is None else str(host), to_json(attributes))
    origins = []
    for library in group.scope_spans:
        scope = ScopeSpans(scope=library.scope, schema_url=library.schema_url)
        envelope = ResourceSpans(resource=group.resource, schema_url=group.schema_url, scope_spans=[scope])
        origins += [(*shared, envelope.SerializeToString())] * len(library.spans)
    return origins


def _own_fields(spans: list[Any]) -> _Columns:
    def field(name: str) -> Iterator[Any]:
        return map(attrgetter(name), spans)

    def time(name: str) -> pa.Array:
        return pa.array(np.fromiter(field(name), np.uint64).clip(max=_LATEST).astype(np.int64))

    status = pa.array(
        [s.status.SerializeToString() if s.HasField("status") else b"" for s in spans], pa.binary()
    )
    return {
        "trace_id": list(map(bytes.hex, field("trace_id"))),
        "span_id": list(map(bytes.hex, field("span_id"))),
        "parent_id": [parent.hex() if any(parent) else None for parent in field("parent_span_id")],
        "name": list(field("name")),
        "start_ns": time("start_time_unix_nano"),
        "end_ns": time("end_time_unix_nano"),
        "status_code": each(status, lambda given: Status.FromString(given).code, pa.int32()),
        "status_message": each(status, lambda given: Status.FromString(given).message or None, pa.string()),
    }


def _typed(attributes: Attributes) -> _Columns:
    columns = {}
    for name, (column, kind) in TYPED.items():
        chosen = attributes.named(name)
        chosen = chosen[attributes.is_string[chosen] == (kind is str)]
        if not len(chosen):
            continue
        values = texts = attributes.text.take(chosen)
        if kind is not str:
            values = each(texts, functools.partial(_of_kind, kind), SCHEMA.field(column).type)
        whole = mask(values.is_valid())
        if kind is float:  # the JSON keeps an integer, so that it is exported as one
            whole &= mask(pc.match_substring_regex(texts, "[.e]"))
        columns[column] = attributes.column(chosen, values, whole=whole)
    return columns


def _of_kind(kind: type, text: str) -> Any:
    value = json.loads(text)
    if kind is float and type(value) is int:
        return float(value)
    if isinstance(value, list) and not all(type(item) is str for item in value):
        return None
    return value if type(value) is kind else None


def _state_fields(attributes: Attributes, kinds: pa.Array) -> _Columns:
    numbers = {channel: number for number, channel in enumerate(names.FIELDS)}
    known = each(kinds, lambda kind: numbers.get(kind.partition("_")[0]), pa.int8())
    channel = np.asarray(known.fill_null(numbers["memory"]))

    def holding(column: str) -> Indexes:
        named = (attributes.named(getattr(fields, column)) for fields in names.FIELDS.values())
        return np.concatenate([found[channel[attributes.span[found]] == n] for n, found in enumerate(named)])

    columns = {}
    for column in ("key", "source", "query"):
        chosen = holding(column)
        texts, is_string = attributes.text.take(chosen), attributes.is_string[chosen]
        read = each(
            pc.if_else(is_string, NO_TEXT, texts), lambda text: as_text(json.loads(text)), pa.string()
        )
        columns[column] = attributes.column(chosen, pc.if_else(is_string, texts, read), whole=is_string)
    if len(chosen := holding("records")):
        records, whole = records_of(attributes.text.take(chosen))
        columns["records"] = attributes.column(chosen, records, whole=whole)
    return columns


def _left_over(attributes: Attributes, store: Path | None) -> pa.Array:
    left = attributes.as_json()
    if store is None:
        return left
    offers_tools = np.zeros(attributes.spans, bool)
    for name in (names.TOOL_DEFINITIONS, "llm.tools.0.tool.json_schema"):
        offers_tools[attributes.span[attributes.named(name)]] = True

    def lighter(text: str) -> str:
        kept = catalogues.set_aside(store, json.loads(text))
        return text if kept is None else to_json(kept)

    return pc.replace_with_mask(left, offers_tools, each(left.filter(offers_tools), lighter, pa.string()))


def _rest(spans: list[Any], attributes: Attributes) -> list[bytes]:
    for span in spans:
        for field in SPAN_FIELDS:
            span.ClearField(field)
    rests = [span.SerializeToString() for span in spans]
    in_order = {rest: Span.FromString(rest).SerializeToString() for rest in set(rests)}
    rests = [in_order[rest] for rest in rests]
    for row, others in attributes.others().items():
        span = Span.FromString(rests[row])
        span.attributes.extend(others)
        rests[row] = span.SerializeToString()
    return rests
