"""Works with the application's TracerProvider, if it has one, without replacing or reconfiguring it."""

import contextlib
import copy
import json
import os
import random
import socket
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from mechtrace import _conventions as names
from mechtrace._capture._capture import Capture
from mechtrace._core import _context
from mechtrace._core._context import RunState
from mechtrace._warnings import warn_of_bug, warn_once

LIBRARY = "mechtrace"
_NAMES_NOT_TEXT = frozenset(
    {names.KIND, names.OPERATION, names.MODEL, names.TOOL_NAME, names.OPENINFERENCE_KIND}
    | {"llm.model_name", "tool.name"}
)

_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class _UnseededIds(IdGenerator):
    """The stock generator draws on `random`: that shifts a seeded agent's numbers, and repeats ids."""

    def generate_span_id(self) -> int:
        return _random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return _random.getrandbits(128) or 1


IDS = _UnseededIds()


def own_provider() -> sdk.TracerProvider:
    provider = sdk.TracerProvider(ALWAYS_ON, shutdown_on_exit=False)
    provider._disabled = False  # `init` decides what OTEL_SDK_DISABLED means, and checks that this worked
    return provider


def is_enabled(provider: sdk.TracerProvider) -> bool:
    return not isinstance(provider.get_tracer(LIBRARY), trace.NoOpTracer)


def sdk_behind(provider: trace.TracerProvider) -> sdk.TracerProvider | None:
    """The provider itself, or the one that it holds if it is a proxy, as Logfire's is."""
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    for one in (provider, *getattr(provider, "__dict__", {}).values()):
        if isinstance(one, sdk.TracerProvider):
            return one
    warn_once(f"{type(provider).__name__} holds no SDK provider, so neither side gets the other's spans")
    return None


def tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
    tracer = provider.get_tracer(LIBRARY)
    if isinstance(tracer, sdk.Tracer):
        tracer = copy.copy(tracer)
        tracer.id_generator = IDS
    return tracer


def resource_of(provider: sdk.TracerProvider) -> Resource:
    """The audit trusts the order of two events only if one host's clock timed both."""
    return Resource({"host.name": socket.gethostname()}).merge(provider.resource)


class ApplicationSpans(sdk.SpanProcessor):
    """Passes on the application's spans that start inside a run, so that its call tree is whole."""

    # An integration sets these: whether a library is a model's client, and is kept outside runs too.
    is_client: ClassVar[Callable[[str], bool]] = staticmethod(lambda library: False)
    is_wanted: ClassVar[Callable[[str], bool]] = staticmethod(lambda library: False)

    def __init__(self, keep: Callable[[sdk.ReadableSpan, RunState | None, bool], None]) -> None:
        self._keep = keep
        self._open: dict[int, RunState] = {}
        # Trace id: the run that the trace is, until its root ends; and when the span began in which
        # an integration first asked for it.
        self.traces: dict[int, tuple[RunState, int]] = {}

    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        if _is_ours(span):
            return
        node, ids = _context.current().node, span.get_span_context()
        if node and node.run and ids and ids.trace_id == node.span.get_span_context().trace_id:
            self._open[ids.span_id] = node.run

    def on_end(self, span: sdk.ReadableSpan) -> None:
        if span.context is None or _is_ours(span):
            return
        whole, since = self.traces.get(span.context.trace_id, (None, 0))
        # A server in this process makes later spans with remote parents, which are not the root.
        is_root = (span.parent is None or span.parent.is_remote) and (span.start_time or 0) <= since
        if whole is not None and is_root:
            whole.open = False
            self.traces.pop(span.context.trace_id, None)
        run = self._open.pop(span.context.span_id, whole)
        if run is not None or (span.parent is None and ApplicationSpans.is_wanted(library_of(span))):
            try:
                self._keep(span, run, is_root and run is not None and run is whole)
            except Exception as error:
                warn_of_bug("one of the application's spans could not be recorded", error)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True


def library_of(made: sdk.ReadableSpan | sdk.Tracer) -> str:
    scope = made.instrumentation_scope if isinstance(made, sdk.ReadableSpan) else made._instrumentation_scope
    return "" if scope is None else scope.name


def _is_ours(span: sdk.ReadableSpan) -> bool:
    return library_of(span) == LIBRARY


def masked_attributes(attributes: Mapping[str, object] | None, capture: Capture) -> dict[str, Any]:
    def masked(key: str, value: object) -> object:
        if isinstance(value, bool | int | float):
            return value
        if isinstance(value, list | tuple):
            return [masked(key, item) for item in value]
        return capture.name(value) if key in _NAMES_NOT_TEXT else capture.text(_unescaped(value))

    return {capture.name(key): masked(key, value) for key, value in (attributes or {}).items()}


def _unescaped(value: object) -> object:
    """JSON may spell a letter as \\u00eb, in which `redact` would not know a name."""
    if isinstance(value, str) and "\\u" in value and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.dumps(json.loads(value), ensure_ascii=False)
    return value


def masked_events(span: sdk.ReadableSpan, capture: Capture) -> list[sdk.Event]:
    return [
        sdk.Event(capture.name(e.name), masked_attributes(e.attributes, capture), e.timestamp)
        for e in span.events
    ]
