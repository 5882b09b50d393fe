"""Reads OTLP through simpler messages with the same field numbers, so that protobuf does the loops.

A message declared as bytes is left unparsed. A repeated one declared as single has its copies merged,
which joins their lists. Fields that are not declared are kept as they came.
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from opentelemetry.proto.trace.v1 import trace_pb2

# OTLP's name for a message: {field: a type or a message's name, in a list if the field is repeated}
_Shape = dict[str, dict[str, Any]]
_BYTES, _TIME = Field.TYPE_BYTES, Field.TYPE_FIXED64

SPAN_FIELDS = {
    **dict.fromkeys(("trace_id", "span_id", "parent_span_id", "name"), _BYTES),
    **dict.fromkeys(("start_time_unix_nano", "end_time_unix_nano"), _TIME),
    "attributes": [_BYTES],
    "status": "Status",
}


def spans_in(payload: bytes) -> list[Any]:
    """With the `SPAN_FIELDS`, of which each attribute is an encoded `KeyValue`."""
    return list(_Spans.FromString(payload).resource_spans.scope_spans.spans[:])


def outlines_in(payload: bytes) -> list[bytes]:
    """Each `ResourceSpans`, encoded, with its spans emptied. A writer's frames so become the same bytes."""
    outlines = _Outlines.FromString(payload)
    outlines.DiscardUnknownFields()
    return list(_Groups.FromString(outlines.SerializeToString()).resource_spans[:])


def _traces_data(shape: _Shape) -> Any:
    file = FileDescriptorProto(name="shallow.proto", syntax="proto3")
    for message, fields in shape.items():
        made = file.message_type.add(name=message)
        for name, declared in fields.items():
            number = getattr(trace_pb2, message).DESCRIPTOR.fields_by_name[name].number
            field = made.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL)
            if isinstance(declared, list):
                field.label, [declared] = Field.LABEL_REPEATED, declared
            if isinstance(declared, str):
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{declared}"
            else:
                field.type = declared
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("TracesData"))


_Spans = _traces_data(
    {
        "TracesData": {"resource_spans": "ResourceSpans"},
        "ResourceSpans": {"resource": _BYTES, "scope_spans": "ScopeSpans"},
        "ScopeSpans": {"scope": _BYTES, "spans": ["Span"]},
        "Span": SPAN_FIELDS,
        "Status": {},
    }
)
_Outlines = _traces_data(
    {
        "TracesData": {"resource_spans": ["ResourceSpans"]},
        "ResourceSpans": {"resource": [_BYTES], "schema_url": _BYTES, "scope_spans": ["ScopeSpans"]},
        "ScopeSpans": {"scope": [_BYTES], "schema_url": _BYTES, "spans": ["Span"]},
        "Span": {},
    }
)
_Groups = _traces_data({"TracesData": {"resource_spans": [_BYTES]}})
