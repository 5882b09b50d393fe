"""`mt.Toolbox`: the tools that a model is offered, and the calls that it makes to them."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any

from mechtrace._api import _call_api
from mechtrace._capture._capture import UNSET
from mechtrace._reruns import _tool_gate
from mechtrace._spans._calls import ToolCall
from mechtrace._tools import _tool_arm
from mechtrace._tools._call_guard import ModelsCall, Repair, RequestedCall, guarded

_NEIGHBOURS_RESULT = "That was only a trial. Nothing was done."

made = False  # whether this process has a toolbox


class Toolbox:
    """Traces the tools offered and each call, and lets an experiment change what is offered.

    Args:
        definitions: A list of OpenAI, Anthropic, MCP or plain tools, or {name: definition}.
        functions: {name: function}, each called with the arguments as keywords; or one
            `function(name, arguments)` for all.
    """

    def __init__(
        self,
        definitions: Iterable[Any],
        functions: Mapping[str, Callable[..., Any]] | Callable[[str, dict[str, Any]], Any],
    ) -> None:
        global made
        if isinstance(definitions, str | bytes) or not isinstance(definitions, Iterable):
            raise TypeError(f"definitions must be a list of tools, not a {type(definitions).__name__}")
        if not (isinstance(functions, Mapping) or callable(functions)):
            raise TypeError("functions must be a dict of name: function, or one function(name, arguments)")
        self._definitions = list(definitions) if isinstance(definitions, Iterator) else definitions
        self._functions, made = functions, True

    def offer(self) -> Any:
        """The definitions to give to the model, in the form that they came in. Call it in each run."""
        definitions = _tool_arm.offered(self._definitions, by_toolbox=True)
        _call_api.tools_offered(definitions)
        return definitions

    def call(self, name: str | None, arguments: object = None, *, repair: Repair | None = None) -> Any:
        """Runs the model's call, and gives its result. `arguments` is a dict, or JSON text.

        `repair(report) -> (name, arguments) | None` turns the guard on. It shows the report to your model,
        and returns the model's new call. A call that stays invalid is not run, and raises ValueError.
        """
        call = RequestedCall.of(name, arguments)
        with _tool_arm.Attempt(self._definitions, call, guarded=repair is not None) as attempt:
            if repair is not None:
                call = _at_once(guarded(call, attempt.tools, repair, _without_waiting))
            with _span(call) as span:
                return span._returned(_not_awaitable(self._result(attempt.real(call))))

    async def acall(self, name: str | None, arguments: object = None, *, repair: Repair | None = None) -> Any:
        """As `call`, where the function or `repair` may be async."""
        call = RequestedCall.of(name, arguments)
        with _tool_arm.Attempt(self._definitions, call, guarded=repair is not None) as attempt:
            if repair is not None:
                call = await guarded(call, attempt.tools, repair, _waited)
            with _span(call) as span:
                return span._returned(await _waited(self._result(attempt.real(call))))

    def _result(self, call: RequestedCall | None) -> Any:
        if call is None:
            return _NEIGHBOURS_RESULT
        function = self._functions.get(call.name) if isinstance(self._functions, Mapping) else self._functions
        if (replayed := _tool_gate.result(call.name, call.arguments, function)) is not UNSET:
            return replayed
        if isinstance(self._functions, Mapping):
            return self._functions[call.name](**call.arguments)
        return self._functions(call.name, call.arguments)


def _span(call: RequestedCall) -> ToolCall:
    """It shows the call as the model made it, to match the tools that the run was offered."""
    return ModelsCall("tool", name=call.name, arguments=call.arguments, schema=None)


async def _waited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def _without_waiting(result: Any) -> Any:
    return _not_awaitable(result)


def _not_awaitable(result: Any) -> Any:
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(f"{result.__qualname__} is async: use `await toolbox.acall(...)`")
    return result


def _at_once(steps: Coroutine[Any, Any, RequestedCall]) -> RequestedCall:
    """Runs a coroutine that never waits."""
    try:
        steps.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("the guard waited")
