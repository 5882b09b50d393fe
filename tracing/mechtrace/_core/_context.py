"""Knows which span and run the calling code is inside.

A context variable follows calls and asyncio tasks. It does not follow generators: one that yields
inside a `with` block leaves that block set for its consumer, and may be resumed in another context.
Such blocks are therefore tied to the generator's frame, and count only while that frame runs.
"""

import asyncio
import inspect
import sys
import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from opentelemetry import context as otel
from opentelemetry.trace import Span, get_current_span

from mechtrace._core._call_log import CallLog
from mechtrace._core._rerun import Rerun

# These drive a generator so that the code at its `yield` runs inside its blocks.
_WRAPPING_DRIVERS = ("contextlib", "_pytest", "pytest_asyncio", "pluggy")
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@dataclass(slots=True, eq=False)
class RunState:
    id: str
    scope: str
    reads: int = 0
    writes: int = 0
    open: bool = True
    began: int = field(default_factory=time.monotonic_ns)
    held_out: bool | None = None  # None unless it is in the draw for a holdout
    rerun: Rerun | None = None
    scope_pending: bool = False  # an integration began it, and will name the scope when it learns it
    # Integrations fill in the rest.
    users: set[str] = field(default_factory=set)  # whom the framework says that it serves
    owner_given: bool = False  # the application said whose run it is, by a scope or by a user
    has_namespaces: bool = False
    in_turn: bool = False
    conversation: str | None = None
    texts: dict[str, str] = field(default_factory=dict)  # its input and output, if nothing else gives them
    calls: CallLog = field(default_factory=CallLog)


@dataclass(slots=True, eq=False)
class Node:
    """An open span."""

    span: Span
    run: RunState | None
    parent: "Node | None" = None
    # A plain thread may go on to serve other runs, so what it inherits lasts only while the run is open.
    inherited: bool = False
    # Handed over as one job, so it is its run's however late it runs.
    bound: bool = False
    inside: "Position | None" = None
    outside: "Position | None" = None
    generator: FrameType | None = None
    owner: object = None


class Position(NamedTuple):
    node: Node | None
    context: otel.Context


_node: ContextVar[Node | None] = ContextVar("mechtrace_node", default=None)
_held: dict[FrameType, list[Node]] = {}
_latest_runs: list[RunState] = []  # the last to begin, and the last before it of another scope


def begin_run(run_id: str, scope: str) -> RunState:
    run = RunState(run_id, scope)
    _latest_runs[:] = [run, *[other for other in _latest_runs if other.scope != scope][:1]]
    return run


def may_serve_another_scope(node: Node) -> bool:
    """A task that outlives its run may be a worker that now does another user's job."""
    run = node.run
    if run is None or run.open or node.bound:
        return False
    return any(other.scope != run.scope and other.began > run.began for other in _latest_runs)


def save() -> Position:
    return Position(_node.get(), otel.get_current())


def restore(position: Position) -> None:
    # Setting, not resetting by token: a block may end in another context than it began in.
    _node.set(position.node)
    otel.attach(position.context)


def current() -> Position:
    position = save()
    if _held or (position.node is not None and position.node.owner is not None):
        position = _past_generators(position)
    node = position.node
    if node is not None and node.inherited and node.run is not None and not node.run.open:
        return Position(None, position.context)
    return position


def enter(node: Node, context: otel.Context, caller: FrameType | None) -> None:
    node.outside = save()
    restore(Position(node, context))
    if caller is not None and caller.f_code.co_flags & _GENERATOR and not _wraps_its_consumer(caller):
        node.generator, node.owner, node.inside = caller, _task_or_thread(), Position(node, context)
        _held.setdefault(caller, []).append(node)


def leave(node: Node) -> None:
    frame, node.generator = node.generator, None
    if frame is not None:
        _held[frame].remove(node)
        if not _held[frame]:
            del _held[frame]
    if node.outside is not None and (frame is None or _node.get() is node):
        position = node.outside
        while (ended := position.node) and ended.owner is not None and ended.generator is None:
            position = _outside_of(ended, position)  # a generator's block that ended meanwhile
        restore(position)


def _outside_of(node: Node, position: Position) -> Position:
    """Steps out of `node`, but not out of a span that the application has opened since."""
    assert node.outside is not None
    if get_current_span(position.context) is node.span:
        return node.outside
    return Position(node.outside.node, position.context)


def _past_generators(position: Position) -> Position:
    running = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame in _held:
            running.append(frame)
        frame = frame.f_back
    me = _task_or_thread()
    while (node := position.node) and node.owner is me and node.generator not in running:
        position = _outside_of(node, position)
    if not running:
        return position
    innermost = _held[running[0]][-1]
    while node is not None and node is not innermost:
        node = node.parent
    return position if node is innermost else innermost.inside or position


def _wraps_its_consumer(generator: FrameType) -> bool:
    driver = generator.f_back
    return driver is not None and driver.f_globals.get("__name__", "").startswith(_WRAPPING_DRIVERS)


def _task_or_thread() -> object:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()
