"""The span that records the tools offered to a model."""

from collections.abc import Mapping
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture._arguments import Signature
from mechtrace._capture._capture import Capture
from mechtrace._capture._content import in_given_order
from mechtrace._spans._block import Attributes
from mechtrace._spans._calls import Step
from mechtrace._tools._tool_arm import in_force, offered


class ToolOffer(Step):
    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def _returned(self, value: Any) -> Any:
        return super()._returned(
            offered(value, by_toolbox=False) if isinstance(value, list | tuple | dict) else value
        )

    def _streamed(self, values: list[Any], whole: bool) -> None:
        self.output = values  # the caller has them already, so they cannot be changed

    def _closing(self, capture: Capture) -> Attributes:
        if self.output is None:
            return {}
        # An experiment's arm may change nothing but the order of the parameters.
        tools = self.output if in_force() is None else in_given_order(self.output)
        return {names.TOOL_DEFINITIONS: capture.definitions(tools)}
