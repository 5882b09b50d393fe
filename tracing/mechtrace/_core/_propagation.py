"""Carries the current run into threads, pools, greenlets and child processes.

Only the run, its span and the plan of interventions travel. The application's other context variables
are left as they are.
"""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator, Sized
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import Pool
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from opentelemetry import trace

from mechtrace._core import _context, _plan, _recorder
from mechtrace._core._context import Node, Position, RunState
from mechtrace._core._imports import when_imported

P = ParamSpec("P")
R = TypeVar("R")

Portable = tuple[int, int, int, RunState | None] | None

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def bind(function: Callable[P, R]) -> Callable[P, R]:
    """Returns `function` tied to the current run, for a job that you hand to a worker of your own.

    Tasks, threads, the standard library's pools, joblib and gevent need no such help.
    """
    return _Bound(function, _carried(), _plan.current())


def here() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """As `bind`, for code that is not one call. Each block goes on from where the last one left off."""
    node, plan, left = _carried(), _plan.current(), None

    @contextlib.contextmanager
    def inside() -> Iterator[None]:
        nonlocal left
        before = _context.save()
        _context.restore(left or _position_at(node))
        try:
            with _plan.following(plan):
                yield
        finally:
            left = _context.save()
            _context.restore(before)

    return inside


def portable() -> Portable:
    """The current position in a form that can be pickled."""
    return _to_portable(_carried())


def adopt(position: Portable) -> None:
    _context.restore(_position_at(_from_portable(position)))


def install() -> None:
    """Patches the places where work is handed to another thread, greenlet or process, if that is wanted."""
    if is_wanted():
        _install()


def is_wanted() -> bool:
    """A rerun always needs it, or a write in another thread would reach real memory."""
    return _recorder.settings().propagate or _plan.rerun() is not None


@functools.cache
def _install() -> None:
    for executor in (ThreadPoolExecutor, ProcessPoolExecutor):
        _patch(executor, "submit")
    for method in _POOL_METHODS:
        _patch(Pool, method)
    threading.Thread.start = _inheriting(threading.Thread.start)  # type: ignore[method-assign,assignment]
    when_imported("gevent", _watch_greenlets)
    when_imported("gevent.threadpool", lambda module: _patch(module.ThreadPool, "spawn"))
    when_imported("joblib.parallel", _patch_joblib)


class _Bound(Generic[P, R]):
    def __init__(
        self, function: Callable[P, R], node: Node | None, plan: _plan.Plan | None, *, remote: bool = False
    ) -> None:
        self._function, self._node, self._plan, self._remote = function, node, plan, remote

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        before = _context.save()
        _context.restore(_position_at(self._node))
        try:
            with _plan.following(self._plan):
                return self._function(*args, **kwargs)
        finally:
            _context.restore(before)
            if self._remote and (recorder := _recorder.active) is not None:
                recorder.flush()  # a pool may kill its workers as soon as it has their results

    def __reduce__(self) -> tuple[Any, ...]:
        sender = _recorder.settings()
        privacy = sender.capture, sender.redact is not None
        return _rebound, (self._function, _to_portable(self._node), self._plan, *privacy)


def _rebound(
    function: Callable[P, R], position: Portable, plan: _plan.Plan | None, capture: str, redacts: bool
) -> Callable[P, R]:
    """The worker may have started before the sender asked for `capture="hash"` or for `redact`."""
    if (recorder := _recorder.active) is not None and (
        capture == "hash" or (redacts and recorder.settings.redact is None)
    ):
        recorder.keep_only_hashes()
    return _Bound(function, _from_portable(position), plan, remote=True)


def _carried() -> Node | None:
    position = _context.current()
    if position.node is None:
        return None
    sure = not _context.may_serve_another_scope(position.node)
    return Node(_recorder.parent_span(position), position.node.run, position.node, bound=sure)


def _position_at(node: Node | None) -> Position:
    here = _context.save()
    if node is not None:
        return Position(node, trace.set_span_in_context(node.span, here.context))
    if here.node is not None and trace.get_current_span(here.context) is here.node.span:
        return Position(None, trace.set_span_in_context(trace.INVALID_SPAN, here.context))
    return Position(None, here.context)


def _to_portable(node: Node | None) -> Portable:
    if node is None:
        return None
    ids = node.span.get_span_context()
    return ids.trace_id, ids.span_id, int(ids.trace_flags), node.run


def _from_portable(position: Portable) -> Node | None:
    if position is None:
        return None
    trace_id, span_id, flags, run = position
    ids = trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=trace.TraceFlags(flags))
    return Node(trace.NonRecordingSpan(ids), run, bound=True)


def _patch(pool: type, name: str) -> None:
    original = getattr(pool, name)

    @functools.wraps(original)
    def hand_over(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if not is_wanted():
            return original(self, *args, **kwargs)
        # Bound even outside a run: the worker may have been started inside one.
        if args:
            args = (bind(args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = bind(kwargs["func"])
        return original(self, *args, **kwargs)

    setattr(pool, name, hand_over)


def _patch_joblib(module: ModuleType) -> None:
    """Its workers outlive the run that started them, and a thread of its own hands most jobs over."""
    original = module.Parallel.__call__

    @functools.wraps(original)
    def call(self: Any, iterable: Any) -> Any:
        # The workers of another backend, such as Dask's, may not have mechtrace installed.
        is_local = type(getattr(self, "_backend", None)).__module__ == "joblib._parallel_backends"
        if not (is_local and is_wanted()) or self.n_jobs == 1:
            return original(self, iterable)
        node, plan = _carried(), _plan.current()
        jobs = ((_Bound(function, node, plan), *arguments) for function, *arguments in iterable)
        return original(self, list(jobs) if isinstance(iterable, Sized) else jobs)

    module.Parallel.__call__ = call


def _inheriting(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @functools.wraps(start)
    def start_inside_run(thread: threading.Thread) -> None:
        node, plan = _carried(), _plan.current()
        lease = node.run if node is not None else None
        if (lease is not None or plan is not None) and thread.ident is None and is_wanted():
            run = thread.run

            def run_inside() -> None:
                vars(thread).pop("run", None)
                _context.restore(_position_at(None))  # under gevent it is a greenlet, and has inherited
                if node is not None and lease is not None:
                    node.inherited = True
                    _context.restore(Position(node, _context.save().context))
                _plan.adopt(plan, lease)
                run()

            vars(thread)["run"] = run_inside
        start(thread)

    return start_inside_run


def _watch_greenlets(gevent: ModuleType) -> None:
    """A greenlet begins with an empty context. It is given what an asyncio task would keep of ours."""

    def on_spawn(greenlet: Any) -> None:
        node, plan = _carried(), _plan.current()
        if (node is None and plan is None) or greenlet.gr_context is not None or not is_wanted():
            return
        if node is not None and node.parent is not None:
            node.bound, node.inherited = node.parent.bound, node.parent.inherited
        context = greenlet.gr_context = contextvars.Context()
        context.run(lambda: _context.restore(_position_at(node)))
        context.run(_plan.adopt, plan)

    if not hasattr(gevent.Greenlet, "gr_context"):
        raise AttributeError("gr_context")
    gevent.Greenlet.add_spawn_callback(on_spawn)
