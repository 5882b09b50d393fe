"""Encodes spans as OTLP protobuf for the inbox."""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.trace import ReadableSpan


class SpanEncoder:
    """The stock encoder spends most of a one-span batch on its resource; this one keeps that part."""

    def __init__(self) -> None:
        self._resource: object = None
        self._headers: dict[object, bytes] = {}

    def encode(self, span: ReadableSpan) -> bytes:
        batch = trace_pb2.TracesData.FromString(self._header(span))
        out = batch.resource_spans[0].scope_spans[0].spans.add()
        assert span.context is not None
        out.trace_id = span.context.trace_id.to_bytes(16)
        out.span_id = span.context.span_id.to_bytes(8)
        if span.parent is not None:
            out.parent_span_id = span.parent.span_id.to_bytes(8)
        out.name = span.name
        out.kind = span.kind.value + 1  # type: ignore[assignment]  # OTLP keeps 0 for "unspecified"
        out.start_time_unix_nano = span.start_time or 0
        out.end_time_unix_nano = span.end_time or 0
        put_attributes(out.attributes, span.attributes)
        if not span.status.is_unset:
            out.status.code = span.status.status_code.value  # type: ignore[assignment]
            out.status.message = span.status.description or ""
        for event in span.events:
            added = out.events.add(name=event.name, time_unix_nano=event.timestamp)
            put_attributes(added.attributes, event.attributes)
        for link in span.links:
            out.links.add(
                trace_id=link.context.trace_id.to_bytes(16), span_id=link.context.span_id.to_bytes(8)
            )
        return batch.SerializeToString()

    def _header(self, span: ReadableSpan) -> bytes:
        if span.resource is not self._resource:
            self._resource, self._headers = span.resource, {}
        scope = span.instrumentation_scope
        library = (scope.name, scope.version or "") if scope else ("", "")
        header = self._headers.get(library)
        if header is None:
            batch = trace_pb2.TracesData()
            group = batch.resource_spans.add()
            put_attributes(group.resource.attributes, span.resource.attributes)
            out = group.scope_spans.add().scope
            out.name, out.version = library
            header = self._headers[library] = batch.SerializeToString()
        return header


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
