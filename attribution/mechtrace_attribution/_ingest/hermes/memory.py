"""Replays Hermes's memory edits. Entries have no ids, so each is keyed by its content's hash."""

from pathlib import Path
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture import Item
from mechtrace._content import hash_key
from mechtrace_attribution._ingest.hermes import prompt
from mechtrace_attribution._ingest.hermes.conversation import Call, Conversation
from mechtrace_attribution._ingest.run_builder import RunBuilder
from mechtrace_attribution._ingest.values import decoded, mapping, mappings, string


class MemoryFile:
    """One of the two files, as far as the log has shown it."""

    def __init__(self, target: str, edits: list[Call]) -> None:
        self.target, self._source = target, prompt.SOURCES[target]
        self._entries: dict[str, int] = {}  # text: when it was last known to be there
        self._first_written: dict[str, int] = {}
        for call in edits:
            if self.is_target_of(call) and _changed_memory(call):
                for operation in _operations(call):
                    self._first_written.setdefault(string(operation.get("content")).strip(), call.span.end)

    def is_target_of(self, call: Call) -> bool:
        return (call.arguments.get("target") or "memory") == self.target

    def session_began(self, conversation: Conversation) -> None:
        """The whole file is in the prompt, frozen, so each turn reads that copy."""
        session = conversation.session
        stored = string(session.fields.get("system_prompt"))
        is_delegate = "_delegate_from" in mapping(decoded(session.fields.get("model_config")))
        entries = prompt.memory_entries(stored, self.target) if stored else None
        if is_delegate and not entries:  # sub-agents are given no memory, which says nothing of the file
            entries = None
        # Compression and a change of model overwrite the prompt. It cannot be older than its entries.
        taken = max((self._first_written.get(entry, 0) for entry in entries or ()), default=0)
        for turn, compacted in conversation.turns:
            is_first = turn is conversation.turns[0].span
            anchor, name = f"{turn.anchor}:{self.target}", f"{self._source} in the prompt"
            read = conversation.run.add(anchor, "memory_read", name, turn, turn.start)
            read.source, read.values[names.FROZEN] = self._source, True
            if entries is None or taken > turn.start:
                continue
            read.items = [_item(entry) for entry in entries if not entry.startswith("[BLOCKED: ")]
            if is_first and not compacted and not session.fields.get("parent_session_id"):
                read.values[names.COMPLETE] = True
                self._entries = dict.fromkeys(entries, turn.start)
            elif is_first:
                self._entries |= dict.fromkeys(entries, turn.start)

    def edited(self, call: Call) -> None:
        span, operations = call.span, _operations(call)
        only_removes = all(operation.get("action") == "remove" for operation in operations)
        span.kind, span.source = "memory_delete" if only_removes else "memory_write", self._source
        span.name = f"memory {operations[0].get('action') if len(operations) == 1 else 'batch'}"
        if isinstance(current := call.result.get("current_entries"), list):
            self._entries = dict.fromkeys(map(string, current), span.end)
        if span.error is not None:
            contents = (string(operation.get("content")).strip() for operation in operations)
            span.items = [_item(content) for content in contents if content]
        elif _changed_memory(call):
            self._apply(operations, call)

    def compare_with(self, home: Path, outside: RunBuilder, scope: str) -> None:
        """The background review edits memory without a log. What it removed was gone by the file's date."""
        try:
            path = home / "memories" / self._source
            on_disk, changed = prompt.split_entries(path.read_text("utf-8-sig")), path.stat().st_mtime_ns
        except (OSError, ValueError):
            return
        for entry, seen in self._entries.items():
            if entry not in on_disk and seen < changed and not entry.startswith("[BLOCKED: "):
                anchor = f"{scope}:{self.target}:{hash_key(entry)}:{seen}"
                gone = outside.add(
                    anchor, "memory_delete", f"removed from {self._source} outside the log", None, changed
                )
                gone.key, gone.source, gone.values[names.SCOPE] = hash_key(entry), self._source, scope

    def _apply(self, operations: list[dict[str, Any]], call: Call) -> None:
        """A batch is all or nothing, so only its net effect is recorded."""
        before, replaced = set(self._entries), set()
        for operation in operations:
            action, old = operation.get("action"), string(operation.get("old_text")).strip()
            matches = [entry for entry in self._entries if old and old in entry]
            if action != "add" and len(matches) == 1:
                del self._entries[matches[0]]
                replaced |= {matches[0]} if action == "replace" else set()
            if action != "remove" and (content := string(operation.get("content")).strip()):
                self._entries[content] = call.span.end
        gone = sorted(before - set(self._entries))
        written = [entry for entry, time in self._entries.items() if time == call.span.end]
        call.span.items = [
            *map(_item, written),
            *(_item(e)._replace(deleted=True) for e in gone if e not in replaced),
        ]
        call.span.values[names.RETIRES] = [hash_key(entry) for entry in gone if entry in replaced] or None


def _operations(call: Call) -> list[dict[str, Any]]:
    return mappings(call.arguments.get("operations")) or [call.arguments]


def _changed_memory(call: Call) -> bool:
    return call.took_effect and not string(call.result.get("message")).startswith("Entry already exists")


def _item(entry: str) -> Item:
    return Item(hash_key(entry), entry)
