"""Keeps a run open while a Starlette or FastAPI response that was made in it is streamed.

A background task that was added in a run is a part of that run as well.
"""

import contextlib
import functools
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture._capture import MAX_TEXT
from mechtrace._capture._content import as_text
from mechtrace._capture._values import decoded, mapping
from mechtrace._core import _context, _propagation, _recorder
from mechtrace._core._context import RunState
from mechtrace._core._imports import when_imported

_TEXT_FIELDS = ("content", "text", "token", "delta")

Finish = Callable[[BaseException | None], None]
Inside = Callable[[], contextlib.AbstractContextManager[None]]


@dataclass(eq=False)
class _Stream:
    run: RunState
    said: list[str] = field(default_factory=list)
    size: int = 0
    finish: Finish | None = None  # it is set once the run's own code has returned

    def sent(self, chunk: Any, is_events: bool) -> None:
        if self.size <= MAX_TEXT:
            self.said.append(_text_of(chunk, is_events))
            self.size += len(self.said[-1])

    def end(self, error: BaseException | None = None) -> None:
        if _streams.get(self.run) is self:
            del _streams[self.run]
            if self.said:
                self.run.texts.setdefault(names.OUTPUT, _recorder.capture().text("".join(self.said)))
            if self.finish is not None:
                self.finish(error if isinstance(error, Exception) else None)  # a client may hang up


_streams: dict[RunState, _Stream] = {}


@functools.cache
def install() -> None:
    when_imported("starlette.responses", lambda module: _patch_response(module.StreamingResponse))
    when_imported("sse_starlette.sse", lambda module: _patch_response(module.EventSourceResponse))
    when_imported("starlette.background", _patch_tasks)


def waits(run: RunState, finish: Finish, error: BaseException | None) -> bool:
    """Whether the run has a response yet to send. `finish` is then called after that."""
    if (stream := _streams.get(run)) is None:
        return False
    if error is not None:
        stream.end()
        return False
    stream.finish = finish
    return True


def body_of(output: Any) -> Any:
    """What a run answered, if it returned a response. A stream's text is not in the response."""
    if not any(kind.__module__ == "starlette.responses" for kind in type(output).__mro__):
        return output
    body = getattr(output, "body", None)
    return None if body is None else bytes(body)


def _patch_response(response: type[Any]) -> None:
    original = response.__init__

    @functools.wraps(original)
    def make(self: Any, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        node = _context.current().node
        if node is None or node.run is None or not node.run.open or not _propagation.is_wanted():
            return
        stream = _streams.get(node.run) or _streams.setdefault(node.run, _Stream(node.run))
        is_events = self.media_type == "text/event-stream"
        self.body_iterator = _streamed(self.body_iterator, stream, _propagation.here(), is_events)
        weakref.finalize(self.body_iterator, stream.end)  # the response may never be sent

    response.__init__ = make


async def _streamed(body: Any, stream: _Stream, inside: Inside, is_events: bool) -> AsyncIterator[Any]:
    chunks, done, failure = aiter(body), object(), None
    try:
        while True:
            with inside():
                chunk = await anext(chunks, done)
            if chunk is done:
                return
            stream.sent(chunk, is_events)
            yield chunk
    except BaseException as error:
        failure = error
        raise
    finally:
        try:
            if hasattr(chunks, "aclose"):
                with inside():
                    await chunks.aclose()
        finally:
            stream.end(failure)


def _text_of(chunk: Any, is_events: bool) -> str:
    """Of server-sent events, only the data."""
    if not isinstance(chunk, str | bytes):
        return (
            as_text(chunk.get("data", "") if isinstance(chunk, Mapping) else getattr(chunk, "data", "")) or ""
        )
    text = chunk if isinstance(chunk, str) else chunk.decode(errors="replace")
    return "".join(_data_in(text)) if is_events and "data:" in text else text


def _data_in(events: str) -> Iterator[str]:
    for line in events.splitlines():
        if line.startswith("data:") and (data := line[5:].removeprefix(" ")) != "[DONE]":
            fields = mapping(decoded(data))
            yield next((fields[name] for name in _TEXT_FIELDS if isinstance(fields.get(name), str)), data)


def _patch_tasks(module: ModuleType) -> None:
    make, call = module.BackgroundTask.__init__, module.BackgroundTask.__call__

    @functools.wraps(make)
    def make_in_run(self: Any, /, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs)
        if _context.current().node is not None and _propagation.is_wanted():
            self._mechtrace_inside = _propagation.here()

    @functools.wraps(call)
    async def call_in_run(self: Any) -> None:
        with getattr(self, "_mechtrace_inside", contextlib.nullcontext)():
            await call(self)

    module.BackgroundTask.__init__, module.BackgroundTask.__call__ = make_in_run, call_in_run
