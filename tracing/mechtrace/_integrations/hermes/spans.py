"""Records a session's spans under the ids that an import gives them.

So a session is one run in whatever process it goes on, and importing it adds no second read or write.
The tracer's blocks would not do: their ids are random, and Hermes begins and ends things in separate calls.
"""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace

from mechtrace import _conventions as names
from mechtrace._capture._capture import Capture, Item
from mechtrace._core import _plan, _recorder
from mechtrace._core._context import Node
from mechtrace._integrations.hermes.home import AGENT

# Above any importer's, so that of two copies of a span the store keeps the one that was seen live.
_REVISION = 1_000_000


def now() -> int:
    return time.time_ns() if _recorder.active is None else _recorder.active.now()


def any_anchor() -> str:
    return os.urandom(8).hex()


@dataclass(eq=False)
class Span:
    kind: str
    name: str
    parent: "Span | None"
    anchor: str = field(default_factory=any_anchor)  # as the importer names it, if it sees it too
    start: int = field(default_factory=now)
    end: int = 0
    texts: dict[str, Any] = field(default_factory=dict)  # payloads, by attribute
    values: dict[str, Any] = field(default_factory=dict)  # names, numbers and flags, by attribute
    error: str | None = None
    key: str | None = None
    source: str | None = None
    query: str | None = None
    items: Sequence[Item] | None = None  # on a read, None means not observable
    intervention: str | None = None


class Run:
    """A session's own run; or, inside a rerun or a run of the application's, that one."""

    def __init__(self, session_id: str, scope: str, outer: Node | None) -> None:
        self.outer = outer.run if outer else None
        self._above = outer.span.get_span_context() if outer else None
        self._id = self.outer.id if self.outer else session_id
        self.scope = self.outer.scope if self.outer else _recorder.capture().name(scope)
        # Reruns may each resume a copy of one session.
        self._seed = f"{session_id}:{self._above.span_id}" if self._above else session_id

    def record(self, span: Span) -> None:
        """Ends it now. A span may be recorded again: the store keeps the copy that ends last."""
        recorder = _recorder.active
        if recorder is None or not recorder.samples(self.scope):
            return
        capture, status = recorder.capture, trace.Status()
        if span.error is not None:
            status = trace.Status(trace.StatusCode.ERROR, capture.text(span.error[:2000]))
        parent = self._ids(span.parent) if span.parent else self._above
        opened = _recorder.OpenSpan(
            trace.NonRecordingSpan(self._ids(span)), parent, span.start, _plan.rerun()
        )
        attributes = _attributes(span, capture) | {names.RUN_ID: self._id, names.RUN_SCOPE: self.scope}
        recorder.finish(opened, capture.name(span.name), attributes, status)

    def _ids(self, span: Span) -> trace.SpanContext:
        trace_id = self._above.trace_id if self._above else self._number("", 16)
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        return trace.SpanContext(trace_id, self._number(span.anchor, 8), is_remote=False, trace_flags=sampled)

    def _number(self, anchor: str, size: int) -> int:
        text = "\n".join((AGENT, self._seed, anchor))
        return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:size])


def _attributes(span: Span, capture: Capture) -> dict[str, Any]:
    values = {names.KIND: span.kind, names.OPERATION: names.OPERATIONS.get(span.kind)} | span.values
    texts, ready = dict(span.texts), {names.REVISION: _REVISION, names.INTERVENTION: span.intervention}
    if span.kind in names.READ_KINDS | names.WRITE_KINDS:
        fields = names.fields_of(span.kind)
        values[fields.source], texts[fields.query] = span.source, span.query
        ready[fields.key] = span.key and capture.key(span.key)
        ready[fields.records] = None if span.items is None else capture.records(span.items)
    ready |= {name: capture.name(value) if type(value) is str else value for name, value in values.items()}
    ready |= {name: capture.text(text) for name, text in texts.items() if text not in (None, "")}
    return {name: value for name, value in ready.items() if value is not None}
