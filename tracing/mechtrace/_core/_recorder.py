"""Starts spans, and delivers finished ones to the store, the collector and the application's provider."""

import json
import random
import threading
import time
import weakref
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from mechtrace import _conventions as names
from mechtrace._capture._capture import Capture
from mechtrace._capture._content import content_hash
from mechtrace._core import _call_attributes, _plan, _provider, _quarantine, _run_attributes
from mechtrace._core._call_log import MODEL, CallLog
from mechtrace._core._context import Node, Position, RunState, begin_run
from mechtrace._core._lone_span import LoneSpan, fits_the_sdk
from mechtrace._core._rerun import Rerun
from mechtrace._export import _catalogues
from mechtrace._export._collector import Collector, ExportQueue
from mechtrace._export._inbox import InboxWriter
from mechtrace._export._otlp import Framer, encode_span
from mechtrace._warnings import warn_once

_LIBRARY = InstrumentationScope(_provider.LIBRARY)
_OK = trace.Status()
_MAX_OPEN_TRACES = 100_000
# Not the shared generator: a seeded agent must neither steer the draw nor have its numbers shifted.
_draw = random.SystemRandom()

active: "Recorder | None" = None
_joined: MutableMapping[sdk.TracerProvider, _provider.ApplicationSpans] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Settings:
    store: Path | None = None
    collector: Collector | None = None
    capture: str = "full"
    redact: Callable[[str], str] | None = None
    sample: float = 1.0
    clock: Callable[[], int] | None = None
    holdout: float = 0.0
    provider: trace.TracerProvider | None = None
    propagate: bool = True
    store_is_named: bool = False
    quarantine: bool | str = False


# What holds while nothing records: the defaults, or what `init` was given while the SDK was disabled.
dormant = Settings()


@dataclass(slots=True)
class OpenSpan:
    """The SDK span gives ids and context. The application's sampler and limits act on it alone."""

    live: trace.Span
    parent: trace.SpanContext | None
    start: int
    rerun: Rerun | None
    end: int | None = None  # for a span that is recorded after the event


# Gives the span that a framework is inside, if it does not make its spans current. LangChain does not.
framework_span: Callable[[], trace.Span | None] | None = None


def settings() -> Settings:
    return dormant if active is None else active.settings


def capture() -> Capture:
    """How text is masked in this process, also before `init`."""
    return Capture() if active is None else active.capture


def parent_span(position: Position) -> trace.Span:
    """The application's current span if it will be stored, else the innermost one of ours."""
    span = trace.get_current_span(position.context)
    if position.node is None:
        return span
    if span is not position.node.span and not _is_open_beside(span, position.node.span):
        span = position.node.span
    if framework_span is not None and (other := framework_span()) and _is_open_beside(other, span):
        began, since = (getattr(one, "start_time", None) or 0 for one in (other, span))
        return other if began > since else span
    return span


def _is_open_beside(span: trace.Span, other: trace.Span) -> bool:
    return span.get_span_context().trace_id == other.get_span_context().trace_id and span.is_recording()


def watch(tracer: sdk.Tracer) -> None:
    """Keeps this tracer's spans that are in runs, even if its provider is not the one that was joined."""
    processors = tracer.span_processor
    if not any(isinstance(one, _provider.ApplicationSpans) for one in processors._span_processors):
        processors.add_span_processor(_provider.ApplicationSpans(_keep_application_span))


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.capture = Capture(settings.capture, settings.redact)
        self.now = settings.clock or time.time_ns
        self.quarantine = _quarantine.opened(settings.quarantine, settings.store)
        self.dropped = 0
        self.exiting = False
        self._inbox = InboxWriter(settings.store) if settings.store else None
        self._rerun_inbox: tuple[str, InboxWriter] | None = None
        self._export: ExportQueue | None = None
        self._lock = threading.RLock()
        self._framer = Framer()
        self._application: sdk.TracerProvider | None = None
        self._joined_through = settings.provider
        own = _provider.own_provider()
        self._own_tracer, self._resource = _provider.tracer_of(own), _provider.resource_of(own)
        self._tracer, self._lone_spans_fit = self._own_tracer, fits_the_sdk(self._own_tracer)
        self.join()

    def join(self) -> None:
        """Adopts the application's provider. Tried at each run: it may be set late, or a proxy's replaced."""
        given = self._joined_through or trace.get_tracer_provider()
        provider = _provider.sdk_behind(given)
        if provider is None or provider is self._application or not _provider.is_enabled(provider):
            return
        with self._lock:
            if provider not in _joined:
                _joined[provider] = _provider.ApplicationSpans(_keep_application_span)
                # Phoenix's provider has a method of this name that first removes its own exporter.
                sdk.TracerProvider.add_span_processor(provider, _joined[provider])
            self._tracer, self._resource = _provider.tracer_of(given), _provider.resource_of(provider)
            self._application, self._joined_through = provider, given

    def keep_only_hashes(self) -> None:
        if self.settings.capture != "hash":
            self.settings = replace(self.settings, capture="hash")
            self.capture = Capture("hash", self.settings.redact)

    def enclosing_trace(self) -> Node | None:
        """The place of the application's current span, in a run that stands for its whole trace."""
        self.join()
        span = trace.get_current_span()
        if self._application is None or not isinstance(span, sdk.ReadableSpan) or not span.is_recording():
            return None
        if span.instrumentation_scope == _LIBRARY or span.instrumentation_scope is None:
            return None
        traces, trace_id = _joined[self._application].traces, span.get_span_context().trace_id
        with self._lock:
            if trace_id not in traces:
                if len(traces) >= _MAX_OPEN_TRACES:  # roots that never ended
                    del traces[next(iter(traces))]
                run = self.begin_run(f"{span.get_span_context().span_id:016x}", None)
                run.scope_pending, traces[trace_id] = True, (run, span.start_time or 0)
            return Node(span, traces[trace_id][0])

    def begin_run(self, run_id: str, scope: str | None) -> RunState:
        run = begin_run(run_id, scope or names.DEFAULT_SCOPE)
        run.rerun = _plan.rerun()
        if run.rerun is None and self.settings.holdout and self.samples(run.scope):
            run.held_out = _draw.random() < self.settings.holdout
        return run

    def holdout_labels(self, run: RunState) -> dict[str, str]:
        if run.held_out is None:
            return {}
        return {
            "holdout": "withheld" if run.held_out else "served",
            "holdout_share": str(self.settings.holdout),
        }

    def samples(self, scope: str) -> bool:
        share = self.settings.sample
        return share >= 1 or _plan.rerun() is not None or int(content_hash(scope), 16) < share * 16**16

    def start(self, name: str, position: Position) -> OpenSpan:
        parent, start = parent_span(position), self.now()
        ids = parent.get_span_context()
        above = ids if ids.is_valid else None
        live: trace.Span | None = None
        if self._application is not None:
            context = trace.set_span_in_context(parent, position.context)
            live = self._tracer.start_span(name, context, start_time=start)
        # A tracer that is suppressed gives a span no id of its own, and the store needs one.
        if live is None or live.get_span_context().span_id in (ids.span_id, trace.INVALID_SPAN_ID):
            if self._lone_spans_fit:
                live = LoneSpan(name, above, start, self._own_tracer)
            else:
                live = self._own_tracer.start_span(name, trace.set_span_in_context(parent), start_time=start)
        return OpenSpan(live, above, start, _plan.rerun())

    def finish(
        self,
        span: OpenSpan,
        name: str,
        attributes: dict[str, Any],
        status: trace.Status = _OK,
        events: Sequence[sdk.Event] = (),
    ) -> None:
        live, end = span.live, span.end or self.now()
        kept, kept_events = attributes, events
        if live.is_whole if type(live) is LoneSpan else _is_readable(live):
            assert isinstance(live, sdk.ReadableSpan)  # the application may have added to it
            kept = _provider.masked_attributes(live.attributes, self.capture) | attributes
            kept_events = [*_provider.masked_events(live, self.capture), *events]
        self._deliver(
            sdk.ReadableSpan(
                name,
                live.get_span_context(),
                span.parent,
                self._resource,
                kept,
                kept_events,
                status=status,
                start_time=span.start,
                end_time=end,
                instrumentation_scope=_LIBRARY,
            ),
            span.rerun,
        )
        if self._application is not None and live.is_recording() and span.rerun is None:
            live.update_name(name)
            live.set_attributes(attributes)
            live.set_status(status)
            for event in events:
                live.add_event(event.name, event.attributes, event.timestamp)
        live.end(end)

    def call_attributes(
        self, given: Mapping[str, Any], library: str, span: OpenSpan, run: RunState | None
    ) -> dict[str, Any]:
        """What is kept of another library's span. One that repeats a call is only a step."""
        called, log = _call_attributes.called(given), CallLog() if run is None else run.calls
        if called is not None and not log.admit(
            called, library, span.start, _call_attributes.has_input(given)
        ):
            given = {names.KIND: "step"}
        elif called == MODEL and _provider.ApplicationSpans.is_client(library):
            self._add_tools_answered(given, span, run, log)
            log.model_ended = span.end or self.now()
            if run is None and (question := _call_attributes.last_question(given)):
                given = {**given, _call_attributes.INPUT: question}  # the call is a run, and this its input
        return _provider.masked_attributes(given, self.capture) | _place_in(run)

    def _add_tools_answered(
        self, given: Mapping[str, Any], call: OpenSpan, run: RunState | None, log: CallLog
    ) -> None:
        """An agent that calls its tools itself shows them only in its next prompt."""
        ids = call.live.get_span_context()
        began = min(call.start, log.model_ended or call.start)
        for call_id, tool in _call_attributes.answered_tools(given):
            if not log.admit_result(call_id, tool[_call_attributes.TOOL_NAME]):
                continue
            span = sdk.ReadableSpan(
                self.capture.name(tool[_call_attributes.TOOL_NAME]),
                trace.SpanContext(ids.trace_id, _provider.IDS.generate_span_id(), False, ids.trace_flags),
                call.parent or ids,
                self._resource,
                _provider.masked_attributes(tool, self.capture) | _place_in(run),
                start_time=began,
                end_time=call.start,
                instrumentation_scope=_LIBRARY,
            )
            self._deliver(span, call.rerun)

    def keep_application_span(self, span: sdk.ReadableSpan, run: RunState | None, is_root: bool) -> None:
        if not self.samples(names.DEFAULT_SCOPE if run is None else run.scope):
            return
        rerun, live = _plan.rerun() if run is None else run.rerun, trace.NonRecordingSpan(span.context)
        ended = OpenSpan(live, span.parent, span.start_time or 0, rerun, span.end_time)
        attributes = self.call_attributes(span.attributes or {}, _provider.library_of(span), ended, run)
        if is_root and run is not None:  # the run is this trace
            attributes |= {names.KIND: "run"} | _run_attributes.of_run(run)
            if labels := _run_attributes.labels_of(run) | self.holdout_labels(run):
                attributes[names.LABELS] = json.dumps(labels)
        description = span.status.description
        self._deliver(
            sdk.ReadableSpan(
                self.capture.name(span.name),
                span.context,
                span.parent,
                self._resource,
                attributes,
                _provider.masked_events(span, self.capture),
                [trace.Link(link.context) for link in span.links],
                span.kind,
                status=trace.Status(span.status.status_code, description and self.capture.text(description)),
                start_time=span.start_time,
                end_time=span.end_time,
                instrumentation_scope=span.instrumentation_scope,
            ),
            rerun,
        )

    def flush(self) -> bool:
        exported = self._export is None or self._export.flush()
        return exported and not self.dropped

    def close(self) -> None:
        if self.quarantine is not None:
            self.quarantine.close()
        if self._export is not None:
            self._export.close()
        if self._inbox is not None:
            self._inbox.close()
        if self._rerun_inbox is not None:
            self._rerun_inbox[1].close()

    def after_fork(self) -> None:
        self._lock, self._export, self.dropped = threading.RLock(), None, 0
        if self._inbox is not None:
            self._inbox.after_fork()
        if self._rerun_inbox is not None:
            self._rerun_inbox[1].after_fork()

    def _deliver(self, span: sdk.ReadableSpan, rerun: Rerun | None) -> None:
        encoded = encode_span(span)
        if (inbox := self._inbox if rerun is None else self._inbox_of(rerun)) is not None:
            try:
                inbox.append(self._framer.frame(span, self._as_stored(span, inbox.store) or encoded))
            except OSError as error:
                self.dropped += 1
                warn_once(f"cannot write to {self.settings.store}, so spans are being dropped", error)
        collector = self.settings.collector if rerun is None else None
        # An application with its own provider exports to the OTEL_* endpoint itself, our spans too.
        if collector is not None and (collector.endpoint is not None or self._application is None):
            try:
                (self._export or self._queue_for(collector)).add(span, encoded)
            except Exception as error:
                warn_once("the OTLP exporter could not start", error)
            if self.exiting:
                self.flush()

    def _as_stored(self, span: sdk.ReadableSpan, store: Path) -> bytes | None:
        """Without its tool definitions, if it has many. A collector gets it whole."""
        if (attributes := _catalogues.set_aside(store, span.attributes or {})) is None:
            return None
        lighter = sdk.ReadableSpan(
            span.name,
            span.context,
            span.parent,
            span.resource,
            attributes,
            span.events,
            span.links,
            span.kind,
            status=span.status,
            start_time=span.start_time,
            end_time=span.end_time,
        )
        return encode_span(lighter)

    def _inbox_of(self, rerun: Rerun) -> InboxWriter | None:
        if rerun.store is None:
            return None
        with self._lock:
            if self._rerun_inbox is None or self._rerun_inbox[0] != rerun.store:
                if self._rerun_inbox is not None:
                    self._rerun_inbox[1].close()
                self._rerun_inbox = rerun.store, InboxWriter(Path(rerun.store))
            return self._rerun_inbox[1]

    def _queue_for(self, collector: Collector) -> ExportQueue:
        with self._lock:
            if self._export is None:
                self._export = ExportQueue(collector)
            return self._export


def _is_readable(span: trace.Span) -> bool:
    """A proxy's span passes for a readable one even where it wraps a span that records nothing."""
    return isinstance(span, sdk.Span) or (isinstance(span, sdk.ReadableSpan) and span.is_recording())


def _place_in(run: RunState | None) -> dict[str, Any]:
    return {} if run is None else {names.RUN_ID: run.id, names.RUN_SCOPE: run.scope}


def _keep_application_span(span: sdk.ReadableSpan, run: RunState | None, is_root: bool) -> None:
    if active is not None:
        active.keep_application_span(span, run, is_root)
