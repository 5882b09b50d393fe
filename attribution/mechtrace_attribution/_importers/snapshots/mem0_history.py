"""Reads mem0's `history.db`, which has a row for each change and does not say whose memory it was."""

from pathlib import Path
from typing import Any

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._importers import sqlite
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.snapshots.snapshot import (
    MAX_MEMORIES,
    Entry,
    Name,
    Snapshot,
    check_count,
    in_order,
    plain,
)
from mechtrace_attribution._importers.snapshots.times import time_of
from mechtrace_attribution._importers.values import keyword, string

NAME = "mem0 history"
_READ = ("memory_id", "new_memory", "event", "created_at", "updated_at")
COLUMNS = frozenset(f"history.{name}" for name in _READ)


def read(path: Path, job: Job) -> Snapshot:
    try:
        with sqlite.opened(path) as db:
            check_count(path, db.execute("SELECT count(*) FROM history").fetchone()[0])
            query = f"SELECT rowid, {', '.join(_READ)} FROM history ORDER BY rowid LIMIT {MAX_MEMORIES}"
            rows = db.execute(query).fetchall()
    except sqlite.ERRORS as error:
        raise MechtraceError(f"{path}: not a readable mem0 database: {error}") from None
    entries, latest = [], 0
    changed: dict[Name, int] = {}
    for number, *row in rows:
        try:
            entry = _entry(*row)
        except ValueError as error:
            job.report(path, None, f"row {number} of history: {error}")
            continue
        # A row with no time follows all before it, and no row comes before an earlier one of its memory.
        changed[entry.name] = time = max(entry.time or latest, changed.get(entry.name, 0))
        latest = max(latest, time)
        entries.append(entry._replace(time=time))
    return Snapshot(NAME, path, path.stat().st_mtime_ns, past=in_order(entries), source="mem0")


def _entry(key: Any, text: Any, event: Any, created: Any, updated: Any) -> Entry:
    if (event := keyword(event)) not in ("add", "update", "delete"):
        raise ValueError("its event is not ADD, UPDATE or DELETE")
    if not key or not (string(text) or event == "delete"):
        raise ValueError("it has no memory_id or no new_memory")
    # In a later row, `created_at` is still the time when the memory was added.
    time = time_of((created or updated) if event == "add" else updated)
    return Entry(Name(str(key)), None if event == "delete" else plain(text), time, bool(time))
