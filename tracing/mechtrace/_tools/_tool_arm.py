"""Applies an experiment's arm to the tools offered, maps calls back, and logs both for the runner.

All that an episode has done is in its log file, so a call may come from any thread or process.
"""

import contextlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from mechtrace._capture._content import as_text, content_hash
from mechtrace._core import _plan
from mechtrace._core._rerun import ToolArm
from mechtrace._reruns import _journal
from mechtrace._tools import _tool_changes, _tool_forms
from mechtrace._tools._call_guard import NOT_AN_OBJECT, InvalidCall, RequestedCall, fault_of
from mechtrace._tools._tool_changes import MAPPED_BACK, Changed
from mechtrace._tools._tool_forms import Definition

Event = dict[str, Any]


def offered(definitions: Any, *, by_toolbox: bool) -> Any:
    """What the model is to see. Without a toolbox, only changes that need no mapping back are made."""
    if (arm := in_force()) is None:
        return definitions
    if not by_toolbox and any(event.get("toolbox") for event in events(arm)):
        return definitions  # they may be a toolbox's, and changed already
    tools = _tool_forms.read(definitions)
    view = _view(tools, arm, [name for name in arm["changes"] if by_toolbox or name not in MAPPED_BACK])
    try:
        definitions = _tool_forms.written(definitions, view.tools) if view.applied else definitions
    except AttributeError:
        view = Changed()
    missing = set(arm["only"] or ()) - {tool.name for tool in tools}
    _log(arm, offer=_key(tools), toolbox=by_toolbox, applied=sorted(view.applied), missing=sorted(missing))
    return definitions


def events(arm: ToolArm) -> list[Event]:
    log = Path(arm["log"])
    return _journal.read(log) if log.exists() else []


class Attempt:
    """One call by the model. It is mapped back only if this episode was offered the changed tools."""

    def __init__(self, definitions: Any, asked: RequestedCall, *, guarded: bool) -> None:
        self._arm, self._asked = in_force(), asked
        self._real = _tool_forms.read(definitions) if guarded or self._arm else []
        self._view = Changed(self._real)
        self._event: Event = {}
        if self._arm is None:
            return
        key = _key(self._real)
        offers = [one for one in events(self._arm) if one.get("offer") == key and one["toolbox"]]
        if any(offer["applied"] for offer in offers):
            self._view = _view(self._real, self._arm, self._arm["changes"])
        invalid = fault_of(asked, self.tools) is not None
        self._event = {
            "offered": bool(offers),
            "invalid": invalid,
            "wrong_before": invalid and fault_of(self._without_drift(), self._real) is not None,
            "guard": "unrepaired" if guarded and invalid else None,
        }

    @property
    def tools(self) -> list[Definition]:
        return self._view.tools

    def real(self, call: RequestedCall) -> RequestedCall | None:
        """The call to run; None for a neighbour's."""
        if self._event.get("guard"):
            self._event["guard"] = "rescued"
        if not isinstance(call.arguments, dict):
            raise InvalidCall(f"The call to {call.name} is not valid: {NOT_AN_OBJECT}.")
        if self._arm is None:
            return call
        if call.name in {tool.name for tool in self._real} - {tool.name for tool in self.tools}:
            raise InvalidCall(f"There is no tool {call.name!r}.")
        back = self._view.renamed.get(call.name, {})
        if gone := [name for name in call.arguments if name in back.values()]:
            raise InvalidCall(f"{call.name} has no parameter {gone[0]!r}.")
        if call.name in self._view.neighbours:
            self._event["neighbour"] = True
            return None
        call = RequestedCall(
            call.name, {back.get(name, name): value for name, value in call.arguments.items()}
        )
        self._event["ran"] = [call.name, as_text(call.arguments)]  # before the tool can change them
        return call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        if self._arm is None:
            return
        if error is not None:
            self._event.pop("ran", None)
            if isinstance(error, InvalidCall) or (self._event["invalid"] and not self._event["guard"]):
                self._event["refusal"] = str(error).strip().rpartition("\n")[2]
        _log(self._arm, call=self._asked.name, toolbox=True, **self._event)

    def _without_drift(self) -> RequestedCall:
        """The call, with each name that the arm made up put back."""
        name, arguments = self._asked
        back = self._view.outdated.get(name, {}) | self._view.renamed.get(name, {})
        if isinstance(arguments, dict):
            arguments = {back.get(key, key): value for key, value in arguments.items()}
        return RequestedCall(self._view.neighbours.get(name, name), arguments)


def in_force() -> ToolArm | None:
    rerun = _plan.rerun()
    return None if rerun is None else rerun.tools


def _view(tools: list[Definition], arm: ToolArm, changes: Collection[str]) -> Changed:
    if (only := arm["only"]) is None:
        return _tool_changes.changed(tools, changes, arm["seed"], arm["near"])
    kept = [tool for tool in tools if tool.name in only or not tool.name]
    return Changed(kept, {"narrowed"} if len(kept) < len(tools) else set())


def _key(tools: list[Definition]) -> str:
    return content_hash(repr([tool.name for tool in tools]))


def _log(arm: ToolArm, **event: Any) -> None:
    # The folder is gone once the episode has ended, and a late thread may still get here.
    with contextlib.suppress(OSError), Path(arm["log"]).open("ab", buffering=0) as file:
        file.write(json.dumps(event).encode() + b"\n")
