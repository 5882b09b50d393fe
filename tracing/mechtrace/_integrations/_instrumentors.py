"""Records model calls and tool calls with OpenInference's instrumentors, or with those that the user runs."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk import trace as sdk

from mechtrace._core import _provider, _recorder
from mechtrace._integrations._call_tracer import CallTracer
from mechtrace._integrations._shared import joining_run, suppress_errors
from mechtrace._integrations._wrapping import replace_method, through
from mechtrace._warnings import warn_once

_OPENINFERENCE, _OPENLLMETRY = "openinference.instrumentation.", "opentelemetry.instrumentation."
# These are called by an agent's own code too, which may have no run and may call its tools itself.
_CLIENTS = ("openai", "anthropic")

_wanted: dict[str, tuple[str, ...]] = {}  # the libraries whose calls each integration records


def record(integration: str, libraries: Iterable[str]) -> None:
    """Each library is named as in `openinference.instrumentation`. This replaces an earlier list."""
    _wanted[integration] = tuple(libraries)
    for library in _wanted[integration]:
        try:
            module = importlib.import_module(_OPENINFERENCE + library)
        except ImportError:
            package = (_OPENINFERENCE + library).replace(".", "-").replace("_", "-")
            warn_once(f"model calls and tool calls are not recorded: install {package}, or give calls=False")
            continue
        with suppress_errors(f"OpenInference could not instrument {library}"):
            _install()
            _start(_instrumentor_in(module)(), library)
            if library == "langchain":
                _recorder.framework_span = functools.partial(_langchain_span, module)


def is_installed(library: str) -> bool:
    """Whether both the library and its instrumentor are."""
    names = (library, "openinference", _OPENINFERENCE + library)
    return all(map(importlib.util.find_spec, names))


def _start(instrumentor: Any, library: str) -> None:
    """A process has one of each instrumentor, so ours gives way when the application starts it."""
    if instrumentor.is_instrumented_by_opentelemetry:
        return
    start = type(instrumentor).instrument

    def take_over(**options: Any) -> Any:
        del instrumentor.instrument
        if instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.uninstrument()
        return start(instrumentor, **options)

    start(instrumentor, tracer_provider=_Provider(library))
    instrumentor.instrument = take_over


class _Provider(trace.TracerProvider):
    def __init__(self, library: str) -> None:
        self._library = library

    def get_tracer(self, *_: Any, **__: Any) -> trace.Tracer:
        name = self._library
        return CallTracer(_OPENINFERENCE + name, lambda: _is_wanted(name) and not _has_openllmetry(name))


def _is_wanted(library: str) -> bool:
    return any(library in libraries for libraries in _wanted.values())


def _has_openllmetry(library: str) -> bool:
    """Its spans are then recorded in place of ours, so that the application's exporter gets no second set."""
    kind = _instrumentor_in(sys.modules.get(_OPENLLMETRY + library))
    return bool(getattr(getattr(kind, "_instance", None), "is_instrumented_by_opentelemetry", False))


def _instrumentor_in(module: Any) -> Any:
    members = list(vars(module).items()) if module else []
    own = (
        one for name, one in members if name.endswith("Instrumentor") and one.__module__ == module.__name__
    )
    return next(own, None)


def _library_in(scope: str) -> str:
    """The library that an instrumentation scope of either project is for."""
    return scope.split(".")[2] if scope.startswith((_OPENINFERENCE, _OPENLLMETRY)) else ""


def _is_client(scope: str) -> bool:
    return (library := _library_in(scope)) in _CLIENTS and _is_wanted(library)


def _is_wanted_client(scope: str) -> bool:
    """Only the client's own integration records outside runs, where no `forget` can reach."""
    return (library := _library_in(scope)) in _wanted.get(library, ()) and library in _CLIENTS


@functools.cache
def _install() -> None:
    _provider.ApplicationSpans.is_client = _is_client
    _provider.ApplicationSpans.is_wanted = _is_wanted_client
    replace_method(sdk.Tracer, "start_span", through(_start_span))


def _start_span(original: Callable[..., Any], tracer: sdk.Tracer, /, *args: Any, **kwargs: Any) -> Any:
    """The application's own instrumentor may have a provider that is not the global one."""
    with suppress_errors("the spans of the application's instrumentor could not be recorded"):
        if _recorder.active is not None and _is_wanted(_library_in(scope := _provider.library_of(tracer))):
            _recorder.watch(tracer)
            if _is_wanted_client(scope):
                with joining_run():  # this makes a run of the application's trace, if there is one
                    pass
    return original(tracer, *args, **kwargs)


def _langchain_span(module: Any) -> trace.Span | None:
    is_on = _is_wanted("langchain") and module.LangChainInstrumentor().is_instrumented_by_opentelemetry
    span: trace.Span | None = module.get_current_span() if is_on else None
    return span
