"""A bucket's tables about entries: those that were judged outdated, and those that a snapshot has twice."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from mechtrace._interface import content_hash
from mechtrace_attribution._audit import entry_history
from mechtrace_attribution._audit.database import Database
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.text.mentions import Text, copy_in
from mechtrace_attribution._audit.text.replacements import replacements
from mechtrace_attribution._store.judgements import LOCAL

# A long document has many pairs that are alike and few that conflict, so it takes a surer judge.
_LONG_DOCUMENT, _SURE = 25, 0.9
_ABOUT_AN_ENTRY = {"about": pl.String, "entry": pl.String, "other_entry": pl.String}
# One row for each pair of entries that was judged outdated, or overruled with a score of 0.
_JUDGED: dict[str, Any] = _ABOUT_AN_ENTRY | {
    **dict.fromkeys(("old", "new", "origin", "until_ns"), pl.Int64),
    **dict.fromkeys(("is_conflict", "both_current"), pl.Boolean),
    "versions": pl.List(pl.Int64),  # those that hold the older entry
    "score": pl.Float64,
    "pair": pl.String,
}
# One row for each current entry of a snapshot that says just what an earlier one does.
_DOUBLED = _ABOUT_AN_ENTRY | {"version": pl.Int64, "original": pl.Int64}
_SCOPES = """
CREATE TABLE _chosen_scopes AS
SELECT scope FROM _own_scopes WHERE scope IN (SELECT unnest(?::VARCHAR[]) UNION SELECT scope FROM _snapshots)
"""


def add(tables: Database) -> None:
    """Makes `_judged` and `_doubled`."""
    judgements = defaultdict(list)
    for scope, *judgement in tables.inputs.judgements.pairs:
        judgements[scope].append(judgement)
    judged: list[dict[str, Any]] = []
    doubled: list[dict[str, Any]] = []
    snapshots = set(tables.query("SELECT run_id FROM _snapshots")["run_id"])
    if judgements or snapshots:
        tables.db.execute(_SCOPES, [list(judgements)])
        for scope, history in entry_history.by_scope(tables.query(entry_history.VERSIONS)):
            rows = list(_judged(history, judgements[scope]))
            rows = _surest(rows) if tables.inputs.judgements.judge == LOCAL else rows
            judged += [*rows, *_copies(rows, history)]
            doubled += _doubled([one for one in history if one.last["run_id"] in snapshots])
    tables.add("_judged", pl.DataFrame({name: [row[name] for row in judged] for name in _JUDGED}, _JUDGED))
    tables.add("_doubled", pl.DataFrame(doubled, _DOUBLED))


def _judged(history: list[StoredEntry], judgements: list[list[Any]]) -> Iterator[dict[str, Any]]:
    by_hash, by_words = defaultdict(list), defaultdict(list)
    for entry in history:
        by_hash[entry.hash].append(entry)
        by_words[entry.heading, entry.words].append(entry)
    for older_hash, newer_hash, score in judgements:
        for older in by_hash[older_hash]:
            for newer in by_hash[newer_hash]:
                is_doubtful = newer.first["entries"] > _LONG_DOCUMENT and 0 < score < _SURE
                if entry_history.may_outdate(newer, older) and not is_doubtful:
                    again = (one for one in by_words[older.heading, older.words] if one.order > newer.order)
                    yield _row(older, newer, next(again, None)) | {"score": score}


def _surest(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The local judge spreads a denial over its neighbours, so only an entry's best score counts."""
    best: dict[tuple[str, bool], float] = defaultdict(float)
    keys = [(row["entries"][1].hash, row["is_conflict"]) for row in rows]
    for key, row in zip(keys, rows, strict=True):
        best[key] = max(best[key], row["score"])
    return [row for key, row in zip(keys, rows, strict=True) if row["score"] in (0, best[key])]


def _copies(rows: list[dict[str, Any]], history: list[StoredEntry]) -> Iterator[dict[str, Any]]:
    """Another entry of the same file that gives the old value to the same subject is outdated as well."""
    by_version = defaultdict(list)
    for entry in history if rows else ():
        for version in entry.versions:
            by_version[version["version"]].append(entry)
    settled = {row["entries"] for row in rows}
    for row in filter(operator.itemgetter("score"), rows):
        older, newer = row["entries"]
        changes = replacements(older.text, newer.text, is_judged=True)
        for entry in by_version[row["old"]] if changes else ():
            if (entry, newer) in settled or not entry.outlives(newer):
                continue
            is_copy = any(one.value in entry.text and copy_in(one, Text(entry.text), "") for one in changes)
            if is_copy and entry_history.may_outdate(newer, entry):
                settled.add((entry, newer))
                yield _row(entry, newer, None) | {"pair": row["pair"], "score": row["score"]}


def _row(older: StoredEntry, newer: StoredEntry, again: StoredEntry | None) -> dict[str, Any]:
    """`again` is a still later entry that says what the older did, which then holds once more."""
    earlier = [one for one in older.versions if one["since_ns"] < newer.first["since_ns"]]
    until_ns = min(older.until_ns, newer.until_ns)
    return (
        _about(older, newer)
        | {
            "old": (earlier[-1] if earlier else older.first)["version"],
            "entries": (older, newer),  # no column of the table
            "origin": older.first["version"],
            "new": newer.first["version"],
            "until_ns": until_ns if again is None else min(until_ns, again.first["since_ns"]),
            "is_conflict": older.outlives(newer),
            "both_current": older.is_current and newer.is_current and again is None,
            "versions": [one["version"] for one in older.versions[max(len(earlier) - 1, 0) :]],
            "pair": f"{older.hash} {newer.hash}",
        }
    )


def _doubled(history: list[StoredEntry]) -> Iterator[dict[str, Any]]:
    first: dict[tuple[str, str], StoredEntry] = {}
    for entry in history:
        length = len(entry.words.split())
        if not entry.is_current or entry.is_history or entry.first["channel"] != "memory" or length < 3:
            continue
        # A short entry takes its subject from its heading.
        original = first.setdefault((entry.heading if length < 6 else "", entry.words), entry)
        # Two whole memories with the very same text are found by their hashes.
        is_found = original is entry or (original.is_whole and entry.is_whole and original.text == entry.text)
        if not is_found and entry_history.may_share_a_subject(original, entry):
            versions = {"version": entry.last["version"], "original": original.last["version"]}
            yield _about(entry, original) | versions


def _about(entry: StoredEntry, other: StoredEntry) -> dict[str, Any]:
    """`about` keeps a finding's id the same through a file's versions. Without it, the version gives it."""
    place = "\x1f".join(entry.first[name] for name in ("own_scope", "channel", "source", "key"))
    about = None if entry.is_whole else content_hash(f"{place}\x1f{entry.statement}")
    return {"about": about, "entry": entry.text, "other_entry": other.text}
