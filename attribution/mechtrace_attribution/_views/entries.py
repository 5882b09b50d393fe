"""The entries that a run added or an artifact holds, with where each came from and how far it spread."""

from dataclasses import asdict
from typing import Any

import polars as pl

from mechtrace_attribution._views.artifact import Name
from mechtrace_attribution._views.snapshot import Snapshot

_ENTRIES = """
WITH
chosen AS MATERIALIZED (FROM entries WHERE {}),
spread AS MATERIALIZED (FROM entry_reads WHERE entry_id IN (SELECT entry_id FROM chosen)),
named AS (SELECT DISTINCT ON (entry_id) entry_id, scope, channel, source, key, text FROM entries),
derived AS (
    SELECT s.entry_id, list(DISTINCT n ORDER BY n) AS derived
    FROM spread s JOIN named n ON n.entry_id = s.read_entry_id AND n.entry_id <> s.entry_id
    GROUP BY ALL
),
readers AS (
    SELECT entry_id, list(run_id ORDER BY read_time, run_id) AS read_by
    FROM (
        SELECT entry_id, run_id, min(read_time) AS read_time FROM spread WHERE run_id IS NOT NULL GROUP BY ALL
    )
    GROUP BY entry_id
)
SELECT c.*, p.key AS origin_key, coalesce(d.derived, []) AS derived, coalesce(r.read_by, []) AS read_by
FROM (SELECT *, row_number() OVER () AS position FROM chosen) c
LEFT JOIN named p ON p.entry_id = c.origin_entry_id
LEFT JOIN derived d ON d.entry_id = c.entry_id
LEFT JOIN readers r ON r.entry_id = c.entry_id
ORDER BY position
"""


def of_run(store: Snapshot, run_id: str) -> pl.DataFrame:
    return store.query(_ENTRIES.format("run_id = $run"), {"run": run_id}).drop("position")


def of_artifact(store: Snapshot, name: Name) -> pl.DataFrame:
    """Those that came from a tool are first, and those that have ended last."""
    this = "scope = $scope AND channel = $channel AND source = $source AND key = $key"
    found = store.query(_ENTRIES.format(this), asdict(name)).drop("position")
    return found.sort("is_current", pl.col("origin").eq_missing("tool"), descending=True, maintain_order=True)


def origin_of(entry: dict[str, Any]) -> str:
    if entry["origin"] == "tool":
        return f"the result of {entry['origin_tool']}" if entry["origin_tool"] else "a retrieved document"
    if entry["origin"] == "memory":
        return f"memory {entry['origin_key']}" if entry["origin_key"] else "session history"
    return {"user": "the user", "model": "the model alone"}.get(entry["origin"], "an unknown source")
