"""Replays Hermes's skill offers, views and edits."""

from pathlib import Path

from mechtrace._interface import HermesCall, effects, prompt
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.hermes.conversation import Conversation
from mechtrace_attribution._importers.json_files import object_beside_log
from mechtrace_attribution._importers.run_builder import RunBuilder
from mechtrace_attribution._importers.values import mapping, nanoseconds, string

# .usage.json is stamped a moment apart from the log's record of the same view.
_SAME_VIEW_NS = 60 * 10**9


class Skills:
    def __init__(self) -> None:
        self._bodies: dict[str, str | None] = {}
        self._last_read: dict[str, int] = {}

    def session_began(self, conversation: Conversation) -> None:
        for read in conversation.invoked:
            self._opened(read.key or "", read.end)
        index = prompt.skill_index(string(conversation.session.fields.get("system_prompt")))
        for turn, _ in (
            conversation.turns if index is not None and not conversation.session.has_old_prompt else ()
        ):
            offer = conversation.run.add(
                f"{turn.anchor}:skills", "skill_list", "skills in the prompt", turn, turn.start
            )
            offer.items = effects.skill_items(index or {})
            offer.values |= {names.FROZEN: True, names.COMPLETE: turn is conversation.turns[0].span or None}

    def viewed(self, call: HermesCall) -> None:
        effects.skill_viewed(call)
        for skill in call.span.items or ():
            self._opened(string(skill.key), call.span.end)
            if isinstance(skill.content, str):
                self._bodies[string(skill.key)] = skill.content

    def managed(self, call: HermesCall) -> None:
        effects.skill_managed(call, self._bodies)

    def compare_with(self, home: Path, outside: RunBuilder, scope: str) -> None:
        """Hermes counts views that are in no log: the background review's, and those of deleted sessions."""
        for name, counts in object_beside_log(home / "skills" / ".usage.json").items():
            viewed = nanoseconds(mapping(counts).get("last_viewed_at") or mapping(counts).get("last_used_at"))
            if viewed is not None and viewed > self._last_read.get(name, 0) + _SAME_VIEW_NS:
                read = outside.add(
                    f"{scope}:{name}:{viewed}", "skill_read", f"{name} viewed outside the log", None, viewed
                )
                read.key, read.values[names.SCOPE] = name, scope

    def _opened(self, name: str, time: int) -> None:
        self._last_read[name] = max(time, self._last_read.get(name, 0))
