"""The list of runs: one frame for each snapshot, which a request only filters, sorts and slices."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._triage import SETTLED
from mechtrace_attribution._views import search
from mechtrace_attribution._views.findings import board, until_triaged
from mechtrace_attribution._views.snapshot import Snapshot

LABEL = "label:"
STATUSES = ("failed", "unfinished", "incomplete", "finished")

_SORTABLE = (
    *("run_id", "start_time", "duration_ms", "scope", "status", "score", "spans", "problems"),
    *("input", "output"),
)
_RUNS = """
WITH
flagged AS (
    SELECT run_id, list(id) AS finding_ids, list(DISTINCT kind) AS any_kinds
    FROM (SELECT unnest(run_ids) AS run_id, id, kind FROM _findings)
    GROUP BY run_id
),
-- An error rises through its callers, so the first to end is where it began.
erred AS (
    SELECT run_id, span_id AS error_span_id, name || coalesce(': ' || error, '') AS error
    FROM spans WHERE failed AND run_id IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY end_ns, start_ns DESC, span_id) = 1
),
torn AS (
    SELECT DISTINCT c.run_id, true AS is_torn
    FROM _spans c ANTI JOIN _spans p ON p.span_id = c.parent_id AND p.run_id = c.run_id
    WHERE c.parent_id IS NOT NULL AND c.run_id IS NOT NULL AND c.is_root IS NOT TRUE AND c.kind <> 'score'
)
SELECT
    run_id, name, scope, coalesce(home, scope) AS home, start_time, duration_ms,
    CASE WHEN NOT finished THEN 'unfinished' WHEN failed THEN 'failed'
        WHEN incomplete OR is_torn THEN 'incomplete' ELSE 'finished' END AS status,
    if(isfinite(score), score, NULL) AS score, spans,
    errors, error, error_span_id, input, output, finding_ids, any_kinds,
    map_entries(try(from_json(labels, '"MAP(VARCHAR, VARCHAR)"'))) AS labels,
    lower(concat_ws(' ', run_id, name, scope, status, labels, error, input, output)) AS words
FROM runs LEFT JOIN flagged USING (run_id) LEFT JOIN erred USING (run_id)
LEFT JOIN torn USING (run_id) LEFT JOIN _owners USING (scope)
ORDER BY start_time DESC, run_id
"""

# The ids of the runs that some filters keep.
_SELECTIONS = {
    # Shared memory has no runs of its own, so those that read or wrote it stand for them.
    "shared": """
        SELECT run_id FROM _events WHERE scope = $value UNION SELECT run_id FROM _links WHERE scope = $value
    """,
    "catalogue": "SELECT run_id FROM catalogues WHERE concat(agent, ' v', version) = $value",
    "calls": """
        SELECT run_id FROM _judged_calls GROUP BY run_id HAVING $value = CASE
            WHEN bool_or(cause IN ('arguments', 'not_offered')) THEN 'invalid'
            WHEN bool_and(cause = 'valid') THEN 'valid'
        END
    """,
}

Filters = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class RunList:
    """Both frames have `row`, a run's place from the newest."""

    store: Snapshot
    runs: pl.DataFrame
    labels: pl.DataFrame  # row, key, value
    label_names: list[str]  # the most used first
    scopes: list[str]  # likewise
    kinds: list[str]
    spans_outside: int

    def matching(self, filters: Filters) -> pl.Series:
        """The rows that pass every filter, in the order of `sort`."""
        tests = [self._test(name, value) for name, values in filters.items() for value in values if value]
        passing = self.runs.lazy().filter(pl.lit(True), *tests)
        sort = next(iter(filters.get("sort", ())), "")
        column = sort.removeprefix("-")
        if column.startswith(LABEL):
            values = self.labels.lazy().filter(key=column.removeprefix(LABEL))
            passing = passing.join(values, on="row", how="left", maintain_order="left")
            keys = [pl.col("value").cast(pl.Float64, strict=False), pl.col("value")]
        elif column in _SORTABLE:
            keys = [pl.col(column)]
        elif column:
            raise MechtraceError(f"runs cannot be sorted by {column!r}")
        else:
            keys = [pl.col("row")]
        ordered = passing.sort(keys, descending=sort.startswith("-"), nulls_last=True, maintain_order=True)
        return ordered.select("row").collect().to_series()

    def place_of(self, run_id: str, rows: pl.Series) -> int | None:
        row = self.runs["run_id"].index_of(run_id)
        return None if row is None else rows.index_of(row)

    def at(self, rows: pl.Series) -> Iterator[dict[str, Any]]:
        for run in self.runs.drop("row", "home", "words", "problems", "finding_ids", "any_kinds")[
            rows
        ].iter_rows(named=True):
            yield run | {"labels": {label["key"]: label["value"] for label in run["labels"] or ()}}

    def label_names_in(self, rows: pl.Series) -> list[str]:
        present = set(self.labels.filter(pl.col("row").is_in(rows.implode()))["key"].unique())
        return [name for name in self.label_names if name in present]

    def _labelled(self, text: str) -> pl.Series:
        """NAME or NAME=VALUE, where either may hold "=" itself."""
        text, tests = text.strip(), [pl.lit(False)]
        for name in filter(text.startswith, self.label_names):
            rest, named = text[len(name) :].lstrip(), pl.col("key") == name
            if not rest:
                tests.append(named)
            elif rest.startswith("="):
                tests.append(named & (pl.col("value") == rest[1:].strip()))
        return self.labels.filter(pl.any_horizontal(tests))["row"]

    def _selected(self, selection: str, value: str) -> pl.Expr:
        return pl.col("run_id").is_in(
            self.store.query(_SELECTIONS[selection], {"value": value})["run_id"].implode()
        )

    def _test(self, name: str, value: str) -> pl.Expr:
        match name:
            case "q":
                words = search.words_in(value)
                tests = (
                    pl.col("words").str.contains(word.lower(), literal=True)
                    | pl.col("run_id").is_in(ids.implode())
                    for word, ids in zip(words, search.runs_with(self.store, words), strict=True)
                )
                return pl.all_horizontal(pl.lit(True), *tests)
            case "scope":
                is_theirs = (pl.col("scope") == value) | (pl.col("home") == value)
                return (
                    is_theirs if self.runs.select(is_theirs.any()).item() else self._selected("shared", value)
                )
            case "catalogue" | "calls":
                return self._selected(name, value)
            case "status":
                return pl.col(name) == value
            case "label":
                return pl.col("row").is_in(self._labelled(value).implode())
            case "finding":
                return _with_finding(value)
            case "since":
                return pl.col("start_time") >= _moment(value)
            case "until":
                # It lasts to the end of the minute, or of the second if one is given.
                to_the_second = re.search(r"[T ]\d\d:\d\d:\d\d", value)
                return pl.col("start_time") - timedelta(seconds=1 if to_the_second else 60) < _moment(value)
            case "min_score":
                return pl.col("score") >= _number(value)
            case "max_score":
                return pl.col("score") <= _number(value)
        return pl.lit(True)


def run_list(store: Snapshot) -> RunList:
    def triaged() -> RunList:
        listed = store.once("run list", lambda: _load(store))
        runs = without_settled(listed.runs, board(store).audit.findings)
        return replace(listed, runs=runs.with_columns(problems=pl.col("findings") + pl.col("errors")))

    return until_triaged(store, "triaged run list", triaged)


def without_settled(runs: pl.DataFrame, findings: pl.DataFrame) -> pl.DataFrame:
    """Sets each run's `findings`, `kinds` and `error_kinds`, leaving out those resolved or ignored."""
    kind = pl.col("kind")
    flags = (
        findings.filter(pl.col("severity") != "hint", ~pl.col("triage").is_in(SETTLED))
        .select("kind", "severity", run_id="run_ids")
        .explode("run_id")
        .group_by("run_id")
        .agg(
            findings=pl.len(),
            kinds=kind.unique().sort(),
            error_kinds=kind.filter(severity="error").unique(),
        )
    )
    return (
        runs.drop("findings", "kinds", "error_kinds", strict=False)
        .join(flags, on="run_id", how="left", maintain_order="left")
        .with_columns(pl.col("findings").fill_null(0), pl.col("kinds", "error_kinds").fill_null([]))
    )


def _load(store: Snapshot) -> RunList:
    runs = store.query(_RUNS).with_row_index("row").rechunk()
    labels = runs.select("row", "labels").filter(pl.col("labels").list.len() > 0)
    labels = labels.explode("labels").unnest("labels")
    outside = store.query("SELECT count(*) FROM _spans WHERE run_id IS NULL AND kind <> 'score'").item()
    kinds = store.query("SELECT DISTINCT kind FROM _findings ORDER BY kind")["kind"].to_list()
    return RunList(store, runs, labels, _by_use(labels["key"]), _by_use(runs["home"]), kinds, outside)


def _by_use(values: pl.Series) -> list[str]:
    return values.value_counts().sort("count", values.name, descending=[True, False])[values.name].to_list()


def _with_finding(wanted: str) -> pl.Expr:
    """A finding's id, a kind, "any", "none" or "error"."""
    named = {"any": pl.col("findings") > 0, "none": pl.col("findings") == 0, "error": pl.col("errors") > 0}
    return named.get(
        wanted, pl.col("finding_ids").list.contains(wanted) | pl.col("any_kinds").list.contains(wanted)
    )


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise MechtraceError(f"{text!r} is not a time such as 2026-03-01T09:30") from None


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise MechtraceError(f"{text!r} is not a score such as 0.5")
