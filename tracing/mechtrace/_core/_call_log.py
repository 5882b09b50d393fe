"""Tells when two libraries have recorded one call, as a framework and its model's client both do.

The inner span stands for the call, since it has what was really sent. One of mechtrace's own always does.
"""

from dataclasses import dataclass, field

MODEL = "chat"  # a tool's call goes by "tool" and its name
_OWN = "mechtrace"


@dataclass(slots=True)
class CallLog:
    """The model calls and tool calls of one run."""

    # For each thing that was called: when each library's latest call of it began.
    began: dict[str, dict[str, int]] = field(default_factory=dict)
    open: dict[str, int] = field(default_factory=dict)  # how many of mechtrace's own are going on
    instrumented: int = 0  # how many spans are open of the instrumentors that mechtrace started
    model_ended: int | None = None
    tool_since_model: bool = False

    def begin_own(self, called: str, start: int) -> None:
        self.open[called] = self.open.get(called, 0) + 1
        self.began.setdefault(called, {})[_OWN] = start
        self.tool_since_model |= called != MODEL

    def end_own(self, called: str) -> None:
        self.open[called] = self.open.get(called, 1) - 1

    def is_new(self, called: str, library: str, start: int, has_input: bool) -> bool:
        """Notes another library's span as it ends. False if some other span stands for its call."""
        began = self.began.setdefault(called, {})
        if (
            called == MODEL and not has_input
        ):  # a client may have spans of its own that hold no text, as Anthropic's does
            return not (self.instrumented or self.open.get(called))
        if self.open.get(called) or any(ns >= start for name, ns in began.copy().items() if name != library):
            return False
        began[library] = start
        self.tool_since_model |= called != MODEL
        return True
