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
    unanswered: dict[str, int] = field(default_factory=dict)  # calls whose result no prompt has brought yet
    answered: set[str] = field(default_factory=set)  # the ids of those whose result one has

    def begin_own(self, called: str, start: int) -> None:
        self.open[called] = self.open.get(called, 0) + 1
        self._note(called, _OWN, start)

    def end_own(self, called: str) -> None:
        self.open[called] = self.open.get(called, 1) - 1

    def admit(self, called: str, library: str, start: int, has_input: bool) -> bool:
        """Notes another library's span as it ends, unless some other span stands for its call."""
        # A client may have spans of its own that hold no text, as Anthropic's does.
        if called == MODEL and not has_input:
            return not (self.instrumented or self.open.get(called))
        others = [ns for name, ns in self.began.get(called, {}).copy().items() if name != library]
        if self.open.get(called) or max(others, default=0) >= start:
            return False
        self._note(called, library, start)
        return True

    def admit_result(self, call_id: str, tool: str) -> bool:
        """Notes a tool's result in a prompt. False if its call has a span, or it was brought before."""
        if call_id in self.answered:
            return False
        self.answered.add(call_id)
        called = next((one for one in self.unanswered.copy() if _bare(one) == _bare(f"tool {tool}")), "")
        waiting = self.unanswered.pop(called, 0)
        if waiting > 1:
            self.unanswered[called] = waiting - 1
        return not waiting

    def _note(self, called: str, library: str, start: int) -> None:
        self.began.setdefault(called, {})[library] = start
        self.unanswered[called] = self.unanswered.get(called, 0) + 1


def _bare(name: str) -> str:
    """A framework may offer the tool "Book desk" as book_desk."""
    return "".join(filter(str.isalnum, name.lower()))
