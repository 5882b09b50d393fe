"""The tracer that OpenInference's instrumentors are given. Its spans are masked, and never sampled or cut."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opentelemetry import context as otel
from opentelemetry import trace
from opentelemetry.sdk.trace import Event

from mechtrace import _conventions as names
from mechtrace._capture._content import as_text
from mechtrace._capture._values import decoded, mapping
from mechtrace._core import _context, _provider, _recorder
from mechtrace._core._call_attributes import INPUT, OUTPUT, TOOL_NAME
from mechtrace._core._recorder import Recorder
from mechtrace._integrations._shared import current_run, joining_run, suppress_errors
from mechtrace._integrations._wrapping import is_own_work

_TROUBLE = "a model call or tool call could not be recorded"
_PARAMETERS = "llm.invocation_parameters"


class CallTracer(trace.Tracer):
    def __init__(self, library: str, is_on: Callable[[], bool]) -> None:
        self._library, self._is_on = library, is_on

    def start_span(
        self, name: str, context: otel.Context | None = None, *_: Any, **options: Any
    ) -> trace.Span:
        with suppress_errors(_TROUBLE):
            if (recorder := _recorder.active) is not None and self._is_on() and not is_own_work():
                is_client = _provider.ApplicationSpans.is_wanted(self._library)
                with joining_run() if is_client else contextlib.nullcontext():
                    if is_client or current_run() is not None:
                        span = _CallSpan(recorder, self._library, name, context)
                        span.set_attributes(options.get("attributes") or {})
                        return span
        return trace.NonRecordingSpan(trace.get_current_span(context).get_span_context())

    @contextlib.contextmanager
    def start_as_current_span(self, *args: Any, **options: Any) -> Iterator[trace.Span]:  # type: ignore[override]
        with trace.use_span(self.start_span(*args, **options), end_on_exit=True) as span:
            yield span


class _CallSpan(trace.Span):
    def __init__(self, recorder: Recorder, library: str, name: str, context: otel.Context | None) -> None:
        position = _context.current()
        self._open = recorder.start(
            recorder.capture.name(name), position if context is None else position._replace(context=context)
        )
        self._recorder, self._library, self._run = recorder, library, current_run()
        self.name, self.start_time, self.status = name, self._open.start, trace.Status()
        self.attributes: dict[str, Any] = {}
        self._errors: list[BaseException] = []
        self._ended = False
        if self._run is not None:
            self._run.calls.instrumented += 1

    def get_span_context(self) -> trace.SpanContext:
        return self._open.live.get_span_context()

    def add_event(self, *_: Any, **__: Any) -> None:
        """The instrumentors mark only such moments as a stream's first token."""

    def is_recording(self) -> bool:
        return not self._ended

    def update_name(self, name: str) -> None:
        self.name = name

    def set_attribute(self, key: str, value: Any) -> None:
        self.attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self.attributes.update(attributes)

    def set_status(self, status: Any, description: str | None = None) -> None:
        self.status = status if isinstance(status, trace.Status) else trace.Status(status, description)

    def record_exception(self, exception: BaseException, *_: Any, **__: Any) -> None:
        self._errors = [exception]

    def end(self, end_time: int | None = None) -> None:
        ended, self._ended = self._ended, True
        if not ended:
            with suppress_errors(_TROUBLE):
                self._finish(self._recorder)

    def _finish(self, recorder: Recorder) -> None:
        capture, run = recorder.capture, self._run
        kept = _lighter(self.attributes)
        if run is not None:
            run.calls.instrumented -= 1
        if not recorder.samples(run.scope if run else names.DEFAULT_SCOPE) or (
            run is None and names.KIND in kept
        ):
            self._open.live.end()
            return
        status, events = trace.Status(), []
        if not self.status.is_ok:
            said = f"{type(self._errors[0]).__name__}: {self._errors[0]}" if self._errors else None
            status = trace.Status(trace.StatusCode.ERROR, capture.text(said or self.status.description or ""))
            for error in self._errors:
                stack = capture.text("".join(traceback.format_exception(error)))
                events.append(Event("exception", {"exception.stacktrace": stack}, recorder.now()))
        attributes = recorder.call_attributes(kept, self._library, self._open, run)
        recorder.finish(self._open, capture.name(self.name), attributes, status, events)


def _lighter(attributes: dict[str, Any]) -> dict[str, Any]:
    """Without what is there twice, and without the whole state that each step of a graph is given."""
    kind = "TOOL" if TOOL_NAME in attributes else attributes.get(names.OPENINFERENCE_KIND)
    if kind not in ("LLM", "TOOL", "RETRIEVER"):
        return {names.KIND: "step"}
    kept = {name: value for name, value in attributes.items() if value is not None and name != "metadata"}
    kept[names.OPENINFERENCE_KIND] = kind
    for whole, parts in ((INPUT, "input"), (OUTPUT, "output")):
        if f"llm.{parts}_messages.0.message.role" in kept:
            kept.pop(whole, None)
    if parameters := mapping(decoded(kept.get(_PARAMETERS))):
        kept[_PARAMETERS] = as_text({name: one for name, one in parameters.items() if name != "tools"})
    # LangChain gives a tool's result inside the whole message that carries it.
    message = mapping(decoded(kept.get(OUTPUT))) if kind == "TOOL" else {}
    if message.get("type") == "tool" and "content" in mapping(message.get("data")):
        kept[OUTPUT] = message["data"]["content"]
    return kept
