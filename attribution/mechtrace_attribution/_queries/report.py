"""The audit of a store, or of a slice of it."""

from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from mechtrace_attribution._audit import mapping_check
from mechtrace_attribution._audit.registry import TEXT_KINDS
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._queries import coverage, judged, scores
from mechtrace_attribution._queries.coverage import Coverage
from mechtrace_attribution._queries.scores import IN_SCOPE, IN_SLICE
from mechtrace_attribution._wording import plural

_COUNTS = (
    *("spans", "spans_outside_runs", "reads", "writes"),
    *("unobservable_reads", "unscoped_events", "versions_without_text", "versions_cut", "pruned_writes"),
)
_COSTS = ("memory_tokens", "unused_tokens", "unused_share", "input_tokens")
_TOTALS = f"""
FROM (
    SELECT count(*) AS runs, count(*) FILTER (lost_reads OR lost_writes) AS incomplete_runs,
        count(*) FILTER (NOT finished) AS unfinished_runs,
        count(*) FILTER (run_id IN (FROM _intervened)) AS withheld_runs,
        count(*) FILTER (run_id IN (SELECT run_id FROM _recorded WHERE at_limit)) AS runs_at_limit,
        count(*) FILTER (run_id IN (SELECT run_id FROM _recorded WHERE snapshot)) AS snapshot_runs
    FROM _runs WHERE NOT pruned AND {IN_SLICE.format(time="_time(end_ns)")}
), (
    SELECT {", ".join(f"coalesce(sum({name}), 0)::BIGINT AS {name}" for name in _COUNTS)},
        sum(memory_tokens)::BIGINT AS memory_tokens, sum(unused_tokens)::BIGINT AS unused_tokens,
        sum(unused_tokens) / sum(used_tokens + unused_tokens) AS unused_share,
        sum(input_tokens)::BIGINT AS input_tokens
    FROM (SELECT *, owning_scope AS scope FROM _tally) WHERE {IN_SLICE.format(time="_time(ns)")}
)
"""

# A finding about a shared item is also that of each scope whose runs it touched.
_FINDINGS = f"""
FROM findings
WHERE coalesce(last_seen >= $since::TIMESTAMPTZ, true) AND CASE WHEN $scope IS NULL OR {IN_SCOPE} THEN true
    ELSE list_has_any(run_ids, (SELECT coalesce(list(run_id), []) FROM _runs WHERE {IN_SCOPE})) END
"""

_EVIDENCE = """
WITH
shown AS (SELECT * FROM evidence WHERE finding_id = $id),
finding AS (SELECT kind, key, version_id FROM findings WHERE id = $id),
items AS (
    SELECT trace_id, span_id, content, 0 AS rank FROM reads SEMI JOIN finding USING (version_id)
    UNION ALL SELECT trace_id, span_id, content, 1 FROM reads SEMI JOIN finding USING (key)
    UNION ALL SELECT trace_id, span_id, content, if(key = (SELECT key FROM finding), 0, 2) FROM writes
    WHERE NOT deletes OR key = (SELECT key FROM finding)
    UNION ALL SELECT trace_id, span_id, content, 3 FROM reads SEMI JOIN (
        SELECT v.version_id FROM _occurrences o JOIN _old_value_holders h ON h.old = o.version
        JOIN _versions v ON v.version = h.version WHERE o.id = $id
    ) USING (version_id)
    UNION ALL SELECT trace_id, span_id, shown, 4 FROM _actions WHERE (SELECT kind FROM finding) = 'stale_use'
    UNION ALL SELECT trace_id, span_id, input, 5 FROM runs
)
SELECT s.* EXCLUDE (finding_id), i.content
FROM shown s LEFT JOIN items i USING (trace_id, span_id)
QUALIFY row_number() OVER (PARTITION BY s.trace_id, s.span_id, s.role ORDER BY i.rank, i.content) = 1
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
    """A store's findings, scores and totals, and what could not be checked."""

    findings: pl.DataFrame
    # None where there was nothing to measure.
    scores: dict[str, float | None]
    # For each score that was measured: (numerator, denominator).
    score_counts: dict[str, tuple[float, int]]
    score_intervals: dict[str, tuple[float, float]]
    # memory_tokens, unused_tokens, unused_share and input_tokens; each None where it is not known.
    cost: dict[str, float | None]
    # The kinds of finding that could not be judged for some versions, whose text was not kept.
    unavailable: list[str]
    versions_without_text: int
    runs: int
    spans: int
    reads: int
    writes: int
    unobservable_reads: int
    unscoped_events: int
    incomplete_runs: int
    unfinished_runs: int
    spans_outside_runs: int
    # Writes of pruned runs, which are kept for lineage and are not among `writes`.
    pruned_writes: int = 0
    # For each kind: `checked`, in how many `runs`, their `share`, and the step that would `enable` the rest.
    coverage: dict[str, Coverage] = field(default_factory=dict)
    # Versions whose text passed the tracer's limit, and runs with such a text or too long to search whole.
    versions_cut: int = 0
    runs_at_limit: int = 0
    # What the mapping file names and no stored call has, a sentence each.
    mapping_warnings: list[str] = field(default_factory=list)
    # The runs that stand for an imported memory store, of which no read is known.
    snapshot_runs: int = 0
    # The judge whose judgements count, and a sentence on what was not judged, if anything.
    judge: str | None = None
    judge_note: str | None = None
    # The runs from which a quarantine, a holdout or `withhold` kept something.
    withheld_runs: int = 0

    def groups(self) -> list[pl.DataFrame]:
        """The findings by kind and cause across scopes, worst first. Fixed ones form their own groups."""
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
        hints, causes = (
            self.findings.filter(severity="hint")["kind", "cause"].to_dict(as_series=False).values()
        )
        diaries, edits = causes.count("diary"), causes.count("last_edit")
        parts = []
        if unread := hints.count("never_read") - diaries - edits:
            total = self.score_counts["read_rate"][1]
            parts.append(
                f"{unread:,} of {total:,} versions ({unread / total:.0%}) went unread in favour of others."
            )
        if diaries:
            parts.append(f"{plural(diaries, 'dated note')} went unopened.")
        if edits:
            parts.append(f"{plural(edits, 'edit')} of a skill or file that had been read went unread.")
        if excerpts := hints.count("truncated_read"):
            parts.append(f"The model read only the start of {plural(excerpts, 'item')}.")
        if unused := hints.count("never_used"):
            versions = "version was" if unused == 1 else "versions were"
            parts.append(f"{unused:,} {versions} read often with no sign of use.")
        if groups := hints.count("tool_neighbour"):
            parts.append(
                f"{groups:,} {'group' if groups == 1 else 'groups'} of tools may be mistaken for each other."
            )
        return " ".join(parts) or None

    def cost_summary(self) -> str | None:
        """What memory cost in prompts, as a sentence. It is None if no prompt was seen."""
        tokens, share, reported = (
            self.cost[name] for name in ("memory_tokens", "unused_share", "input_tokens")
        )
        if tokens is None:
            return None
        unused = "" if share is None else f"; {share:.0%} went on items never used"
        in_all = "" if reported is None else f" All model calls reported {reported:,} input tokens."
        return f"Memory put about {tokens:,} tokens into the prompts that were seen{unused}.{in_all}"

    def limits(self) -> list[str]:
        """What the audit could not see, a sentence each."""
        sentences: tuple[tuple[int, str, str], ...] = (
            (
                self.unobservable_reads,
                "read",
                "not observable, so what may have been loaded is never called unread",
            ),
            (self.unscoped_events, "memory event", "of unknown scope, and not judged: use scope= or mt.bind"),
            (self.incomplete_runs, "run", "missing spans, so no finding rests on what is absent there"),
            (self.unfinished_runs, "run", "unfinished: still going, killed, or only partly imported"),
            (self.withheld_runs, "run", "missing what was withheld, and not checked for old values"),
            (self.versions_cut, "version", "over the limit of 1,000,000 characters, and not compared"),
            (
                self.runs_at_limit,
                "run",
                "too long to read whole, so no finding rests on what is absent there",
            ),
            (self.spans_outside_runs, "span", "outside any run"),
            (self.pruned_writes, "write", "left from pruned runs, so read_rate may err high"),
        )
        if self.unavailable:
            kinds = ", ".join(self.unavailable)
            without = f"without text (hashed or masked), so there {kinds} are unavailable, not clean"
            without += ", and freshness counts only stale reads"
            sentences = (*sentences, (self.versions_without_text, "version", without))
        counts = [f"{n:,} {noun}{' is' if n == 1 else 's are'} {rest}." for n, noun, rest in sentences if n]
        if self.snapshot_runs:
            counts.append("Nothing is known about reads of the memory that was imported as it stands.")
        return self.mapping_warnings + counts


def audit(tables: Tables, scope: str | None, since: datetime | None) -> Audit:
    within = scores.slice_of(scope, since)
    measured = {row["score"]: row for row in scores.table(tables, None, scope, since).iter_rows(named=True)}
    totals = tables.query(_TOTALS, within).row(0, named=True)
    findings = tables.query(_FINDINGS, within)
    return Audit(
        findings=findings,
        coverage=coverage.measure(tables, within, set(findings["kind"].unique())),
        scores={name: measured[name]["value"] if name in measured else None for name in scores.NAMES},
        score_counts={name: (row["sum"], row["count"]) for name, row in measured.items()},
        score_intervals={name: (row["low"], row["high"]) for name, row in measured.items()},
        cost={name: totals.pop(name) for name in _COSTS},
        unavailable=list(TEXT_KINDS) if totals["versions_without_text"] else [],
        mapping_warnings=mapping_check.warnings(tables.inputs.tools, tables.query),
        judge=tables.inputs.judgements.judge,
        judge_note=judged.note(tables, scope),
        **totals,
    )


def evidence(tables: Tables, finding_id: str) -> pl.DataFrame:
    return tables.query(_EVIDENCE, {"id": finding_id})


def count_new(tables: Tables, new_spans: pl.DataFrame) -> dict[str, int]:
    """A run is new if all its spans are."""
    tables.provide("_given", new_spans)
    return tables.query(_NEW).row(0, named=True)
