"""Wraps a function, coroutine or generator of either kind so that each call is one span."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Any, Protocol, TypeVar, cast

from mechtrace import _context, _recorder

F = TypeVar("F", bound=Callable[..., Any])

# A stream may be endless. Past this many values, what it yielded is unknown rather than cut short.
MAX_STREAMED = 100_000


class Call(Protocol):
    def _returned(self, value: Any) -> Any: ...
    def _streamed(self, values: list[Any], whole: bool) -> None: ...
    def _end(self, error: BaseException | None) -> None: ...


Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call]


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
        if _recorder.active is None:
            return function(*args, **kwargs)
        outside = _context.save()
        call = begin(args, kwargs)
        try:
            result = function(*args, **kwargs)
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


async def _awaited(call: Call, coroutine: Awaitable[Any], inside: _context.Position) -> Any:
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
        if _recorder.active is None:
            return await function(*args, **kwargs)
        call = begin(args, kwargs)
        try:
            result = call._returned(await function(*args, **kwargs))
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
        self._call = begin(args, kwargs) if _recorder.active is not None else None
        self._inside = _context.save()
        self._values: list[Any] = []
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

    def yielded(self, value: Any) -> None:
        if self._call is not None and len(self._values) <= MAX_STREAMED:
            self._values.append(value)

    def end(self, error: BaseException | None) -> None:
        if self._call is not None:
            with self.running():
                if len(self._values) <= MAX_STREAMED:
                    self._call._streamed(self._values, error is None)
                self._call._end(error)


def _generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        stream = _Stream(begin, args, kwargs)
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
