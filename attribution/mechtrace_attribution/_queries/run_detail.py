"""A list of runs, one run's tree and one span's payload: three reads of very different cost."""

import json
from dataclasses import dataclass
from typing import Any

import polars as pl

from mechtrace._interface import READ_KINDS, WRITE_KINDS
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries.tree import in_tree_order
from mechtrace_attribution._store.rows import events_in

_RUNS = """
SELECT r.* REPLACE (left(input, 200) AS input, left(output, 200) AS output), coalesce(f.n, 0) AS findings
FROM runs r
LEFT JOIN (
    SELECT run_id, count(*) AS n
    FROM (SELECT unnest(run_ids) AS run_id FROM _findings WHERE severity <> 'hint')
    GROUP BY run_id
) f USING (run_id)
ORDER BY start_time DESC, run_id
"""

_RUN_IDS = """
SELECT run_id, pruned FROM _runs WHERE starts_with(run_id, $id) ORDER BY run_id <> $id, pruned, run_id LIMIT 4
"""

# Segments are roughly in order of time, so with these bounds the wide columns of few row groups are read.
_EXTENT = """
SELECT coalesce(min(start_ns - early_ns), 0) AS first, coalesce(max(end_ns + late_ns), _never()) AS last
FROM _runs WHERE run_id = $run
"""

_TREE = """
WITH
own_events AS MATERIALIZED (
    SELECT event, trace_id, span_id, is_read, failed, intervention, if(is_read, items, NULL) AS items
    FROM _events WHERE run_id IS NOT DISTINCT FROM $run AND NOT inferred
),
faults AS (
    SELECT o.trace_id, o.span_id, list(DISTINCT f.kind ORDER BY f.kind) AS kinds
    FROM _occurrences o JOIN _findings f USING (id)
    WHERE f.severity <> 'hint' AND o.run_id IS NOT DISTINCT FROM $run
    GROUP BY ALL
)
SELECT
    s.span_id, s.parent_id, s.name, s.kind, s.start_time, s.duration_ms, s.failed, s.error,
    -- A tool call's first text argument; else the query or the input.
    left(CASE
        WHEN s.kind = 'tool' THEN nullif(regexp_extract(s.input, '":"((?:[^"\\\\]|\\\\.){1,100})', 1), '')
        WHEN s.kind <> 'llm' AND s.tool_name IS NULL THEN coalesce(s.query, s.input)
        ELSE s.query
    END, 100) AS preview,
    e.items AS hits,
    coalesce(e.is_read AND e.items IS NULL AND NOT e.failed, false) AS unobservable,
    coalesce(w.keys, []) AS withheld,
    coalesce(contains(e.intervention, '"quarantined":true'), false) AS quarantined,
    coalesce(f.kinds, []) AS findings,
    s.trace_id, s.start_ns, s.end_ns,
    coalesce(s.span_id = r.span_id AND s.trace_id = r.trace_id, false) AS is_root
FROM spans s
LEFT JOIN (FROM _runs WHERE run_id = $run) r USING (run_id)
LEFT JOIN own_events e ON e.trace_id = s.trace_id AND e.span_id = s.span_id
LEFT JOIN (
    SELECT trace_id, span_id, list(concat(
        coalesce(w.key, _hash_key(w.hash)),
        if(contains(intervention, '"trimmed":'), ': ' || left(w.content, 40), '')
    )) AS keys
    FROM _withheld w JOIN own_events USING (event) GROUP BY ALL
) w ON w.trace_id = s.trace_id AND w.span_id = s.span_id
LEFT JOIN faults f ON f.trace_id = s.trace_id AND f.span_id = s.span_id
WHERE s.run_id IS NOT DISTINCT FROM $run AND s.kind <> 'score' AND s.start_ns BETWEEN $first AND $last
ORDER BY s.start_ns, s.end_ns, s.span_id
"""

_THIS_SPAN = "trace_id = $trace AND span_id = $span"

_READS = f"""
SELECT r.*, u.delivered, u.used, u.words, u.use_span_id, u.use_tool
FROM (FROM reads WHERE {_THIS_SPAN}) r
LEFT JOIN (FROM uses WHERE run_id = $run) u ON u.version_id = r.version_id AND r.kind <> 'skill_list'
ORDER BY r.item
"""

_READERS = """
SELECT v.version_id, l.run_id, e.span_id, _time(e.start_ns) AS start_time
FROM _links l JOIN _versions v USING (version) JOIN _events e ON e.event = l.event
WHERE v.version_id IN (SELECT unnest($versions::VARCHAR[])) AND NOT l.offer
ORDER BY start_time
"""

_FINDINGS = f"""
SELECT f.*, e.role, e.at_fault
FROM findings f JOIN (FROM evidence WHERE {_THIS_SPAN}) e ON e.finding_id = f.id
ORDER BY e.at_fault DESC, f.severity = 'hint', f.id
"""


@dataclass(frozen=True)
class SpanDetail:
    """One span's payload, with its items, their lineage and its findings."""

    span: dict[str, Any]  # a row of the spans view
    events: list[dict[str, Any]]
    reads: pl.DataFrame  # its rows of the reads view, with delivery and use
    writes: pl.DataFrame  # its rows of the writes view
    readers: pl.DataFrame  # the reads of the versions that it made
    findings: pl.DataFrame


@dataclass(frozen=True)
class Pathway:
    """A run's pathway score, and the reads and uses that explain it."""

    score: float | None
    explanation: str
    chain: pl.DataFrame  # the run's rows of the uses view, for versions from earlier runs


_EXPLANATIONS = {
    "used": "it read and used a current version from an earlier run",
    "read": "it read a current version from an earlier run, and shows no sign of using it",
    "stale": "it read or used something stale",
    "not_read": "its scope held something to recall, and it read no current version",
    "unknown": "what it read was withheld, was not recorded, or has no text",
    None: "its scope held nothing to recall, or no text was kept",
}


def pathway(tables: Tables, run_id: str) -> Pathway:
    this = {"run": whole_id(tables, run_id)}
    scored = tables.query("SELECT pathway, reason FROM pathways WHERE run_id = $run", this)
    score, reason = scored.row(0) if len(scored) else (None, None)
    query = "FROM uses WHERE run_id = $run AND from_earlier_run ORDER BY used DESC, read_time, key"
    return Pathway(score, _EXPLANATIONS[reason], tables.query(query, this))


def runs(tables: Tables) -> pl.DataFrame:
    return tables.query(_RUNS)


def whole_id(tables: Tables, run_id: str) -> str:
    runs = tables.query(_RUN_IDS, {"id": run_id.strip()})
    if runs.is_empty() or not run_id.strip():
        raise MechtraceError(f"no run has the id {run_id!r}")
    first, pruned = runs.row(0)
    if pruned:
        raise MechtraceError(f"run {first} was pruned: only the lineage of what it stored and read is kept")
    found: list[str] = runs.filter(~pl.col("pruned"))["run_id"].to_list()
    if len(found) > 1 and found[0] != run_id:
        raise MechtraceError(f"several runs start with {run_id!r}, such as {', '.join(found)}")
    return found[0]


def run(tables: Tables, run_id: str) -> dict[str, Any]:
    this = {"run": whole_id(tables, run_id)}
    row = tables.query("FROM runs WHERE run_id = $run", this).row(0, named=True)
    return row | {"labels": json.loads(row["labels"] or "{}")}


def extent(tables: Tables, run_id: str | None) -> dict[str, int]:
    """The `first` and `last` time at which a span of the run may start."""
    return tables.query(_EXTENT, {"run": run_id}).row(0, named=True)


def tree(tables: Tables, run_id: str | None) -> pl.DataFrame:
    this = {"run": None if run_id is None else whole_id(tables, run_id)}
    return in_tree_order(tables.query(_TREE, this | extent(tables, this["run"])))


def findings(tables: Tables, run_id: str) -> pl.DataFrame:
    return tables.query("FROM findings WHERE list_contains(run_ids, $run)", {"run": run_id})


def reads(tables: Tables, run_id: str) -> pl.DataFrame:
    this = {"run": whole_id(tables, run_id)}
    return tables.query("FROM reads WHERE run_id = $run ORDER BY start_time, span_id, item", this)


def span(tables: Tables, trace_id: str, span_id: str) -> SpanDetail:
    this = {"trace": trace_id, "span": span_id}
    stored = tables.query(f"SELECT start_ns, rest FROM _stored WHERE {_THIS_SPAN}", this)
    if stored.is_empty():
        raise MechtraceError(f"no span has the id {span_id!r}")
    start, rest = stored.row(0)
    found = tables.query(f"FROM spans WHERE {_THIS_SPAN} AND start_ns = $start", this | {"start": start})
    if found.is_empty():
        raise MechtraceError(f"span {span_id} was pruned: only the lineage of what it stored or read is kept")
    row = found.row(0, named=True)
    reads = writes = readers = pl.DataFrame()
    if row["kind"] in READ_KINDS or row["kind"] == "llm":  # a prompt may show a read that was not traced
        reads = tables.query(_READS, this | {"run": row["run_id"]})
    if row["kind"] in WRITE_KINDS:
        writes = tables.query(f"FROM writes WHERE {_THIS_SPAN} ORDER BY item", this)
        readers = tables.query(_READERS, {"versions": writes["version_id"].to_list()})
    return SpanDetail(
        span=row | {name: json.loads(row[name] or "{}") for name in ("attributes", "resource")},
        events=events_in(rest),
        reads=reads,
        writes=writes,
        readers=readers,
        findings=tables.query(_FINDINGS, this),
    )
