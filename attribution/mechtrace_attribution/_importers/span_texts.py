"""Lists every text in a batch of OTLP spans, without a step in Python for each."""

from collections import defaultdict
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2


def texts_by_field(batch: trace_pb2.TracesData) -> dict[str, set[str]]:
    """The distinct texts under each field's name, such as `key` and `string_value`."""
    texts: dict[str, set[str]] = defaultdict(set)
    messages = [_Merged.FromString(batch.SerializeToString())]
    while messages:
        for field, value in messages.pop().ListFields():
            if field.type == field.TYPE_STRING:
                texts[field.name].update(value[:])
            elif field.type == field.TYPE_MESSAGE:
                messages.append(value)
    return texts


def _merged_type() -> Any:
    """OTLP's own schema, in which only texts are repeated.

    Protobuf merges the repeats of a message that is not declared repeated. So its parser gathers the names of
    all spans in one list, the keys of all their attributes in another, and so on.
    """
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in [
            *file.message_type,
            *(inner for one in file.message_type for inner in one.nested_type),
        ]:
            message.ClearField("oneof_decl")
            for field in message.field:
                field.ClearField("oneof_index")
                is_text = field.type == FieldDescriptorProto.TYPE_STRING
                field.label = field.LABEL_REPEATED if is_text else field.LABEL_OPTIONAL
        pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name)
    )


_Merged = _merged_type()
