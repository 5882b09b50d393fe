"""Imports flat lists of spans, as OpenInference tools and OpenTelemetry's console exporter save them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from mechtrace._interface import conventions as names
from mechtrace._interface import put_attributes, well_formed
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import objects_in
from mechtrace_attribution._importers.masking import mask_batch
from mechtrace_attribution._importers.otlp import flaw_of
from mechtrace_attribution._importers.run_builder import BATCH_BYTES
from mechtrace_attribution._importers.values import keyword, mapping, mappings, nanoseconds, string

NAME = "OpenInference"
_ID = re.compile("(?:0x)?([0-9a-f]+)")
_STATUS = {"ok": Status.STATUS_CODE_OK, "1": Status.STATUS_CODE_OK} | dict.fromkeys(
    ("error", "2"), Status.STATUS_CODE_ERROR
)
_MAX_DEPTH = 12
_LONGEST_PREFIX = 1000  # it is repeated in the name of every attribute under it


def recognises(probe: Probe) -> bool:
    return any(
        "start_time" in value and any(name in value for name in ("span_id", "context", "context.span_id"))
        for value in probe.objects
        if "name" in value
    )


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for batch in _batches(files, job):
        if job.masks:
            mask_batch(batch)
        yield batch


def _batches(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for probe in files:
        batch, size = TracesData(), 0
        for line, given in objects_in(probe.path, job):
            span = _span(given, job.scope)
            if flaw := flaw_of(span):
                job.report(probe.path, line, flaw)
                continue
            group, resource = batch.resource_spans.add(), mapping(given.get("resource"))
            put_attributes(group.resource.attributes, _flat(mapping(resource.get("attributes")) or resource))
            library, scope = group.scope_spans.add(spans=[span]).scope, mapping(given.get("scope"))
            library.name, library.version = _text(scope.get("name")), _text(scope.get("version"))
            if (size := size + group.ByteSize()) > BATCH_BYTES:
                yield batch
                batch, size = TracesData(), 0
        if size:
            yield batch


def _span(given: dict[str, Any], scope: str | None) -> Span:
    ids = {name.removeprefix("context."): value for name, value in given.items()} | mapping(
        given.get("context")
    )
    status, start = mapping(given.get("status")), _time(given.get("start_time"))
    span = Span(
        trace_id=_id(ids.get("trace_id"), 16),
        span_id=_id(ids.get("span_id"), 8),
        parent_span_id=_id(given.get("parent_span_id") or given.get("parent_id"), 8),
        name=_text(given.get("name")),
        start_time_unix_nano=start,
        end_time_unix_nano=_time(given.get("end_time")) or start,
    )
    code = keyword(str(status.get("code") or status.get("status_code") or given.get("status_code")))
    span.status.code = _STATUS.get(code.removeprefix("status_code_"), Status.STATUS_CODE_UNSET)
    span.status.message = _text(
        status.get("message") or status.get("description") or given.get("status_message")
    )
    columns = {k.removeprefix("attributes."): v for k, v in given.items() if k.startswith("attributes.")}
    implied = {names.OPENINFERENCE_KIND: _text(given.get("span_kind")) or None, names.RUN_SCOPE: scope}
    put_attributes(span.attributes, implied | _flat(columns | mapping(given.get("attributes"))))
    for event in mappings(given.get("span_events") or given.get("events")):
        name, time = _text(event.get("name") or event.get("event_name")), _time(event.get("timestamp"))
        added = span.events.add(name=name, time_unix_nano=time)
        put_attributes(added.attributes, _flat(mapping(event.get("attributes"))))
    return span


def _flat(attributes: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, object]:
    """Some exports nest what OpenInference spells with dots and indexes."""
    flat: dict[str, object] = {}
    for name, value in attributes.items():
        key = prefix + well_formed(name)
        is_nested = isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
        if (is_nested or isinstance(value, dict)) and (
            depth >= _MAX_DEPTH or len(key) > _LONGEST_PREFIX or name == "metadata"
        ):
            flat[key] = _text(json.dumps(value, ensure_ascii=False))
        elif is_nested or isinstance(value, dict):
            inner = {str(index): item for index, item in enumerate(value)} if is_nested else value
            flat |= _flat(inner, f"{key}.", depth + 1)
        elif isinstance(value, list):
            flat[key] = [_text(item) if isinstance(item, str) else item for item in value]
        elif value is not None:
            flat[key] = _text(value) if isinstance(value, str) else value
    return flat


def _text(value: Any) -> str:
    return well_formed(string(value))


def _id(value: Any, size: int) -> bytes:
    match = _ID.fullmatch(keyword(value).replace("-", ""))
    return bytes.fromhex(match[1].zfill(2 * size)) if match and len(match[1]) in (16, 2 * size) else b""


def _time(value: Any) -> int:
    """Nanoseconds or microseconds since 1970, or any form that a log's time has."""
    if isinstance(value, str) and re.fullmatch("[0-9]{15,19}", value):
        value = int(value)
    if isinstance(value, int | float) and 1e14 < value < 2**62:
        return int(value if value > 1e17 else value * 1000)
    return nanoseconds(value) or 0
