"""What a blame does about the agent's tools, and what it tells the user of that."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mechtrace._interface import UNTRACED, tool_gate
from mechtrace_attribution._blame.recording import Recording
from mechtrace_attribution._errors import MechtraceError

_LEAVE = "To let every rerun really call {}, give --allow-tool {}"


class Tools:
    """Raises at once if the recording shows that a replay would have to call a tool."""

    def __init__(self, recorded: Recording, replay: bool, allowed: str | Iterable[str]) -> None:
        self._recorded, self._replay = recorded, replay
        self._allowed = [allowed] if isinstance(allowed, str) else list(allowed)
        if not replay:
            if self._allowed:
                raise MechtraceError("--allow-tool is used only with --replay-tools")
            return
        if not recorded.has_tools and not tool_gate.allows(self._allowed, UNTRACED):
            raise MechtraceError(
                "the run recorded no tool call, so there is nothing to replay, and any tool that it called "
                "untraced could run again. Decorate the tools with @mt.tool and record a new run. "
                + _LEAVE.format("the tools that mechtrace cannot see", UNTRACED)
            )
        if names := [name for name in recorded.unreplayable if not tool_gate.allows(self._allowed, name)]:
            raise MechtraceError(
                f"the run called {', '.join(names)}, which cannot be replayed: that needs a decorated "
                "function whose text or JSON result was recorded whole. Nothing was rerun. "
                + _LEAVE.format(
                    "it" if len(names) == 1 else "them", " --allow-tool ".join(map(shlex.quote, names))
                )
            )

    def for_reruns(self) -> dict[str, Any]:
        """The tools' part of the recording's file."""
        if not self._replay:
            return {}
        return {"tools": self._recorded.tools, "guarded": self._recorded.guarded, "allowed": self._allowed}

    def warning(self) -> str:
        replayable = ", ".join(sorted({call["request"][0] for call in self._recorded.tools}))
        if not self._replay:
            real = ", ".join(self._recorded.real_tools)
            called = f" (the run called {real})" if real else ""
            instead = f" --replay-tools gives back the recorded results of {replayable} instead."
            return f"Reruns call its real tools{called}.{instead if replayable else ''}"
        replayed = (
            f"Calls of {replayable} are replayed where the run made the same call."
            if replayable
            else "No tool result can be replayed."
        )
        allowed = f" Tools that match {' or '.join(self._allowed)} are really called." * bool(self._allowed)
        stops = " Any other tool call that mechtrace can see stops the reruns." * ("*" not in self._allowed)
        unseen = " What mechtrace cannot see, such as a plain function or a tool in a server, really runs."
        return replayed + allowed + stops + unseen


def raise_if_stopped(recording: Path) -> None:
    if (stop := tool_gate.stopped(str(recording))) is None:
        return
    name, framework = stop
    if framework:
        raise MechtraceError(
            f"the agent was stopped as it imported {framework}, whose tool calls mechtrace cannot see. "
            + _LEAVE.format("those that are not decorated with @mt.tool", UNTRACED)
        )
    raise MechtraceError(
        f"the agent was stopped as it was about to call {name}, which cannot be replayed: the run has no "
        f"result for that call, or the tool reads or writes memory. {_LEAVE.format('it', shlex.quote(name))}"
    )
