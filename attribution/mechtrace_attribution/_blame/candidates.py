"""The entries that a blame of a model call may take out of its prompt, or put into it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from mechtrace._interface import mentions
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._calls import parts
from mechtrace_attribution._calls.messages import Message
from mechtrace_attribution._calls.parts import Place

PROMPT = "prompt"  # the channel of an entry that is in no traced memory

_READ = """
SELECT DISTINCT ON (channel, source, key, content_hash)
    channel, source, key, content, content_hash, coalesce(version_scope, scope) AS scope
FROM reads WHERE run_id = $run AND content IS NOT NULL AND NOT inferred ORDER BY start_time, item
"""
_SUSPECTS = """
SELECT s.id, s.key, s.hash, f.kind, f.entry, coalesce(w."values", []) AS old
FROM _suspects s JOIN _findings f USING (id) LEFT JOIN _versions v USING (version_id)
LEFT JOIN _old_values w USING (version)
WHERE s.run_id = $run ORDER BY f.kind <> 'stale_use', s.id
"""
_UNREAD = """
SELECT f.id, f.channel, f.source, f.key, f.scope, coalesce(f.entry, v.content) AS text
FROM findings f JOIN versions v USING (version_id)
WHERE f.kind IN ('missed_recall', 'lost_fact') AND list_contains(f.run_ids, $run) AND text IS NOT NULL
ORDER BY f.id
"""
_WRITTEN = """
SELECT channel, source, key, scope, text, run_id, span_id FROM entries
WHERE span_id IS NOT NULL AND since <= $start AND (scope = $scope OR key IN (SELECT unnest($keys::VARCHAR[])))
ORDER BY since
"""


@dataclass
class Candidate:
    text: str
    places: list[Place]  # none for a memory that the run lacked, which is put in
    channel: str
    key: str
    source: str = ""
    scope: str = ""
    hashes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    write: tuple[str | None, str] | None = None  # its run and span


def of(analysis: Results, run: dict[str, Any], messages: list[Message], *, credit: bool) -> list[Candidate]:
    """Those that a finding points to are first."""
    this = {"run": run["run_id"]}
    reads = analysis.query(_READ, this).to_dicts()
    found = _read(reads, analysis.query(_SUSPECTS, this).to_dicts(), messages) or _in_prompt(run, messages)
    within = {"start": run["end_time"], "scope": run["scope"], "keys": [read["key"] for read in reads]}
    written = defaultdict(list)
    for row in analysis.query(_WRITTEN, within).iter_rows(named=True):
        written[row["text"]].append(row)
    for one in found:
        rows = [
            row
            for row in written[" ".join(one.text.split())]
            if one.channel == PROMPT or row["key"] == one.key
        ]
        if rows:
            one.channel, one.source, one.key, one.scope = (
                rows[-1][n] for n in ("channel", "source", "key", "scope")
            )
            one.write = rows[-1]["run_id"], rows[-1]["span_id"]
    for row in () if credit else analysis.query(_UNREAD, this).iter_rows(named=True):
        if not parts.places_of(row["text"], messages):
            place = (row[name] for name in ("channel", "key", "source", "scope"))
            found.append(Candidate(row["text"], [], *place, findings=[row["id"]]))
    return sorted(found, key=lambda one: not one.findings)


def _read(
    reads: list[dict[str, Any]], suspects: list[dict[str, Any]], messages: list[Message]
) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for read in reads:
        texts = parts.entries_of(read["content"])
        own = [one for one in suspects if one["hash"] == read["content_hash"]]
        for text in texts:
            if text not in found and (places := parts.places_of(text, messages)):
                # A finding about a file is confirmed only by the entry that it is about.
                ids = [one["id"] for one in own if len(texts) == 1 or _is_about(one, text)]
                place = (read["channel"], read["key"] or "", read["source"], read["scope"])
                found[text] = Candidate(
                    text, places, *place, [read["content_hash"]], list(dict.fromkeys(ids))
                )
    return list(found.values())


def _is_about(suspect: dict[str, Any], text: str) -> bool:
    entry = suspect["entry"]
    return (entry in text or text in entry) if entry else mentions(text, tuple(suspect["old"]))


def _in_prompt(run: dict[str, Any], messages: list[Message]) -> list[Candidate]:
    """The question itself is never taken out."""
    found: dict[str, Candidate] = {}
    last = max((n for n, one in enumerate(messages) if one["role"] == "user"), default=None)
    for number, content in parts.editable(messages):
        texts = parts.entries_of(content)
        if number == last:
            texts = [
                text for text in texts[:-1] if text not in (run["input"] or "") or run["input"] == content
            ]
        for text in texts:
            if text not in found and (places := parts.places_of(text, messages)):
                at = places[0]
                line = messages[at.message]["content"].count("\n", 0, at.start) + 1
                key = f"message {at.message + 1} ({messages[at.message]['role']}), line {line}"
                found[text] = Candidate(text, places, PROMPT, key)
    return list(found.values())
