"""Wraps a function, coroutine or generator of either kind so that each call is one span."""

import asyncio
import contextlib
import functools
import inspect
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Any, Protocol, TypeVar, cast

from mechtrace._capture._capture import UNSET
from mechtrace._core import _context, _plan, _recorder

F = TypeVar("F", bound=Callable[..., Any])

# A stream may be endless. Past this many values, what it yielded is unknown rather than cut short.
MAX_STREAMED = 100_000


class TracedCall(Protocol):
    def _stand_in(self) -> Any: ...
    def _filters(self) -> bool: ...
    def _filtered(self, values: list[Any]) -> list[Any]: ...
    def _returned(self, value: Any) -> Any: ...
    def _streamed(self, values: list[Any], whole: bool) -> None: ...
    def _end(self, error: BaseException | None) -> None: ...


Begin = Callable[[tuple[Any, ...], dict[str, Any]], TracedCall]


def traced(function: F, begin: Begin) -> F:
    wrap: Callable[[Any, Begin], Callable[..., Any]]
    if inspect.isasyncgenfunction(function):
        wrap = _async_generator
    elif inspect.isgeneratorfunction(function):
        wrap = _generator
    elif inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        wrap = _coroutine
    else:
        wrap = _function
    wrapper = functools.wraps(function)(wrap(function, begin))
    for name in ("cache_clear", "cache_info", "cache_parameters"):  # functools.cache has them on its type
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    return cast(F, wrapper)


def _function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _recorder.active is None and not _plan.used:
            return function(*args, **kwargs)
        outside = _context.save()
        call = begin(args, kwargs)
        try:
            if (result := call._stand_in()) is UNSET:
                result = function(*args, **kwargs)
            elif inspect.iscoroutinefunction(inspect.unwrap(function)):
                result = asyncio.sleep(0, result)
            if inspect.iscoroutine(result):  # an async function behind a plain decorator
                inside = _context.save()
                _context.restore(outside)
                return _awaited(call, result, inside)
            result = call._returned(result)
        except BaseException as error:
            call._end(error)
            raise
        call._end(None)
        return result

    return wrapper


async def _awaited(call: TracedCall, coroutine: Awaitable[Any], inside: _context.Position) -> Any:
    outside, failure = _context.save(), None
    _context.restore(inside)
    try:
        return call._returned(await coroutine)
    except BaseException as error:
        failure = error
        raise
    finally:
        call._end(failure)
        _context.restore(outside)


def _coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _recorder.active is None and not _plan.used:
            return await function(*args, **kwargs)
        call = begin(args, kwargs)
        try:
            result = call._stand_in()
            result = call._returned(await function(*args, **kwargs) if result is UNSET else result)
        except BaseException as error:
            call._end(error)
            raise
        call._end(None)
        return result

    return wrapper


class _Stream:
    """A generator's span. It is current only while the generator runs, not while its consumer does."""

    def __init__(self, begin: Begin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        outside = _context.save()
        self._call = begin(args, kwargs) if _recorder.active is not None or _plan.used else None
        self._inside = _context.save()
        self._values: list[Any] = []
        self.skipped = self._call is not None and self._call._stand_in() is None
        self.filters = self._call is not None and self._call._filters()
        _context.restore(outside)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        if self._call is None:
            yield
            return
        outside = _context.save()
        _context.restore(self._inside)
        try:
            yield
        finally:
            self._inside = _context.save()
            _context.restore(outside)

    def filtered(self, values: list[Any]) -> list[Any]:
        return values if self._call is None else self._call._filtered(values)

    def yielded(self, value: Any) -> None:
        if self._call is not None and len(self._values) <= MAX_STREAMED:
            self._values.append(value)

    def end(self, error: BaseException | None) -> None:
        if self._call is not None:
            with self.running():
                if len(self._values) <= MAX_STREAMED and not self.filters:
                    self._call._streamed(self._values, error is None)
                self._call._end(error)


def _intervened(inner: Generator[Any, Any, Any], stream: _Stream) -> Generator[Any, Any, None]:
    with contextlib.closing(inner):
        values = [] if stream.skipped else list(itertools.islice(inner, MAX_STREAMED))
    yield from stream.filtered(values)


async def _intervened_async(inner: AsyncGenerator[Any, Any], stream: _Stream) -> AsyncGenerator[Any, Any]:
    values: list[Any] = []
    async with contextlib.aclosing(inner):
        while not stream.skipped and len(values) < MAX_STREAMED:
            if (value := await anext(inner, UNSET)) is UNSET:
                break
            values.append(value)
    for value in stream.filtered(values):
        yield value


def _generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        stream = _Stream(begin, args, kwargs)
        if stream.skipped or stream.filters:
            inner = _intervened(inner, stream)
        resume, sent = inner.send, None
        while True:
            try:
                with stream.running():
                    value = resume(sent)
            except StopIteration as stop:
                stream.end(sent if isinstance(sent, GeneratorExit) else None)
                return stop.value
            except BaseException as error:
                stream.end(error)
                raise
            stream.yielded(value)
            try:
                resume, sent = inner.send, (yield value)
            except BaseException as error:
                resume, sent = inner.throw, error

    return wrapper


def _async_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        stream = _Stream(begin, args, kwargs)
        if stream.skipped or stream.filters:
            inner = _intervened_async(inner, stream)
        resume, sent = inner.asend, None
        while True:
            try:
                with stream.running():
                    value = await resume(sent)
            except StopAsyncIteration:
                stream.end(sent if isinstance(sent, GeneratorExit) else None)
                return
            except BaseException as error:
                stream.end(error)
                raise
            stream.yielded(value)
            try:
                resume, sent = inner.asend, (yield value)
            except (GeneratorExit, asyncio.CancelledError):  # the consumer has gone, which is no failure
                # Not athrow: at loop shutdown asyncio closes `inner` too, and only aclose allows for that.
                try:
                    with stream.running():
                        if not inner.ag_running:
                            await inner.aclose()
                finally:
                    stream.end(GeneratorExit())
                raise
            except BaseException as error:
                resume, sent = inner.athrow, error

    return wrapper
