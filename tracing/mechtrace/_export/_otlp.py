"""Encodes spans as OTLP protobuf, once for both the inbox and the collector.

Messages that follow one another on the wire are merged, and a message within another is its tag, its length
and its bytes. So encoded parts are joined here without being parsed again.
"""

import functools
import itertools
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import DEFAULT_TRACE_STATE, SpanContext

from mechtrace import _conventions as names

# Tags: of any message's first two fields, where they hold text or a message; and of a span's own.
_FIRST, _SECOND = b"\x0a", b"\x12"
_PARENT, _NAME, _KIND, _START, _END, _ATTRIBUTE = b"\x22", b"\x2a", b"\x30", b"\x39", b"\x41", b"\x4a"
_IDS, _KIND_AND_TIMES = struct.Struct("cB16scB8s"), struct.Struct("<cBcQcQ")
_LOCAL = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
# These have few values, or the same one all through a run.
_REPEATED = frozenset({names.KIND, names.OPERATION, names.RUN_ID, names.RUN_SCOPE, names.TOOL_NAME})


def encode_span(span: ReadableSpan) -> bytes:
    """A `Span` message."""
    ids, parent = span.context, span.parent
    assert ids is not None
    kind = span.kind._value_ + 1  # OTLP keeps 0 for "unspecified"
    parts = [
        _IDS.pack(_FIRST, 16, ids.trace_id.to_bytes(16), _SECOND, 8, ids.span_id.to_bytes(8)),
        b"" if parent is None else _field(_PARENT, parent.span_id.to_bytes(8)),
        _field(_NAME, span.name.encode()),
        _KIND_AND_TIMES.pack(_KIND, kind, _START, span.start_time or 0, _END, span.end_time or 0),
    ]
    for key, value in (span.attributes or {}).items():
        if type(value) is str:
            parts.append((_repeated_text if key in _REPEATED else _text)(key, value))
        elif value is not None:
            pair = KeyValue(key=key)
            _put_value(pair.value, value)
            parts.append(_field(_ATTRIBUTE, pair.SerializeToString()))
    if span.events or span.links or not span.status.is_unset:
        parts.append(_rare_parts(span))
    return b"".join(parts)


def _rare_parts(span: ReadableSpan) -> bytes:
    out = trace_pb2.Span()
    if not span.status.is_unset:
        out.status.code = span.status.status_code.value  # type: ignore[assignment]
        out.status.message = span.status.description or ""
    for event in span.events:
        added = out.events.add(name=event.name, time_unix_nano=event.timestamp)
        put_attributes(added.attributes, event.attributes)
    for link in span.links:
        out.links.add(trace_id=link.context.trace_id.to_bytes(16), span_id=link.context.span_id.to_bytes(8))
    return out.SerializeToString()


class Framer:
    """Wraps an encoded span as a `TracesData`. The part that names its resource and library is kept."""

    def __init__(self) -> None:
        self._last: tuple[object, object, bytes, bytes] = (None, None, b"", b"")

    def frame(self, span: ReadableSpan, encoded: bytes) -> bytes:
        last, scope = self._last, span.instrumentation_scope
        if last[0] is not span.resource:
            resource = Resource()
            put_attributes(resource.attributes, span.resource.attributes)
            last = span.resource, object(), _field(_FIRST, resource.SerializeToString()), b""
        if last[1] is not scope:
            library = InstrumentationScope()
            if scope is not None:
                library.name, library.version = scope.name, scope.version or ""
            last = self._last = last[0], scope, last[2], _field(_FIRST, library.SerializeToString())
        return _field(_FIRST, last[2] + _field(_SECOND, last[3] + _field(_SECOND, encoded)))


def export_request(batch: Sequence[tuple[ReadableSpan, bytes]]) -> ExportTraceServiceRequest:
    """What the stock encoder makes of these spans, whose attributes are taken from their encoded form."""
    request = ExportTraceServiceRequest()
    for _, alike in itertools.groupby(
        batch, lambda one: (id(one[0].resource), id(one[0].instrumentation_scope))
    ):
        spans, encoded = zip(*alike, strict=True)
        request.MergeFrom(encode_spans(spans[:1]))
        [library] = request.resource_spans[-1].scope_spans
        del library.spans[:]
        library.MergeFromString(b"".join([_field(_SECOND, one) for one in encoded]))
        for span, out in zip(spans, library.spans, strict=True):
            out.flags = _flags(span.parent)
            if (state := span.context.trace_state) is not DEFAULT_TRACE_STATE:
                out.trace_state = state.to_header()
            for index, link in enumerate(span.links):
                out.links[index].flags = _flags(link.context)
    return request


def _flags(other: SpanContext | None) -> int:
    return _REMOTE if other is not None and other.is_remote else _LOCAL


def _text(key: str, value: str) -> bytes:
    return _field(_ATTRIBUTE, _key(key) + _field(_SECOND, _field(_FIRST, value.encode())))


_repeated_text = functools.lru_cache(maxsize=256)(_text)


@functools.lru_cache(maxsize=1024)
def _key(key: str) -> bytes:
    return _field(_FIRST, key.encode())


def _field(tag: bytes, content: bytes) -> bytes:
    size = len(content)
    return tag + (_SHORT_LENGTHS[size] if size < 4096 else _length(size)) + content


def _length(size: int) -> bytes:
    return bytes([size]) if size < 128 else bytes([size & 127 | 128]) + _length(size >> 7)


_SHORT_LENGTHS = [_length(size) for size in range(4096)]


def put_attributes(target: Any, attributes: Mapping[str, object] | None) -> None:
    for key, value in (attributes or {}).items():
        if type(value) is str:
            target.add(key=key).value.string_value = value
        elif value is not None:
            _put_value(target.add(key=key).value, value)


def _put_value(target: AnyValue, value: object) -> None:
    if isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, Sequence) and not isinstance(value, str):
        target.array_value.SetInParent()
        for item in value:
            _put_value(target.array_value.values.add(), item)
    elif value is not None:
        target.string_value = str(value)
