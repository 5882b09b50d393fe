"""Makes a framework's top-level call a run, whether it returns, is awaited or streams."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture._capture import UNSET
from mechtrace._core import _context, _plan, _recorder
from mechtrace._core._context import RunState
from mechtrace._integrations._shared import current_run, suppress_errors, within_run
from mechtrace._spans._decorate import traced

TROUBLE = "a framework's run could not be traced whole"


@dataclass(frozen=True)
class Turn:
    """What a call of an agent says about the run that it is."""

    name: str
    input: object = None
    user: object = None
    conversation: object = None
    # From all that the call returned or yielded to its answer, or to an exception if it failed.
    reply: Callable[[list[Any]], object] | None = None


class TracedTurn:
    """A `_decorate.TracedCall` that begins a run if none is open, and otherwise adds to that one."""

    def __init__(self, describe: Callable[[], Turn | None], *, scope_is_user: bool = True) -> None:
        self._stack = contextlib.ExitStack()
        self._turn: Turn | None = None
        self._run: RunState | None = None  # unless it is another turn's, as that of a sub-agent is
        self._failure: BaseException | None = None
        with suppress_errors(TROUBLE):
            if (turn := describe()) is not None:
                self._stack.enter_context(within_run(turn.name))
                if (run := current_run()) is not None:
                    self._join(turn, run, scope_is_user)

    def _join(self, turn: Turn, run: RunState, scope_is_user: bool) -> None:
        capture = _recorder.capture()
        if turn.user not in (None, ""):
            run.users.add(user := capture.name(turn.user))
            run.owner_given = True
            if run.scope_pending and run.scope == names.DEFAULT_SCOPE:
                run.scope, run.scope_pending = user, not scope_is_user
        if run.in_turn:
            return
        self._turn, self._run, run.in_turn = turn, run, True
        if turn.conversation is not None:
            run.conversation = capture.name(turn.conversation)
        if turn.input is not None:  # with all that it was asked, no answer is taken for a use of memory
            run.texts[names.INPUT] = "\n".join(
                filter(None, [run.texts.get(names.INPUT), capture.text(turn.input)])
            )

    def _stand_in(self) -> Any:
        return UNSET

    def _filters(self) -> bool:
        return False

    def _filtered(self, values: list[Any]) -> list[Any]:
        return values

    def _returned(self, value: Any) -> Any:
        self._streamed([value], True)
        return value

    def _streamed(self, values: list[Any], whole: bool) -> None:
        if self._run is not None and self._turn is not None and self._turn.reply is not None and values:
            with suppress_errors(TROUBLE):
                if isinstance(reply := self._turn.reply(values), BaseException):
                    self._failure = reply
                elif reply is not None:
                    self._run.texts[names.OUTPUT] = _recorder.capture().text(reply)

    def _end(self, error: BaseException | None) -> None:
        if self._run is not None:
            self._run.in_turn = False
        with suppress_errors(TROUBLE):
            if (error := error or self._failure) is None:
                self._stack.close()
            else:
                self._stack.__exit__(type(error), error, error.__traceback__)


def as_turn(method: Any, begin: Callable[[tuple[Any, ...], dict[str, Any]], TracedTurn]) -> Any:
    """A plain method may return a coroutine or a stream, as Agno's do. The turn lasts as long as that."""
    kinds = (inspect.isasyncgenfunction, inspect.isgeneratorfunction, inspect.iscoroutinefunction)
    if any(is_kind(method) for is_kind in kinds):
        return traced(method, begin)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _recorder.active is None and not _plan.used:
            return method(*args, **kwargs)
        outside, turn = _context.save(), begin(args, kwargs)
        try:
            result = method(*args, **kwargs)
        except BaseException as error:
            turn._end(error)
            raise
        if (follow := next((one for is_kind, one in _LAZY if is_kind(result)), None)) is None:
            turn._returned(result)
            turn._end(None)
            return result
        inside = _context.save()
        _context.restore(outside)

        def resume(*_: Any) -> TracedTurn:
            _context.restore(inside)
            return turn

        return traced(follow, resume)(result)

    return wrapper


async def _awaited(result: Any) -> Any:
    return await result


def _iterated(result: Any) -> Iterator[Any]:
    yield from result


async def _iterated_async(result: Any) -> AsyncIterator[Any]:
    async with contextlib.aclosing(result):
        async for value in result:
            yield value


_LAZY: tuple[tuple[Callable[[Any], bool], Callable[[Any], Any]], ...] = (
    (inspect.iscoroutine, _awaited),
    (inspect.isgenerator, _iterated),
    (inspect.isasyncgen, _iterated_async),
)
