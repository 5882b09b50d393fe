"""The current span, where the application has no TracerProvider to sample it or be told of it."""

from typing import Any

from opentelemetry import trace
from opentelemetry.sdk import trace as sdk

from mechtrace._core._provider import IDS

_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)
_RANDOM = 0x02  # the W3C's flag for a random trace id, which older SDKs have no name for
_SAMPLED_RANDOM = trace.TraceFlags(trace.TraceFlags.SAMPLED | _RANDOM)


class LoneSpan(sdk.Span):
    """An SDK span that has only its ids until more is asked of it. The rest is a third of a call's cost."""

    is_whole = False
    _end_time: int | None = None

    def __init__(self, name: str, parent: trace.SpanContext | None, start: int, tracer: trace.Tracer) -> None:
        if parent is None:
            ids = trace.SpanContext(IDS.generate_trace_id(), IDS.generate_span_id(), False, _SAMPLED)
        else:
            flags = _SAMPLED_RANDOM if parent.trace_flags & _RANDOM else _SAMPLED
            ids = trace.SpanContext(parent.trace_id, IDS.generate_span_id(), False, flags, parent.trace_state)
        self._name, self._context, self._parent, self._start_time = name, ids, parent, start
        self._tracer = tracer

    def __getattr__(self, name: str) -> Any:
        if not self.is_whole and not name.startswith("__") and "_tracer" in vars(self):
            for field, value in vars(self._tracer.start_span(self._name)).items():
                vars(self).setdefault(field, value)  # another thread may be doing the same
            self.is_whole = True
        return object.__getattribute__(self, name)

    def is_recording(self) -> bool:
        return self._end_time is None

    def end(self, end_time: int | None = None) -> None:
        if self.is_whole or end_time is None:
            super().end(end_time)
        else:
            self._end_time = end_time


def fits_the_sdk(tracer: trace.Tracer) -> bool:
    """`LoneSpan` sets private fields of the SDK's span, so one is tried out before any is relied on."""
    try:
        parent = trace.SpanContext(1, 2, False)
        used, unused = LoneSpan("trial", parent, 3, tracer), LoneSpan("trial", parent, 3, tracer)
        before = used.get_span_context()
        used.set_attribute("key", "value")
        for span in (used, unused):
            span.end(4)
        keeps_its_ids = before is not None and before.trace_id == 1 and used.get_span_context() == before
        fields = [(span.name, span.parent, span.start_time, span.end_time) for span in (used, unused)]
        return keeps_its_ids and used.is_whole and fields == [("trial", parent, 3, 4)] * 2
    except Exception:
        return False
