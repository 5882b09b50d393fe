"""Gives a store's labelled runs as rows."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from mechtrace_attribution._api import Store
from mechtrace_attribution._compare import scores, spellings
from mechtrace_attribution._compare.holdout import GROUPS
from mechtrace_attribution._compare.rows import Layout, conform, listed, quoted
from mechtrace_attribution._compare.table import text
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import reruns
from mechtrace_attribution._wording import plural

_RUNS = """
    SELECT r.run_id, r.scope, r.score, s.failed AS error, r.labels::VARCHAR AS labels {}
    FROM runs r JOIN spans s USING (trace_id, span_id)
    WHERE json_type(r.labels) = 'OBJECT'
"""
_UNFILTERED = """
SELECT DISTINCT run_id FROM spans
WHERE kind = 'memory_read' AND try((attributes ->> '$."mechtrace.intervention"') ->> 'failed') = 'true'
"""


class LabelledRuns:
    def __init__(self, store: Store, layout: Layout, notes: list[str]) -> None:
        if layout.rows or layout.output or len(layout.scores) > 1:
            raise MechtraceError("--rows, --output and a second --score are for files, not for stored runs")
        self._store, self._path, self._layout = store, store.path, layout
        runs = store.sql(_RUNS.format(", r.input AS prompt, r.output" if layout.with_outputs else ""))
        self._labels: Mapping[str, Any] = {labels: json.loads(labels) for labels in runs["labels"].unique()}
        for name, wanted in layout.where.items():
            values = runs.select(self._label(name)).to_series()
            notes += spellings.near_misses(name, values, wanted)
            runs = runs.filter(values.fill_null("").is_in(list(wanted)))
        self._runs = self._scored(runs.sort("run_id")).with_columns(
            task=self._label(layout.task or "task"),
            arm=self._label(layout.arm or "arm"),
            trial=self._label(layout.trial or "trial"),
            expect=self._label("expect"),
            reject=self._label("reject"),
        )

    def suggest_holdout(self, baseline: str | None) -> bool:
        """Whether the holdout is the only thing that the user can mean."""
        arms = self._runs["arm"].drop_nulls()
        asked = baseline == GROUPS[0] and baseline not in arms
        held = self._runs.select(self._label("holdout").is_in(GROUPS).any()).item()
        return bool(held) and self._layout.arm is None and (arms.is_empty() or asked)

    def in_arms(self, notes: list[str]) -> pl.DataFrame:
        task, arm = self._layout.task or "task", self._layout.arm or "arm"
        rows = self._runs.drop_nulls(["task", "arm"])
        if rows.is_empty():
            seen = sorted({name for labels in self._labels.values() for name in labels})
            advice = f"The labels are {listed(seen)}" if seen else "Give result files, or label the runs"
            if latest := reruns.results(self._path, reruns.EXPERIMENTS)[-1:]:
                advice += f". For the latest experiment, give --store {latest[0].parent}"
            raise MechtraceError(f"no run {self._among()} has the labels {listed([task, arm])}. {advice}")
        half = self._runs.filter(pl.col("task").is_null() ^ pl.col("arm").is_null())
        scored = pl.col("score").is_not_null()
        for what, which in (("scored run", scored), ("crashed run", ~scored & pl.col("error"))):
            if count := len(half.filter(which)):
                notes.append(f"Left out: {plural(count, what)} with no {quoted(task)} or no {quoted(arm)}.")
        return conform(rows)

    def in_holdout(self, notes: list[str]) -> pl.DataFrame:
        runs = self._runs.with_columns(arm=self._label("holdout")).filter(pl.col("arm").is_in(GROUPS))
        if runs.is_empty():
            raise MechtraceError(f"no run {self._among()} was in a holdout. Start one: mt.init(holdout=0.05)")
        withheld = runs.filter(arm=GROUPS[0])
        if failed := len(withheld.join(self._store.sql(_UNFILTERED), on="run_id", how="semi")):
            said = (
                f"memory could not be withheld from {failed:,} of the {len(withheld):,} held-out runs, "
                "since a read returned an unknown shape: pass items="
            )
            if failed > len(withheld) / 2:
                raise MechtraceError(said)
            notes.append(f"The estimate is too near zero: {said}")
        return conform(runs).hstack(runs.select(share=self._label("holdout_share").fill_null("")))

    def _among(self) -> str:
        return f"in {self._path}" + (" that matches --where" if self._layout.where else "")

    def _label(self, name: str) -> pl.Expr:
        values = pl.Series(
            [text(labels.get(name)) or None for labels in self._labels.values()], dtype=pl.String
        )
        keys = pl.Series(list(self._labels), dtype=pl.String)
        return pl.col("labels").replace_strict(keys, values, default=None, return_dtype=pl.String)

    def _scored(self, runs: pl.DataFrame) -> pl.DataFrame:
        if not self._layout.scores:
            return runs.with_columns(score=pl.when(pl.col("score").is_finite()).then("score"))
        parsed = scores.parse(
            runs.select(self._label(self._layout.scores[0])).to_series(),
            self._layout.words,
            lambda row, message: MechtraceError(f"run {runs['run_id'][row]}: {message}"),
        )
        return runs.with_columns(score=parsed["score"], error=runs["error"] | parsed["crashed"])
