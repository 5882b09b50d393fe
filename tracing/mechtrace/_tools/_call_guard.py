"""Checks a call against the offered tools, and gives the user's model a bounded chance to fix it."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from mechtrace import _conventions as names
from mechtrace._capture._capture import Capture
from mechtrace._spans._block import Attributes
from mechtrace._spans._calls import Step, ToolCall
from mechtrace._tools._tool_definitions import problems
from mechtrace._tools._tool_forms import Definition

Repair = Callable[[str], Any]
Wait = Callable[[Any], Awaitable[Any]]
NOT_AN_OBJECT = "the arguments are not a JSON object"


class InvalidCall(ValueError):
    """The call was not run. The message is fit to show to the model."""


class RequestedCall(NamedTuple):
    name: str
    arguments: Any

    @classmethod
    def of(cls, name: object, arguments: object) -> "RequestedCall":
        if isinstance(arguments, str):
            with contextlib.suppress(ValueError, RecursionError):
                arguments = json.loads(arguments.strip() or "{}")
        if isinstance(arguments, Mapping):
            arguments = dict(arguments)
        return cls("" if name is None else str(name), {} if arguments is None else arguments)


class ModelsCall(ToolCall):
    """A block that runs no tool of itself, so a rerun may always enter it."""

    def _guard(self) -> None:
        pass


class _FailedAttempt(ModelsCall):
    outcome = "unrepaired"

    def _closing(self, capture: Capture) -> Attributes:
        return super()._closing(capture) | {names.GUARD: self.outcome}


def fault_of(call: RequestedCall, tools: list[Definition]) -> str | None:
    """None for a valid call, and for one whose schema cannot be used."""
    if (tool := _named(call, tools)) is None:
        return f"There is no tool {call.name!r}."
    if not isinstance(call.arguments, dict):
        found: list[str] | None = [NOT_AN_OBJECT]
    else:
        found = None if tool.schema is None else problems(tool.schema, call.arguments)
    return f"The call to {call.name} is not valid: {'; '.join(found)}." if found else None


async def guarded(call: RequestedCall, tools: list[Definition], repair: Repair, wait: Wait) -> RequestedCall:
    """A valid call, or InvalidCall. An invalid one is a failed tool span, with the guard's steps inside."""
    if (fault := _validated(call, tools)) is None:
        return call
    attempt, refusal = (
        _FailedAttempt("tool", name=call.name, arguments=call.arguments, schema=None),
        InvalidCall(fault),
    )
    try:
        with attempt:
            if (fixed := await _fixed(call, fault, tools, repair, wait)) is not None:
                attempt.outcome = "rescued"
            raise refusal
    except InvalidCall as error:
        if error is not refusal or fixed is None:
            raise
    return fixed


async def _fixed(
    call: RequestedCall, fault: str, tools: list[Definition], repair: Repair, wait: Wait
) -> RequestedCall | None:
    if _named(call, tools) is None:
        listed = ", ".join(tool.name for tool in tools if tool.name)
        again = await _asked(
            "retry", f"{fault} The tools are: {listed}. RequestedCall one of them.", repair, wait
        )
        if again is None or (left := _validated(again, tools)) is None:
            return again
        call, fault = again, left
    if (tool := _named(call, tools)) is None:
        return None
    schema = (
        f" Its schema is {json.dumps(tool.schema, ensure_ascii=False, default=str)}." if tool.schema else ""
    )
    again = await _asked("repair", f"{fault}{schema} Make the call again, corrected.", repair, wait)
    return again if again is not None and _validated(again, tools) is None else None


async def _asked(stage: str, report: str, repair: Repair, wait: Wait) -> RequestedCall | None:
    with Step("step", name=f"guard {stage}", input=report) as step:
        answer = await wait(repair(report))
        if answer is None:
            return None
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise TypeError(f"repair must return (name, arguments) or None, not a {type(answer).__name__}")
        call = RequestedCall.of(*answer)
        step.output = call._asdict()
        return call


def _validated(call: RequestedCall, tools: list[Definition]) -> str | None:
    with Step("step", name="guard validate", input=call._asdict()) as step:
        fault = fault_of(call, tools)
        step.output = fault or "valid"
        return fault


def _named(call: RequestedCall, tools: list[Definition]) -> Definition | None:
    return next((tool for tool in tools if tool.name and tool.name == call.name), None)
