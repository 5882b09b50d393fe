"""ATIF has no field for memory or skills, so they are told by the agent's name and its tools' names."""

from typing import Any

from mechtrace._interface import conventions as names
from mechtrace._interface import effects, prompt
from mechtrace_attribution._importers import codex, openclaw
from mechtrace_attribution._importers.claude_code.state import State
from mechtrace_attribution._importers.harness import Harness, Outcome, Place
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import decoded, mapping, string


class _ClaudeCode(State):
    unlogged = (None,)

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        """Harbor puts the structured result, and a mark of failure, after the text."""
        text, _, details = outcome.text.partition("\n[metadata] ")
        if outcome.text.endswith("[error] tool reported failure") or text.startswith("<tool_use_error>"):
            call.error = text
        refused = text.startswith("The user doesn't want")
        super().answered(call, arguments, Outcome(text, mapping(decoded(details)), refused))


class _Hermes(Harness):
    """Edits are replayed within one trajectory, on the entries that its prompt showed or that it added."""

    def __init__(self, run: RunBuilder) -> None:
        super().__init__(run)
        self._entries: dict[str, dict[str, int]] = {target: {} for target in prompt.SOURCES}
        self._in_prompt: dict[str, list[str]] = {}
        self._bodies: dict[str, str | None] = {}

    def instructed(self, text: str, place: Place) -> None:
        for target in prompt.SOURCES:
            if entries := prompt.memory_entries(text, target):
                self._in_prompt[target] = [entry for entry in entries if not entry.startswith(prompt.BLOCKED)]
                self._entries[target] = dict.fromkeys(entries, place.time)
        if index := prompt.skill_index(text):
            self.offered(effects.skill_items(index), place)

    def heard(self, text: str, place: Place) -> str:
        for name in prompt.invoked_skills(text):
            self.loaded("skill", name, text, place)
        return text

    def turn_began(self, turn: Draft) -> None:
        for target, source in prompt.SOURCES.items():
            read = self.run.add(
                f"{turn.anchor}:{target}", "memory_read", f"{source} in the prompt", turn, turn.start
            )
            read.source, read.values[names.FROZEN] = source, True
            if target in self._in_prompt:
                read.items = [*map(effects.memory_item, self._in_prompt[target])]

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        made = effects.HermesCall(call, arguments)
        made.answered(outcome.text)
        if call.name == "memory" and (target := string(effects.memory_target(made))) in self._entries:
            effects.memory_edited(made, self._entries[target])
        elif call.name == "skills_list":
            effects.skills_listed(made)
        elif call.name == "skill_view":
            effects.skill_viewed(made)
            self._bodies |= {str(i.key): i.content for i in call.items or () if isinstance(i.content, str)}
        elif call.name == "skill_manage":
            effects.skill_managed(made, self._bodies)
        elif call.name == "session_search":
            effects.history_searched(made)


AGENTS: dict[str, type[Harness]] = {
    "claude-code": _ClaudeCode,
    "codex": codex.Codex,
    "hermes": _Hermes,
    "openclaw": openclaw.OpenClaw,
    "pi": openclaw.Pi,
}
