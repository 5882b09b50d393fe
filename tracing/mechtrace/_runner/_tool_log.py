"""What an episode's log says of its tools: the calls that really ran, and counts for the report."""

import json
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

from mechtrace._core._rerun import ToolArm
from mechtrace._runner._callables import _plain
from mechtrace._tools import _tool_arm

Calls = tuple[tuple[str, dict[str, Any]], ...]


class ToolLog:
    def __init__(self, arm: ToolArm | None) -> None:
        self._events = [] if arm is None else _tool_arm.events(arm)
        self._calls = [event for event in self._events if "call" in event]
        self.has_toolbox = any(event["toolbox"] for event in self._events)

    def ran(self) -> Calls:
        """Mapped back to the real tools, in the order in which they returned."""
        done = [call["ran"] for call in self._calls if "ran" in call]
        return tuple((name, json.loads(arguments or "{}")) for name, arguments in done)

    def refused(self, error: BaseException) -> bool:
        """Whether this is the error of an invalid call."""
        return any(call.get("refusal") and call["refusal"] in str(error) for call in self._calls)

    def summary(self) -> dict[str, Any] | None:
        if not self._events:
            return None
        offers = [event for event in self._events if "offer" in event]
        invalid = [call for call in self._calls if call["invalid"]]
        rescued = [call for call in invalid if call["guard"] == "rescued"]
        return {
            "offers": len(offers),
            "toolbox": self.has_toolbox,
            "applied": sorted({change for offer in offers for change in offer["applied"]}),
            "missing": sorted(set.intersection(*(set(offer["missing"]) for offer in offers)))
            if offers
            else [],
            "unoffered": sum(not call["offered"] for call in self._calls),
            "calls": len(self._calls),
            "neighbour_calls": sum("neighbour" in call for call in self._calls),
            "invalid": len(invalid),
            "wrong_before": sum(call["wrong_before"] for call in invalid),
            "rescued": sum(not call["wrong_before"] for call in rescued),
            "rescued_wrong_before": sum(call["wrong_before"] for call in rescued),
            "unrepaired": sum(call["guard"] == "unrepaired" for call in invalid),
        }


def includes(ran: Calls, expected: Iterable[tuple[str, dict[str, Any]]]) -> bool:
    """Whether the expected calls ran in their order, whatever else did."""
    left = iter(ran)
    return all(any(call[0] == name and _fits(call[1], wanted) for call in left) for name, wanted in expected)


def _fits(value: Any, wanted: Any) -> bool:
    """`wanted` has text for every scalar, as a suite does. Fields that it does not name are free."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(
            n in value and _fits(value[n], one) for n, one in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
    if type(value) in (int, float):
        try:
            return Decimal(str(value)) == Decimal(wanted)
        except InvalidOperation:
            return False
    return _plain(value if isinstance(value, str) else json.dumps(value)) == _plain(wanted)
