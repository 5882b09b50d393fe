"""Wraps a store's methods, sync or async, so that each call is traced once and tracing cannot break it."""

import asyncio
import contextlib
import functools
import inspect
import pkgutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace

from mechtrace._core import _context, _plan, _recorder
from mechtrace._integrations._shared import suppress_errors
from mechtrace._spans._block import Block
from mechtrace._warnings import warn_once


@dataclass
class Call:
    """One call of a traced method. Its handler may replace `result` after the call."""

    target: Any  # the object whose method it is
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)  # all of them by name, with their defaults
    result: Any = None
    skipped: bool = False  # the method is not called, and `result` is returned as it is
    error: Exception | None = None  # set this if a write failed without raising
    _looked_up: Any = None

    @property
    def _trouble(self) -> str:
        return f"a call of {type(self.target).__name__}.{self.method} could not be traced whole"


Tracer = Callable[[Call], contextlib.AbstractContextManager[None]]
# Asks the store something before the call. It may block, so an async call runs it in a thread.
LookUp = Callable[[Call], Any]

_wrappers: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()
_patches: dict[type, list[Callable[[type], None]]] = {}


class _InsideStore(_context.Node):
    """A node, and no context variable, so that it also follows a store's work into threads and pools."""


class _Upkeep(_context.Node):
    """A framework is revising its memory. What it writes counts, but the agent gets nothing that it reads."""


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


def trace_method(
    cls: type, name: str, tracer: Tracer, look_up: LookUp | None = None, *, upkeep: bool = False
) -> None:
    """Traces only the outermost call: what a store asks of itself, or of another, is not the agent's."""
    inside = _Upkeep if upkeep else _InsideStore
    replace_method(cls, name, lambda method: _traced(method, name, tracer, look_up, inside))


def with_subclasses(base: type[Any], patch: Callable[[type], None]) -> None:
    """Patches a class and its subclasses, those that are defined later too."""
    if base not in _patches:
        earlier = vars(base).get("__init_subclass__")

        def patch_later_one(cls: type, /, **options: Any) -> None:
            (earlier.__get__(None, cls) if earlier else super(base, cls).__init_subclass__)(**options)
            for one in _patches[base]:
                one(cls)

        base.__init_subclass__ = classmethod(patch_later_one)  # type: ignore[assignment]
    _patches.setdefault(base, []).append(patch)
    pending = [base]
    while pending:
        patch(cls := pending.pop())
        pending += type.__subclasses__(cls)


def is_own_work() -> bool:
    """Whether the caller is a store at work, whose reads and model calls are not the agent's."""
    return _is_inside((_InsideStore, _Upkeep))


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


def call_of(method: Any, name: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    call = Call(target, name, args, kwargs)
    with contextlib.suppress(TypeError, ValueError):  # the method itself will refuse these arguments
        bound = _signature(method).bind(target, *args, **kwargs)
        bound.apply_defaults()
        call.arguments = bound.arguments | kwargs
    return call


_signature = functools.lru_cache(maxsize=512)(inspect.signature)


def _traced(
    method: Any, name: str, tracer: Tracer, look_up: LookUp | None, inside: type[_context.Node]
) -> Callable[..., Any]:
    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_traced():
            return method(self, *args, **kwargs)
        call = call_of(method, name, self, args, kwargs)
        if look_up is not None:
            _look(look_up, call)
        with _Guarded(tracer, call, inside):
            if not call.skipped:
                call.result = method(self, *call.args, **call.kwargs)
        return call.result

    async def async_wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_traced():
            return await method(self, *args, **kwargs)
        call = call_of(method, name, self, args, kwargs)
        if look_up is not None:
            await asyncio.to_thread(_look, look_up, call)
        with _Guarded(tracer, call, inside):
            if not call.skipped:
                call.result = await method(self, *call.args, **call.kwargs)
        return call.result

    return async_wrapper if inspect.iscoroutinefunction(method) else wrapper


def _is_traced() -> bool:
    return (_recorder.active is not None or _plan.used) and not _is_inside((_InsideStore,))


def _is_inside(kinds: tuple[type, ...]) -> bool:
    node = _context.current().node
    while node is not None and not isinstance(node, kinds):
        node = node.parent
    return node is not None


def _look(look_up: LookUp, call: Call) -> None:
    with suppress_errors(call._trouble), _inside_store():
        call._looked_up = look_up(call)


class _Guarded:
    """If the tracer cannot begin, the call goes ahead unmarked, so the methods that it calls are traced."""

    def __init__(self, tracer: Tracer, call: Call, inside: type[_context.Node]) -> None:
        self._tracer, self._call, self._inside, self._stack = tracer, call, inside, contextlib.ExitStack()

    def __enter__(self) -> None:
        with suppress_errors(self._call._trouble):
            self._stack.enter_context(self._tracer(self._call))
            self._stack.enter_context(_inside_store(self._inside))

    def __exit__(self, *failure: Any) -> None:
        with suppress_errors(self._call._trouble):
            self._stack.__exit__(*failure)


@contextlib.contextmanager
def _inside_store(kind: type[_context.Node] = _InsideStore) -> Iterator[None]:
    outer, context = _context.current()
    span = trace.get_current_span(context) if outer is None else outer.span
    node = kind(span, outer.run if outer else None, outer, bound=outer is not None and outer.bound)
    _context.enter(node, context, None)
    try:
        yield
    finally:
        _context.leave(node)


def arguments(call: Call, *positional: str) -> Mapping[str, Any]:
    """The call's arguments by name, given the names of those that may come by position."""
    return dict(zip(positional, call.args, strict=False)) | call.kwargs
