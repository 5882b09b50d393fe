"""Follows one of Hermes's memory files through the prompts and edits of a log."""

import io
from pathlib import Path

from mechtrace._interface import HermesCall, effects, hash_key, memory_path, prompt
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.hermes.conversation import Conversation
from mechtrace_attribution._importers.json_files import beside_log
from mechtrace_attribution._importers.run_builder import RunBuilder
from mechtrace_attribution._importers.values import string


class MemoryFile:
    """One of the two files, as far as the log has shown it."""

    def __init__(self, target: str, edits: list[HermesCall]) -> None:
        self.target, self._source = target, prompt.SOURCES[target]
        self._entries: dict[str, int] = {}  # text: when it was last known to be there
        self._first_written: dict[str, int] = {}
        for call in edits:
            if self.is_target_of(call) and effects.changed_memory(call):
                for operation in effects.memory_operations(call):
                    self._first_written.setdefault(effects.new_entry(operation), call.span.end)

    def is_target_of(self, call: HermesCall) -> bool:
        return bool(effects.memory_target(call) == self.target)

    def session_began(self, conversation: Conversation) -> None:
        """The whole file is in the prompt, frozen, so each turn reads that copy."""
        session = conversation.session
        stored = string(session.fields.get("system_prompt"))
        entries = (
            prompt.memory_entries(stored, self.target) if stored and not session.has_old_prompt else None
        )
        # Sub-agents are given no memory, which says nothing of the file.
        if session.is_delegate and not entries:
            entries = None
        # Compression and a change of model overwrite the prompt. It cannot be older than its entries.
        taken = max((self._first_written.get(entry, 0) for entry in entries or ()), default=0)
        is_continued = session.fields.get("parent_session_id") or session.is_continued
        for turn, compacted in conversation.turns:
            is_first = turn is conversation.turns[0].span
            anchor, name = f"{turn.anchor}:{self.target}", f"{self._source} in the prompt"
            read = conversation.run.add(anchor, "memory_read", name, turn, turn.start)
            read.source, read.values[names.FROZEN] = self._source, True
            if entries is None or taken > turn.start:
                continue
            read.items = [
                effects.memory_item(entry) for entry in entries if not entry.startswith(prompt.BLOCKED)
            ]
            if is_first and not compacted and not is_continued:
                read.values[names.COMPLETE] = True
                self._entries = dict.fromkeys(entries, turn.start)
            elif is_first:
                self._entries |= dict.fromkeys(entries, turn.start)

    def edited(self, call: HermesCall) -> None:
        effects.memory_edited(call, self._entries)

    def compare_with(self, home: Path, outside: RunBuilder, scope: str) -> None:
        """The background review edits memory without a log. What it removed was gone by the file's date."""
        path = memory_path(home, self.target)
        if (data := beside_log(path)) is None:
            return
        try:
            text, changed = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read(), path.stat().st_mtime_ns
        except (OSError, ValueError):
            return
        on_disk = set(prompt.split_entries(text))
        for entry, seen in self._entries.items():
            if entry not in on_disk and seen < changed and not entry.startswith(prompt.BLOCKED):
                anchor = f"{scope}:{self.target}:{hash_key(entry)}:{seen}"
                gone = outside.add(
                    anchor, "memory_delete", f"removed from {self._source} outside the log", None, changed
                )
                gone.key, gone.source, gone.values[names.SCOPE] = hash_key(entry), self._source, scope
