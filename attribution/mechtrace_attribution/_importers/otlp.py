"""Imports OTLP trace files: protobuf, or JSON as the specification, collectors and Tempo write it."""

import base64
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from mechtrace._interface import conventions as names
from mechtrace._interface import put_attributes, well_formed
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import MAX_DOCUMENT, TOO_LARGE, objects_in
from mechtrace_attribution._importers.masking import mask_batch
from mechtrace_attribution._importers.values import mapping, mappings

NAME = "OTLP"
_OWN_SUFFIXES = (".pb", ".binpb", ".protobuf", ".otlp")
BINARY_SUFFIXES = (*_OWN_SUFFIXES, ".bin")

_GROUPS = ("resourceSpans", "resource_spans", "batches")
_LIBRARIES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_LIBRARY = ("scope", "instrumentationLibrary", "instrumentation_library")
_HEX_DIGITS = {"traceId": 32, "trace_id": 32} | dict.fromkeys(
    ("spanId", "span_id", "parentSpanId", "parent_span_id"), 16
)
_HEX = re.compile("(?:0x)?([0-9a-fA-F]+)")
# Protobuf reads 100 levels of messages, and what is parsed here goes up to five levels down in a batch.
MAX_DEPTH = 90
_parse_dict = functools.partial(
    json_format.ParseDict, ignore_unknown_fields=True, max_recursion_depth=MAX_DEPTH
)
_UNREADABLE = (json_format.ParseError, TypeError, ValueError, RecursionError, OverflowError, SystemError)


class Flaw(NamedTuple):
    message: str
    only_one_span: bool


class _TooLarge(DecodeError):
    pass


def recognises(probe: Probe) -> bool:
    if probe.objects:
        return any(name in value for value in probe.objects for name in _GROUPS)
    try:
        return _is_protobuf(probe) and any(_spans_of(batch) for batch in _protobuf_batches(probe.path))
    except _TooLarge:
        return probe.head[:1] == b"\n" and probe.path.suffix.lower() in _OWN_SUFFIXES
    except (DecodeError, OSError):
        return False


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for probe in files:
        for line, batch in _json_batches(probe.path, job) if probe.objects else _binary(probe.path, job):
            for group in batch.resource_spans:
                for library in group.scope_spans:
                    _keep_valid(library.spans, probe.path, line, job)
            if job.masks:
                mask_batch(batch)
            yield batch


def flaw_of(span: Span) -> str | None:
    """Why it cannot be stored, if it cannot. An id of zeros is no id."""
    sized = (len(span.trace_id), len(span.span_id)) == (16, 8)
    if sized and any(span.trace_id) and any(span.span_id) and span.start_time_unix_nano:
        return None
    return f"span {span.name[:60]!r} lacks a valid trace id, span id or start time"


def _keep_valid(spans: Any, path: Path, line: int | None, job: Job) -> None:
    for position in reversed(range(len(spans))):
        span = spans[position]
        if flaw := flaw_of(span):
            job.report(path, line, flaw)
            del spans[position]
        elif job.scope and all(pair.key != names.RUN_SCOPE for pair in span.attributes):
            put_attributes(span.attributes, {names.RUN_SCOPE: job.scope})


def _is_protobuf(probe: Probe) -> bool:
    return probe.head[:1] == b"\n" or (probe.head[:1] < b"\x10" and probe.head[4:5] == b"\n")


def _spans_of(batch: TracesData) -> list[Span]:
    return [span for group in batch.resource_spans for library in group.scope_spans for span in library.spans]


def _binary(path: Path, job: Job) -> Iterator[tuple[None, TracesData]]:
    try:
        for batch in _protobuf_batches(path):
            yield None, batch
    except DecodeError as error:
        job.report(path, None, f"not valid OTLP protobuf: {error}")


def _protobuf_batches(path: Path) -> Iterator[TracesData]:
    """One message, or the collector's format: each message after its length in four big-endian bytes."""
    with path.open("rb") as file:
        is_one_message = file.read(1) == b"\n"
        file.seek(0)
        while size := path.stat().st_size - file.tell() if is_one_message else int.from_bytes(file.read(4)):
            if size > MAX_DOCUMENT:
                raise _TooLarge(TOO_LARGE)
            if len(message := file.read(size)) < size:
                return  # still being written
            yield TracesData.FromString(message)
        if not is_one_message and file.read(1):
            raise DecodeError(f"the message at byte {file.tell() - 5:,} is empty, and the rest was not read")


def _json_batches(path: Path, job: Job) -> Iterator[tuple[int, TracesData]]:
    for line, document in objects_in(path, job):
        if not any(name in document for name in (*_GROUPS, "resourceLogs", "resourceMetrics")):
            job.report(path, line, "not OTLP: it has no resourceSpans")
        flaws: list[Flaw] = []
        for batch in from_json(document, flaws):
            yield line, batch
        for flaw in flaws:
            job.report(path, line, flaw.message)


def from_json(document: dict[str, Any], flaws: list[Flaw]) -> Iterator[TracesData]:
    """One batch for each resource. What cannot be read is left out, and added to `flaws`."""
    for given in _objects(_first(document, _GROUPS), "resourceSpans", flaws):
        batch = TracesData()
        group = batch.resource_spans.add()
        _parse({k: v for k, v in given.items() if k not in _LIBRARIES}, group, "a resource", flaws)
        for library in _objects(_first(given, _LIBRARIES), "scopeSpans", flaws):
            out = group.scope_spans.add()
            header = {"scope": mapping(_first(library, _LIBRARY)), "schemaUrl": library.get("schemaUrl")}
            _parse(header, out, "an instrumentation scope", flaws)
            for span in _objects(library.get("spans"), "spans", flaws):
                _add_span(span, out.spans, flaws)
        yield batch


def _objects(value: Any, name: str, flaws: list[Flaw]) -> list[dict[str, Any]]:
    found = mappings(value)
    if value is not None and not (isinstance(value, list) and len(value) == len(found)):
        flaws.append(Flaw(f"not valid OTLP: {name} must be an array of objects", only_one_span=False))
    return found


def _add_span(given: dict[str, Any], spans: Any, flaws: list[Flaw]) -> None:
    try:
        _add_usual_span(given, spans.add())
    except (*_UNREADABLE, KeyError, AttributeError):
        del spans[-1]
        fixed = _with_base64_ids(given) | {"links": [*map(_with_base64_ids, mappings(given.get("links")))]}
        if not _parse(fixed, spans.add(), f"span {str(given.get('name'))[:60]!r}", flaws):
            del spans[-1]


def _add_usual_span(given: dict[str, Any], span: Span) -> None:
    """A span as exporters spell it, several times faster than the general parser. Raises for any other."""
    rest = {name: value for name, value in given.items() if value}
    span.trace_id, span.span_id = bytes.fromhex(rest.pop("traceId")), bytes.fromhex(rest.pop("spanId"))
    span.parent_span_id = bytes.fromhex(rest.pop("parentSpanId", ""))
    if len(span.trace_id) != 16 or "links" in rest or "parent_span_id" in rest:
        raise ValueError
    span.name, span.kind, span.flags = rest.pop("name", ""), rest.pop("kind", 0), rest.pop("flags", 0)
    span.start_time_unix_nano = int(rest.pop("startTimeUnixNano"), 10)
    span.end_time_unix_nano = int(rest.pop("endTimeUnixNano"), 10)
    add = span.attributes.add
    for pair in rest.pop("attributes", ()):
        value, [(kind, content)] = add(key=pair["key"]).value, pair["value"].items()
        if kind == "stringValue" and type(content) is str:
            value.string_value = content
        elif kind == "intValue" and type(content) in (int, str):
            value.int_value = int(content)
        else:
            _parse_dict(pair["value"], value)
    if rest.get("status") == {"code": 0}:
        del rest["status"]
    if rest:
        _parse_dict(rest, span)


def _parse(value: dict[str, Any], into: Message, what: str, flaws: list[Flaw]) -> bool:
    try:
        _parse_dict(value, into)
    except _UNREADABLE as error:
        too_deep = isinstance(error, RecursionError) or "too deep" in str(error)
        why = "it is nested too deeply" if too_deep else well_formed(str(error)[:200])
        flaws.append(Flaw(f"{what} is not valid OTLP: {why}", isinstance(into, Span) and not too_deep))
        return False
    return True


def _with_base64_ids(value: dict[str, Any]) -> dict[str, Any]:
    """OTLP JSON has ids in hex, which a protobuf parser would take for base64. Some files do use base64."""
    fixed = dict(value)
    for name, digits in _HEX_DIGITS.items():
        given = value.get(name)
        if isinstance(given, str) and (match := _HEX.fullmatch(given)) and len(match[1]) in (16, digits):
            fixed[name] = base64.b64encode(bytes.fromhex(match[1].zfill(digits))).decode()
    return fixed


def _first(value: dict[str, Any], spellings: tuple[str, ...]) -> Any:
    return next((value[name] for name in spellings if name in value), None)
