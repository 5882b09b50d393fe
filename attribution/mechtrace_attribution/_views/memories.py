"""Finds the memories that a run read in the text of its prompts, each with the write behind it."""

from collections import defaultdict
from typing import Any, NamedTuple

from mechtrace_attribution._calls import parts
from mechtrace_attribution._views.snapshot import Snapshot

_MOST_ENTRIES = 2000

_READ = """
SELECT DISTINCT ON (version_id) version_id, version_scope AS scope, channel, source, key, content, start_time,
    traced, write_run_id, write_span_id, write_time
FROM reads WHERE run_id = $run AND content IS NOT NULL AND version_id IS NOT NULL AND kind <> 'skill_list'
ORDER BY start_time LIMIT 1000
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
        added: dict[str, dict[str, Any]] = defaultdict(dict)
        if files := [version for version, texts in entries.items() if len(texts) > 1]:
            for version, text, *write in store.query(_ADDED, {"versions": files}).iter_rows():
                added[version][text] = write
        self._all = [
            Memory(
                text,
                read["key"] or "",
                *added[read["version_id"]].get(
                    text, (read["write_run_id"], read["write_span_id"] if read["traced"] else None)
                ),
            )
            for read in reads
            for text in entries[read["version_id"]]
        ][:_MOST_ENTRIES]
        self._asked = asked
        self._marks: dict[tuple[str, bool], list[Mark]] = {}

    def marks_in(self, text: str, role: str) -> list[Mark]:
        """In order, and none inside another. What the user asked is no memory, even if one says the same."""
        is_asked = role == "user" and bool(self._asked) and str(self._asked) in text
        if (text, is_asked) not in self._marks:
            prompt = parts.Prompt([{"role": "user" if is_asked else "system", "content": text}], self._asked)
            found = (
                Mark(place.start, place.end, one)
                for one in self._all
                for place in prompt.places_of(one.text, one.key)
            )
            marks: list[Mark] = []
            for mark in sorted(found, key=lambda mark: (mark.start, -mark.end)):
                if not marks or mark.start >= marks[-1].end:
                    marks.append(mark)
            self._marks[text, is_asked] = marks
        return self._marks[text, is_asked]
