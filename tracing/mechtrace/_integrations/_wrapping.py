"""Wraps a store's methods, sync or async, so that each call is traced once and tracing cannot break it."""

import asyncio
import contextlib
import functools
import inspect
import pkgutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace

from mechtrace._core import _context, _plan, _recorder
from mechtrace._integrations._shared import suppress_errors
from mechtrace._spans._block import Block
from mechtrace._warnings import warn_once


@dataclass
class WrappedCall:
    """A tracer may change the arguments or set `skipped` before it yields, and the result after."""

    target: Any
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    looked_up: Any = None
    result: Any = None
    skipped: bool = False

    @property
    def trouble(self) -> str:
        return f"a call of {type(self.target).__name__}.{self.method} could not be traced whole"


Tracer = Callable[[WrappedCall], contextlib.AbstractContextManager[None]]
# Asks the store something before the call. It may block, so an async call runs it in a thread.
LookUp = Callable[[WrappedCall], Any]

_wrappers: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()


class _InsideStore(_context.Node):
    """A node, and no context variable, so that it also follows a store's work into threads and pools."""


def replace_method(owner: object, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> None:
    """Of a class or a module. Does nothing to one that is wrapped already, here or in a base class."""
    method = inspect.getattr_static(owner, name, None)
    if not inspect.isfunction(method):
        warn_once(
            f"{getattr(owner, '__name__', owner)}.{name} cannot be traced: it is missing, or no function"
        )
    elif not getattr(method, "__isabstractmethod__", False) and method not in _wrappers:
        _wrappers.add(wrapper := functools.wraps(method)(wrap(method)))
        setattr(owner, name, wrapper)


def replace_private(hooks: Sequence[tuple[str, str, Callable[..., Any]]], problem: str) -> bool:
    """Patches all of a library's hooks or none. Each is its owner's dotted path, a name, and as `through`."""
    found = []
    for path, name, traced in hooks:
        try:
            owner = pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            owner = None
        if not inspect.isfunction(inspect.getattr_static(owner, name, None)):
            warn_once(f"{problem}: it has no {name}")
            return False
        found.append((owner, name, through(traced)))
    for hook in found:
        replace_method(*hook)
    return True


def through(traced: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """For `replace_method`: each call goes to `traced`, with the original before its arguments."""

    def wrap(original: Any) -> Callable[..., Any]:
        def function(*args: Any, **kwargs: Any) -> Any:
            return traced(original, *args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await traced(original, *args, **kwargs)

        return coroutine if inspect.iscoroutinefunction(original) else function

    return wrap


def trace_method(cls: type, name: str, tracer: Tracer, look_up: LookUp | None = None) -> None:
    """Traces only the outermost call: what a store asks of itself, or of another, is not the agent's."""
    replace_method(cls, name, lambda method: _traced(method, name, tracer, look_up))


@contextlib.contextmanager
def side_by_side(blocks: Sequence[Block]) -> Iterator[None]:
    """Opens a span for each operation of one call. They end in order, so the last write of a key wins."""
    outside, failure = _context.save(), None
    for block in blocks:
        _context.restore(outside)
        block._begin(None)
    try:
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        for block in blocks:
            block._end(failure)


def began_with(block: Block, other: Block, later_ns: int = 0) -> None:
    """For an operation that is known only from a call's result: it may have begun when the call did."""
    if block._open is not None and other._open is not None:
        block._open[1].start = other._open[1].start + later_ns


def _traced(method: Any, name: str, tracer: Tracer, look_up: LookUp | None) -> Callable[..., Any]:
    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_traced():
            return method(self, *args, **kwargs)
        call = WrappedCall(self, name, args, kwargs)
        if look_up is not None:
            _look(look_up, call)
        with _Guarded(tracer, call):
            if not call.skipped:
                call.result = method(self, *call.args, **call.kwargs)
        return call.result

    async def async_wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_traced():
            return await method(self, *args, **kwargs)
        call = WrappedCall(self, name, args, kwargs)
        if look_up is not None:
            await asyncio.to_thread(_look, look_up, call)
        with _Guarded(tracer, call):
            if not call.skipped:
                call.result = await method(self, *call.args, **call.kwargs)
        return call.result

    return async_wrapper if inspect.iscoroutinefunction(method) else wrapper


def _is_traced() -> bool:
    if _recorder.active is None and not _plan.used:
        return False
    node = _context.current().node
    while node is not None and not isinstance(node, _InsideStore):
        node = node.parent
    return node is None


def _look(look_up: LookUp, call: WrappedCall) -> None:
    with suppress_errors(call.trouble), _inside_store():
        call.looked_up = look_up(call)


class _Guarded:
    """If the tracer cannot begin, the call goes ahead unmarked, so the methods that it calls are traced."""

    def __init__(self, tracer: Tracer, call: WrappedCall) -> None:
        self._tracer, self._call, self._stack = tracer, call, contextlib.ExitStack()

    def __enter__(self) -> None:
        with suppress_errors(self._call.trouble):
            self._stack.enter_context(self._tracer(self._call))
            self._stack.enter_context(_inside_store())

    def __exit__(self, *failure: Any) -> None:
        with suppress_errors(self._call.trouble):
            self._stack.__exit__(*failure)


@contextlib.contextmanager
def _inside_store() -> Iterator[None]:
    outer, context = _context.current()
    span = trace.get_current_span(context) if outer is None else outer.span
    node = _InsideStore(span, outer.run if outer else None, outer, bound=outer is not None and outer.bound)
    _context.enter(node, context, None)
    try:
        yield
    finally:
        _context.leave(node)


def arguments(call: WrappedCall, *positional: str) -> Mapping[str, Any]:
    """The call's arguments by name, given the names of those that may come by position."""
    return dict(zip(positional, call.args, strict=False)) | call.kwargs
