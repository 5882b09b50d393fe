"""What integrations share: a run for a call that has none, its scope, and writes that a rerun skips."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TypeVar

import mechtrace as mt
from mechtrace._core import _context, _recorder
from mechtrace._spans._calls import Run
from mechtrace._spans._state import Delete, Write
from mechtrace._warnings import warn_of_bug, warn_once

C = TypeVar("C", Write, Delete)
K = TypeVar("K")
V = TypeVar("V")

_MAX_REMEMBERED = 100_000


@contextlib.contextmanager
def suppress_errors(problem: str) -> Iterator[None]:
    """Trouble in tracing is a warning, and never reaches the agent."""
    try:
        yield
    except Exception as error:
        warn_of_bug(problem, error)


def remember(known: OrderedDict[K, V], key: K, value: V) -> V:
    """Forgets the oldest entry of a full table, since the process may run for months."""
    known[key] = value
    if len(known) > _MAX_REMEMBERED:
        known.popitem(last=False)
    return value


def current_run() -> _context.RunState | None:
    node = _context.current().node
    return None if node is None else node.run


@contextlib.contextmanager
def within_run(name: str, *, scope: object = None, input: object = None) -> Iterator[Run | None]:
    """Keeps the open run; else the application's enclosing trace is the run; else this call is.

    Gives the run only in the last case, so that the caller can set its output. A run that began with no
    scope takes the first that is passed here.
    """
    with joining_run(scope) as joined:
        if joined:
            yield None
            return
        with mt.run(name, scope=scope, input=input) as run:
            if run._state is not None:
                run._state.scope_pending, run._state.owner_given = scope is None, False
            yield run


@contextlib.contextmanager
def joining_run(scope: object = None) -> Iterator[bool]:
    """As `within_run`, but begins no run. Gives false if one is needed."""
    recorder, node = _recorder.active, _context.current().node
    if recorder is None:
        yield True
        return
    with contextlib.ExitStack() as stack:
        joined = node is not None and node.run is not None and (node.run.open or node.bound)
        if not joined and (trace_node := recorder.enclosing_trace()) is not None:
            _context.enter(trace_node, _context.save().context, None)
            stack.callback(_context.leave, trace_node)
            joined = True
        if joined:
            take_scope(scope)
        yield joined


def chosen_scope(choose: Callable[..., object] | None, default: object, *arguments: object) -> object:
    """What the user's `scope=` function says; the framework's own if it gives None or raises."""
    chosen = None
    if choose is not None:
        try:
            chosen = choose(*arguments)
        except Exception as error:
            warn_once("scope= failed, so the framework's own scope was used", error)
    return default if chosen is None else chosen


def skippable(block: C) -> C:
    """Marks a write whose caller checks `mt.writes_allowed()`, so that blame need not ask about it."""
    block._skippable = True
    return block


def take_scope(scope: object) -> None:
    """Names the open run's scope, if an integration began it with none."""
    if scope not in (None, "") and (run := current_run()) is not None and run.scope_pending:
        run.scope, run.scope_pending = _recorder.capture().name(scope), False


def asked_for(user: object) -> None:
    """Notes the user that a call names. That is the run's too, unless the run is said to be another's."""
    if user not in (None, "") and (run := current_run()) is not None:
        name = _recorder.capture().name(user)
        if not run.owner_given or name == run.scope:
            run.users.add(name)
