"""What a call of one of Hermes's memory, skill and history tools read or wrote.

Each function turns the call's span from a plain tool's into a read's or a write's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from mechtrace import _conventions as names
from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import hash_key
from mechtrace._capture._values import decoded, mapping, mappings, message_text, string
from mechtrace._integrations.hermes import prompt


class Span(Protocol):
    """What the importer's spans and the plugin's have in common."""

    kind: str
    name: str
    end: int
    texts: dict[str, Any]
    values: dict[str, Any]
    error: str | None
    key: str | None
    source: str | None
    query: str | None
    items: Sequence[Item] | None


@dataclass
class HermesCall:
    span: Span
    arguments: dict[str, Any]
    result: dict[str, Any] = field(default_factory=dict)

    @property
    def took_effect(self) -> bool:
        """Success alone is not enough: a change may only be staged, to wait for approval."""
        return self.result.get("success") is True and not self.result.get("staged")

    def answered(self, text: str) -> None:
        self.result, self.span.texts[names.TOOL_RESULT] = mapping(decoded(text)), text
        if self.result.get("success") is False or (self.result.get("error") and "success" not in self.result):
            self.span.error = string(self.result.get("error")) or "failed"


def memory_item(entry: str) -> Item:
    """Entries have no ids, so each is keyed by its content's hash."""
    return Item(hash_key(entry), entry)


def memory_target(call: HermesCall) -> Any:
    return call.arguments.get("target") or "memory"


def memory_operations(call: HermesCall) -> list[dict[str, Any]]:
    return mappings(call.arguments.get("operations")) or [call.arguments]


def new_entry(operation: dict[str, Any]) -> str:
    """The tool takes `new_text` for `content`."""
    return string(operation.get("content") or operation.get("new_text")).strip()


def changed_memory(call: HermesCall) -> bool:
    return call.took_effect and not string(call.result.get("message")).startswith("Entry already exists")


def memory_edited(call: HermesCall, entries: dict[str, int]) -> None:
    """Replays the call on `entries`, which has each text with when it was last known to be there."""
    span, operations = call.span, memory_operations(call)
    only_removes = all(operation.get("action") == "remove" for operation in operations)
    span.kind = "memory_delete" if only_removes else "memory_write"
    span.source = prompt.SOURCES[memory_target(call)]
    span.name = f"memory {operations[0].get('action') if len(operations) == 1 else 'batch'}"
    if isinstance(current := call.result.get("current_entries"), list):
        entries.clear()
        entries.update(dict.fromkeys(map(string, current), span.end))
    if span.error is not None:
        span.items = [memory_item(content) for content in map(new_entry, operations) if content]
    elif changed_memory(call):
        _apply(operations, span, entries)


def skill_items(descriptions: dict[str, str]) -> list[Item]:
    return [Item(name, description or UNSET) for name, description in descriptions.items()]


def skills_listed(call: HermesCall) -> None:
    call.span.kind = "skill_list"
    if call.took_effect:
        skills = mappings(call.result.get("skills"))
        call.span.items = [Item(s.get("name"), string(s.get("description")) or UNSET) for s in skills]


def skill_viewed(call: HermesCall) -> None:
    span, name = call.span, _name(call.result) or _name(call.arguments)
    span.kind, span.key, span.name = "skill_read", name or None, f"skill_view {name}"
    if span.error is None and call.result and name:
        # A linked file, or a repeat that Hermes answers with "unchanged", opens the skill but shows no body.
        body = None if call.arguments.get("file_path") else call.result.get("content")
        span.items = [Item(name, body if isinstance(body, str) else UNSET)]


def skill_managed(call: HermesCall, bodies: dict[str, str | None]) -> None:
    """Replays the call on `bodies`, which has each skill's as far as it is known."""
    span = call.span
    operations = [call.arguments | given for given in mappings(call.arguments.get("operations")) or [{}]]
    actions = [string(operation.get("action")) for operation in operations]
    span.kind = "skill_delete" if set(actions) == {"delete"} else "skill_write"
    span.name = f"skill_manage {actions[0] if len(actions) == 1 else 'batch'} {_name(operations[0])}"
    span.values[names.PATCH] = "patch" in actions or None
    if not call.took_effect and span.error is None:
        return
    bodies = bodies if call.took_effect else dict(bodies)
    items = {}
    for action, operation in zip(actions, operations, strict=True):
        if (name := _name(operation)) and operation.get("file_path") in (None, "", "SKILL.md"):
            body = bodies[name] = _body_after(action, operation, bodies.get(name))
            items[name] = Item(name, UNSET if body is None else body, deleted=action == "delete")
    span.items = list(items.values())
    span.key = next(iter(items)) if len(items) == 1 else None


def history_searched(call: HermesCall) -> None:
    span = call.span
    span.kind, span.query = "session_lookup", string(call.arguments.get("query")) or None
    if call.took_effect:
        span.items = [Item(hit.get("session_id"), recalled(hit)) for hit in sessions_found(call)]


def sessions_found(call: HermesCall) -> list[dict[str, Any]]:
    return mappings(call.result["results"]) if "results" in call.result else [call.result]


def recalled(hit: dict[str, Any]) -> str:
    messages = (
        message
        for part in ("bookend_start", "messages", "bookend_end")
        for message in mappings(hit.get(part))
    )
    texts = [message_text(message.get("content")) for message in messages]
    return "\n".join(filter(None, texts)) or string(
        hit.get("snippet") or hit.get("preview") or hit.get("title")
    )


def _apply(operations: list[dict[str, Any]], span: Span, entries: dict[str, int]) -> None:
    """A batch is all or nothing, so only its net effect is recorded."""
    before, replaced = set(entries), set()
    for operation in operations:
        action, old = operation.get("action"), string(operation.get("old_text")).strip()
        matches = [entry for entry in entries if old and old in entry]
        if action != "add" and len(matches) == 1:
            del entries[matches[0]]
            replaced |= {matches[0]} if action == "replace" else set()
        if action != "remove" and (content := new_entry(operation)):
            entries[content] = span.end
    gone = sorted(before - set(entries))
    span.items = [
        *(memory_item(entry) for entry, time in entries.items() if time == span.end),
        *(memory_item(entry)._replace(deleted=True) for entry in gone if entry not in replaced),
    ]
    span.values[names.RETIRES] = [hash_key(entry) for entry in gone if entry in replaced] or None


def _name(fields: dict[str, Any]) -> str:
    return string(fields.get("name")).rpartition("/")[2]  # it may come with its category


def _body_after(action: str, operation: dict[str, Any], body: str | None) -> str | None:
    """None when it is not known: a patch to a body never seen, or one that Hermes matched loosely."""
    if action in ("create", "edit"):
        return string(operation.get("content"))
    old = string(operation.get("old_string"))
    if action != "patch" or body is None or not old or old not in body:
        return None
    new, times = string(operation.get("new_string")), body.count(old) if operation.get("replace_all") else 1
    # Each `replace_all` may multiply the body.
    return None if len(body) + times * (len(new) - len(old)) > 16_000_000 else body.replace(old, new, times)
