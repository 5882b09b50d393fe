"""Finds the stored text that a finding objects to: whole versions, or single entries of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mechtrace._interface import UNSET, entry_edits, mentions
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._audit.text.entries import entries as parsed_entries
from mechtrace_attribution._calls.parts import entries_of

Row = dict[str, Any]

# The other kinds are about something that is missing, or about the agent's code.
KINDS = (
    *("conflict", "duplicate", "expired_fact", "harmful_memory", "scope_leak", "stale_copy"),
    *("stale_read", "stale_skill", "stale_use", "untrusted_source"),
)
VERSION = "v.scope, v.channel, v.source, v.key, v.hash, v.artifact, c.text"

# What the finding's runs read, or else the version that it names.
_AT_FAULT = f"""
WITH
wanted AS (FROM _findings SEMI JOIN (SELECT unnest($ids::VARCHAR[]) AS id) USING (id)),
read AS (
    SELECT DISTINCT s.id, v.version
    FROM (FROM _suspects SEMI JOIN wanted USING (id)) s
    JOIN _versions v ON (v.scope, v.channel, v.source, v.hash) = (s.owning_scope, s.channel, s.source, s.hash)
        AND (v.key = s.key OR s.key LIKE 'sha256:%')
),
named AS (SELECT id, version FROM (FROM wanted ANTI JOIN read USING (id)) JOIN _versions USING (version_id))
SELECT f.id, f.entry, coalesce(w.old, []) AS old, {VERSION}
FROM (FROM read UNION FROM named) x JOIN wanted f USING (id) JOIN _versions v USING (version)
LEFT JOIN _contents c USING (version) LEFT JOIN _finding_values w USING (id)
ORDER BY f.id, v.since_ns
"""


@dataclass(frozen=True)
class Target:
    scope: str
    channel: str
    source: str
    key: str
    hash: str | None  # set if it is the whole version
    entry: str | None  # None for a whole version that has several entries, or no text
    finding: str | None
    artifact: int
    places: int  # how often the entry stands in the version


def of_findings(tables: Tables, ids: list[str]) -> Iterator[Target]:
    for row in tables.query(_AT_FAULT, {"ids": ids}).iter_rows(named=True):
        text, entry = row["text"] or "", row["entry"]
        entries = entries_of(text)
        if entry and entry_edits.without(text, [entry]) is not text:
            yield of_version(row, entry, row["id"])
        elif len(entries) > 1 and (old := [one for one in entries if mentions(one, tuple(row["old"]))]):
            yield from (of_version(row, one, row["id"]) for one in old)
        elif not entry or len(entries) < 2 or all(one in " ".join(entry.split()) for one in entries):
            yield of_version(row, None, row["id"])


def of_version(row: Row, entry: str | None, finding: str | None = None) -> Target:
    """`row` has the columns of VERSION. With no entry, the target is all of it."""
    text = row["text"] or ""
    is_whole = entry is None or entry_edits.without(text, [entry]) is UNSET
    if entry is None and len(entries := entries_of(text)) == 1:
        entry = entries[0]
    places = sum(one.text == entry for one in parsed_entries(text))
    place = row["scope"], row["channel"], row["source"], row["key"]
    return Target(*place, row["hash"] if is_whole else None, entry, finding, row["artifact"], places)
