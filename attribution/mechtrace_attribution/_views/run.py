"""One run: its tree as columns, the span to open on, and what findings and blame say of it."""

import functools
from dataclasses import dataclass
from typing import Any

import polars as pl

from mechtrace._interface import conventions, decoded, mapping
from mechtrace_attribution._blame import expectations
from mechtrace_attribution._queries.tree import with_placeholders
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._views.snapshot import Snapshot

_TREES_KEPT = 16
_LONG_RUNS = "SELECT run_id FROM _runs WHERE spans >= 10000 ORDER BY end_ns DESC LIMIT 4"

# For a stale use, the span at fault is the answer; `event` is the read that brought the old value.
_FAULTS = """
SELECT o.run_id, o.id, if(e.run_id = o.run_id, e.span_id, o.span_id) AS span_id,
    coalesce(e.is_read AND e.run_id = o.run_id, false) AS is_read, f.kind, f.severity, f.active, f.evidence,
    upper(f.sentence[1]) || f.sentence[2:] AS message,
    o.version_id, w.run_id AS write_run_id, w.span_id AS write_span_id
FROM _occurrences o JOIN _findings f USING (id) LEFT JOIN _events e ON e.event = o.event
LEFT JOIN _versions v ON v.version = o.version AND v.traced LEFT JOIN _events w ON w.event = v.event
WHERE f.severity <> 'hint'
ORDER BY f.evidence <> 'confirmed', f.severity <> 'error', NOT e.is_read, o.seen_ns, o.id
"""

_SUSPECTS = """
SELECT s.run_id, s.key, s.hash, f.kind FROM _suspects s JOIN _findings f USING (id) WHERE f.severity <> 'hint'
"""

_CULPRIT_READS = """
SELECT c.run_id, e.span_id, l.key, l.hash, 'culprit' AS kind
FROM _culprits c JOIN _links l USING (run_id, channel, source) JOIN _events e USING (event)
WHERE c.key IN (l.key, _hash_key(l.hash))
ORDER BY e.start_ns
"""

_WITHHELD = """
SELECT coalesce(w.key, _hash_key(w.hash)) AS key, w.content
FROM _withheld w JOIN _events e USING (event) WHERE e.trace_id = $trace AND e.span_id = $span
"""


@dataclass(frozen=True)
class Tree:
    spans: pl.DataFrame  # Store.tree, with a row of the kind "missing" for each parent that is not there
    opens_at: int


def prepare(store: Snapshot) -> None:
    for sql in (_FAULTS, _SUSPECTS, _CULPRIT_READS):
        _in_run(store, sql, None)
    for run_id in store.query(_LONG_RUNS)["run_id"]:
        tree(store, run_id)


def faults(store: Snapshot, run_id: str | None) -> pl.DataFrame:
    """The findings that showed in a run, worst first, each with the span to look at."""
    return _in_run(store, _FAULTS, run_id).unique("id", keep="first", maintain_order=True)


def old_values(store: Snapshot, span: dict[str, Any]) -> pl.DataFrame:
    """The writes of the old values that this read brought back, perhaps inside other items."""
    here = _in_run(store, _FAULTS, span["run_id"]).filter(
        "is_read", kind="stale_use", span_id=span["span_id"]
    )
    return here.drop_nulls("write_span_id").unique("version_id", keep="first", maintain_order=True)


def suspects(store: Snapshot, run_id: str | None) -> dict[tuple[str, str | None], list[str]]:
    """For each (key, hash) that the run read and that is objected to: the kinds of finding, or "culprit"."""
    found: dict[tuple[str, str | None], list[str]] = {}
    for sql in (_CULPRIT_READS, _SUSPECTS):
        items = _in_run(store, sql, run_id).select("key", "hash", "kind").unique(maintain_order=True)
        for key, content_hash, kind in items.iter_rows():
            found.setdefault((key, content_hash), []).append(kind)
    return found


def verdicts(store: Snapshot, run_id: str) -> list[Verdict]:
    return [verdict for verdict in store.once("run verdicts", store.verdicts) if verdict.blamed_run == run_id]


def rejected_by_default(store: Snapshot, run_id: str) -> tuple[str, ...]:
    """What a blame or a case of the run takes for a wrong answer, if it is told nothing."""
    return store._ask(expectations.old_values, run_id)


def is_incomplete(store: Snapshot, run: dict[str, Any]) -> bool:
    """Whether it has fewer reads or writes than it counted, or a span whose parent is missing."""
    return bool(run["incomplete"] or (tree(store, run["run_id"]).spans["kind"] == "missing").any())


def is_quarantined(span: dict[str, Any]) -> bool:
    return bool(mapping(decoded(span["attributes"].get(conventions.INTERVENTION))).get("quarantined"))


def withheld(store: Snapshot, span: dict[str, Any]) -> pl.DataFrame:
    return store.query(_WITHHELD, {"trace": span["trace_id"], "span": span["span_id"]})


def tree(store: Snapshot, run_id: str | None) -> Tree:
    """Takes a whole id."""
    kept = store.once("trees", lambda: functools.lru_cache(_TREES_KEPT)(functools.partial(_tree, store)))
    return kept(run_id)


def _tree(store: Snapshot, run_id: str | None) -> Tree:
    culprits = _in_run(store, _CULPRIT_READS, run_id)["span_id"]
    spans = with_placeholders(store.tree(run_id)).with_columns(
        culprit=pl.col("span_id").is_in(culprits.implode())
    )
    # The error that ended the run began in the deepest span that has it. Others may have been caught.
    fatal = spans.filter("failed", pl.col("error") == pl.col("error").first()).sort("depth", descending=True)
    origins = pl.concat([fatal, spans.filter("failed", errors_below=0)])["span_id"]
    wanted = (*culprits.head(1), *faults(store, run_id)["span_id"].head(1), *origins.head(1))
    places = (spans["span_id"].index_of(span_id) for span_id in wanted)
    return Tree(spans, next((place for place in places if place is not None), 0))


def _in_run(store: Snapshot, sql: str, run_id: str | None) -> pl.DataFrame:
    return store.once(sql, lambda: store.query(sql)).filter(pl.col("run_id").eq_missing(run_id))
