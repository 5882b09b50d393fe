"""Replays Hermes's skill offers, views and edits."""

import json
from pathlib import Path
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture import UNSET, Item
from mechtrace_attribution._ingest.hermes import prompt
from mechtrace_attribution._ingest.hermes.conversation import Call, Conversation
from mechtrace_attribution._ingest.run_builder import RunBuilder
from mechtrace_attribution._ingest.values import mapping, mappings, nanoseconds, string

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
        for turn, _ in conversation.turns if index is not None else ():
            offer = conversation.run.add(
                f"{turn.anchor}:skills", "skill_list", "skills in the prompt", turn, turn.start
            )
            offer.items = [Item(name, description or UNSET) for name, description in (index or {}).items()]
            offer.values |= {names.FROZEN: True, names.COMPLETE: turn is conversation.turns[0].span or None}

    def listed(self, call: Call) -> None:
        call.span.kind = "skill_list"
        if call.took_effect:
            skills = mappings(call.result.get("skills"))
            call.span.items = [
                Item(skill.get("name"), string(skill.get("description")) or UNSET) for skill in skills
            ]

    def viewed(self, call: Call) -> None:
        span, name = call.span, _name(call.result) or _name(call.arguments)
        span.kind, span.key, span.name = "skill_read", name or None, f"skill_view {name}"
        if span.error is not None or not call.result or not name:
            return
        self._opened(name, span.end)
        # A linked file, or a repeat that Hermes answers with "unchanged", opens the skill but shows no body.
        body = None if call.arguments.get("file_path") else call.result.get("content")
        span.items = [Item(name, body if isinstance(body, str) else UNSET)]
        if isinstance(body, str):
            self._bodies[name] = body

    def managed(self, call: Call) -> None:
        span = call.span
        operations = [call.arguments | given for given in mappings(call.arguments.get("operations")) or [{}]]
        actions = [string(operation.get("action")) for operation in operations]
        span.kind = "skill_delete" if set(actions) == {"delete"} else "skill_write"
        span.name = f"skill_manage {actions[0] if len(actions) == 1 else 'batch'} {_name(operations[0])}"
        span.values[names.PATCH] = "patch" in actions or None
        if not call.took_effect and span.error is None:
            return
        bodies = self._bodies if call.took_effect else dict(self._bodies)
        items = {}
        for action, operation in zip(actions, operations, strict=True):
            if (name := _name(operation)) and operation.get("file_path") in (None, "", "SKILL.md"):
                body = bodies[name] = _body_after(action, operation, bodies.get(name))
                items[name] = Item(name, UNSET if body is None else body, deleted=action == "delete")
        span.items = list(items.values())
        span.key = next(iter(items)) if len(items) == 1 else None

    def compare_with(self, home: Path, outside: RunBuilder, scope: str) -> None:
        """Hermes counts views that are in no log: the background review's, and those of deleted sessions."""
        try:
            usage = mapping(json.loads((home / "skills" / ".usage.json").read_bytes()))
        except (OSError, ValueError, RecursionError):
            return
        for name, counts in usage.items():
            viewed = nanoseconds(mapping(counts).get("last_viewed_at") or mapping(counts).get("last_used_at"))
            if viewed is not None and viewed > self._last_read.get(name, 0) + _SAME_VIEW_NS:
                read = outside.add(
                    f"{scope}:{name}:{viewed}", "skill_read", f"{name} viewed outside the log", None, viewed
                )
                read.key, read.values[names.SCOPE] = name, scope

    def _opened(self, name: str, time: int) -> None:
        self._last_read[name] = max(time, self._last_read.get(name, 0))


def _name(fields: dict[str, Any]) -> str:
    return string(fields.get("name")).rpartition("/")[2]  # it may come with its category


def _body_after(action: str, operation: dict[str, Any], body: str | None) -> str | None:
    """None when it is not known: a patch to a body never seen, or one that Hermes matched loosely."""
    if action in ("create", "edit"):
        return string(operation.get("content"))
    old = string(operation.get("old_string"))
    if action != "patch" or body is None or not old or old not in body:
        return None
    return body.replace(old, string(operation.get("new_string")), -1 if operation.get("replace_all") else 1)
