"""Groups spans into OTLP messages."""

from collections.abc import Iterable, Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, TracesData

from mechtrace_attribution._export.restore import Restored

_MAX_BYTES = 1_000_000  # by default a gRPC server takes 4 MiB, and nginx 1 MiB
_MAX_SPANS = 512


def in_batches(spans: Iterable[Restored]) -> Iterator[list[Restored]]:
    """A span that is larger than a batch goes alone."""
    batch: list[Restored] = []
    room = _MAX_BYTES
    for envelope, span in spans:
        size = span.ByteSize() + len(envelope)
        if batch and (size > room or len(batch) == _MAX_SPANS):
            yield batch
            batch, room = [], _MAX_BYTES
        batch.append((envelope, span))
        room -= size
    if batch:
        yield batch


def message_of(batch: list[Restored]) -> TracesData:
    """On the wire and in JSON, this is also an ExportTraceServiceRequest."""
    message = TracesData()
    libraries: dict[bytes, ScopeSpans] = {}
    for envelope, span in batch:
        if envelope not in libraries:
            group = message.resource_spans.add()
            group.MergeFromString(envelope)
            libraries[envelope] = group.scope_spans[0]
        libraries[envelope].spans.append(span)
    return message
