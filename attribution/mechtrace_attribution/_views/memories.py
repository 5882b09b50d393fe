"""Finds the memories that a run read in the text of its prompts, each with the write behind it."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from mechtrace._interface import entry_edits
from mechtrace_attribution._calls import parts
from mechtrace_attribution._views.snapshot import Snapshot

_MOST_ENTRIES = 2000

# Where the same words are in memory and in session history, the memory comes first.
_READ = f"""
SELECT * FROM (
    SELECT DISTINCT ON (version_id) version_id, channel, coalesce(key, '') AS key, content, start_time,
        write_run_id, if(traced, write_span_id, NULL) AS write_span_id
    FROM reads WHERE run_id = $run AND content IS NOT NULL AND version_id IS NOT NULL AND kind <> 'skill_list'
    ORDER BY start_time
)
ORDER BY channel = 'session', write_span_id IS NULL, start_time LIMIT {_MOST_ENTRIES}
"""
# The write that added each entry of a file, which may be older than the version that was read.
_ADDED = """
SELECT r.version_id, e.text, e.run_id, e.span_id
FROM (FROM versions WHERE version_id IN (SELECT unnest($versions::VARCHAR[]))) r
JOIN entries e USING (scope, channel, source, key)
WHERE e.since <= r.since AND coalesce(e."until" > r.since, true)
"""


class Memory(NamedTuple):
    text: str
    key: str
    run_id: str | None
    span_id: str | None  # of the write; None if that was not traced


class Mark(NamedTuple):
    start: int
    end: int
    memory: Memory


class Memories:
    def __init__(self, store: Snapshot, run_id: str, asked: str | None) -> None:
        reads = store.query(_READ, {"run": run_id}).to_dicts()
        entries = {read["version_id"]: parts.entries_of(read["content"]) for read in reads}
        added: dict[str, dict[str, list[str | None]]] = defaultdict(dict)
        if files := [version for version, texts in entries.items() if len(texts) > 1]:
            for version, text, *write in store.query(_ADDED, {"versions": files}).iter_rows():
                added[version][text] = write
        self._read_at: dict[Memory, datetime] = {}
        for read in reads:
            for text in entries[read["version_id"]][: _MOST_ENTRIES - len(self._read_at)]:
                write = added[read["version_id"]].get(text, [read["write_run_id"], read["write_span_id"]])
                self._read_at.setdefault(Memory(text, read["key"], *write), read["start_time"])
        self._asked = asked
        self._found: dict[tuple[str, bool], list[Mark]] = {}

    def marks_in(self, text: str, role: str, sent_at: datetime | None = None) -> list[Mark]:
        """Those that had been read by then, in order, and none inside another.

        What the user or the model said is no memory, even if one says the same.
        """
        marks: list[Mark] = []
        for mark in () if role == "assistant" else self._places(text, role == "user"):
            was_read = sent_at is None or self._read_at[mark.memory] <= sent_at
            if was_read and (not marks or mark.start >= marks[-1].end):
                marks.append(mark)
        is_own_turn = role == "user" and not entry_edits.cut(text, (mark[:2] for mark in marks)).strip()
        return [] if is_own_turn else marks

    def _places(self, text: str, is_users: bool) -> list[Mark]:
        has_question = is_users and bool(self._asked) and str(self._asked) in text
        if (text, has_question) not in self._found:
            prompt = parts.Prompt(
                [{"role": "user" if has_question else "system", "content": text}], self._asked
            )
            found = (
                Mark(place.start, place.end, one)
                for one in self._read_at
                for place in prompt.places_of(one.text, one.key)
            )
            self._found[text, has_question] = sorted(found, key=lambda mark: (mark.start, -mark.end))
        return self._found[text, has_question]
