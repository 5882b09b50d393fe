"""The audit of a store, or of a slice of it."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from mechtrace_attribution._audit.analysis import Analysis

# pathway and use_rate rest on whether a memory was used, which is not measured.
_SCORES = ("pathway", "read_rate", "use_rate", "freshness")
_IN_SLICE = "coalesce(scope = $scope, $scope IS NULL) AND coalesce({time} >= $since::TIMESTAMPTZ, true)"

_TOTALS = f"""
SELECT
    *
FROM
    (SELECT count(*) AS runs, count(*) FILTER (lost_reads OR lost_writes) AS incomplete_runs,
        count(*) FILTER (NOT finished) AS unfinished_runs
    FROM _runs WHERE {_IN_SLICE.format(time="_time(end_ns)")}) r,
    (SELECT count(*) AS spans, count(*) FILTER (run_id IS NULL) AS spans_outside_runs
    FROM spans WHERE {_IN_SLICE.format(time="end_time")}) s,
    (SELECT count(*) FILTER (is_read) AS reads, count(*) FILTER (NOT is_read) AS writes,
        count(*) FILTER (is_read AND items IS NULL AND NOT failed) AS unobservable_reads,
        count(*) FILTER (NOT scope_known) AS unscoped_events
    FROM _events WHERE {_IN_SLICE.format(time="_time(end_ns)")}) e
"""

_COUNTS = f"""
SELECT score, count(*) FILTER (good) AS good, count(*) AS total
FROM (
    SELECT score, bool_and(good) AS good FROM _measures
    WHERE {_IN_SLICE.format(time="_time(at_ns)")}
    GROUP BY score, unit
)
GROUP BY score
"""

_EVIDENCE = """
WITH
shown AS (SELECT * FROM evidence WHERE finding_id = $id),
finding AS (SELECT key, version_id FROM findings WHERE id = $id),
items AS (
    SELECT trace_id, span_id, content, 0 AS rank FROM reads SEMI JOIN finding USING (version_id)
    UNION ALL SELECT trace_id, span_id, content, 1 FROM reads SEMI JOIN finding USING (key)
    UNION ALL SELECT trace_id, span_id, content, if(key = (SELECT key FROM finding), 0, 2) FROM writes
    WHERE NOT deletes OR key = (SELECT key FROM finding)
)
SELECT s.* EXCLUDE (finding_id), i.content
FROM shown s LEFT JOIN items i USING (trace_id, span_id)
QUALIFY row_number() OVER (PARTITION BY s.trace_id, s.span_id, s.role ORDER BY i.rank) = 1
ORDER BY s."time", s.at_fault
"""

_NEW = """
WITH
new AS (SELECT run_id, kind, tool_name FROM _spans SEMI JOIN _given USING (trace_id, span_id)),
by_run AS (SELECT run_id, count(*) AS spans FROM new WHERE kind <> 'score' GROUP BY run_id)
SELECT
    (SELECT count(*) FROM _runs JOIN by_run USING (run_id, spans)) AS runs,
    count(*) AS spans,
    count(tool_name) AS tool_calls
FROM new
"""


@dataclass(frozen=True)
class Audit:
    findings: pl.DataFrame
    # None where there was nothing to measure.
    scores: dict[str, float | None]
    # For each score that was measured: (numerator, denominator).
    score_counts: dict[str, tuple[int, int]]
    runs: int
    spans: int
    reads: int
    writes: int
    unobservable_reads: int
    unscoped_events: int
    incomplete_runs: int
    unfinished_runs: int
    spans_outside_runs: int

    def groups(self) -> list[pl.DataFrame]:
        """The findings by kind and cause across scopes, worst first. Mended ones form their own groups."""
        return sorted(
            self.findings.partition_by("active", "kind", "cause"),
            key=lambda group: (
                not group["active"][0],
                ("error", "warning", "hint").index(group["severity"][0]),
                -group["failed_runs"].sum(),
            ),
        )

    def hint_rate(self) -> str | None:
        """The hints as one sentence: in a large store most items are rarely wanted, and that is no fault."""
        hints = len(self.findings.filter(severity="hint", kind="never_read"))
        if not hints:
            return None
        total = self.score_counts["read_rate"][1]
        return (
            f"{hints:,} of {total:,} versions ({hints / total:.0%}) went unread while reads returned others."
        )

    def limits(self) -> list[str]:
        """What the audit could not see, a sentence each."""
        sentences = (
            (
                self.unobservable_reads,
                "read",
                "not observable, so what may have been loaded is never called unread",
            ),
            (self.unscoped_events, "memory event", "of unknown scope, and not judged: use scope= or mt.bind"),
            (self.incomplete_runs, "run", "missing spans, so no finding rests on what is absent there"),
            (self.unfinished_runs, "run", "unfinished: still going, killed, or only partly imported"),
            (self.spans_outside_runs, "span", "outside any run"),
        )
        return [f"{n:,} {noun}{' is' if n == 1 else 's are'} {rest}." for n, noun, rest in sentences if n]


def audit(analysis: Analysis, scope: str | None, since: datetime | None) -> Audit:
    within = {"scope": scope, "since": since and since.astimezone().isoformat()}
    counts = {score: (good, total) for score, good, total in analysis.query(_COUNTS, within).iter_rows()}
    return Audit(
        findings=analysis.query(f"FROM findings WHERE {_IN_SLICE.format(time='last_seen')}", within),
        scores={name: counts[name][0] / counts[name][1] if name in counts else None for name in _SCORES},
        score_counts=counts,
        **analysis.query(_TOTALS, within).row(0, named=True),
    )


def evidence(analysis: Analysis, finding_id: str) -> pl.DataFrame:
    return analysis.query(_EVIDENCE, {"id": finding_id})


def count_new(analysis: Analysis, new_spans: pl.DataFrame) -> dict[str, int]:
    """A run is new if all its spans are."""
    analysis.provide("_given", new_spans)
    return analysis.query(_NEW, audit=False).row(0, named=True)
