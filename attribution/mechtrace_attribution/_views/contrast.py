"""An experiment's arms against one of them, task by task."""

import functools
import math
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace_attribution import _api
from mechtrace_attribution._compare.api import Comparison, compare
from mechtrace_attribution._compare.rows import passes
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments.episodes import UNFINISHED
from mechtrace_attribution._results import Experiment
from mechtrace_attribution._statistics import wilson

OUTCOMES = ("did not finish", "regressed", "gained", "fails in both", "passes in both", "unpaired")
NO_SWITCH = "none"


@functools.lru_cache(32)
def _comparison(
    folder: Path, baseline: str, arms: tuple[str, ...], switches: str | None, seed: int
) -> Comparison:
    where = {"arm": list(arms)} | ({} if switches is None else {"switches": [switches]})
    return compare(_api.open(folder), baseline=baseline, where=where, seed=abs(seed))


class Contrast:
    """An experiment's arms against one of them, under one set of switches."""

    def __init__(
        self, experiment: Experiment, baseline: str | None, arm: str | None, switches: str | None
    ) -> None:
        overall, every = (
            experiment.overall,
            experiment.episodes["switches"].unique(maintain_order=True).to_list(),
        )
        self._experiment = experiment
        self.of_tools = "comparisons" in overall
        self.variants = [variant or NO_SWITCH for variant in every]
        usual = self.variants[0 if self.of_tools else -1] if self.variants else None
        self.switches = switches if switches in self.variants else usual
        variant = self.switches if self.switches in every else ""
        self.left_out = {
            row["arm"]: row["reason"]
            for row in overall.get("comparisons", ())
            if row["switches"] == variant and row["reason"]
        }
        self.is_usual = self.switches == usual  # the variant that the saved verdicts are about
        self.episodes = experiment.episodes.filter(switches=variant)
        self._scored = self.episodes.filter(pl.col("score").is_not_null())
        listed, scored = experiment.settings["arms"], set(self._scored["arm"])
        self.left_out = {name: "no eval was scored" for name in listed if name not in scored} | self.left_out
        self.arms = [name for name in listed if name not in self.left_out]
        self.baseline = baseline if baseline in self.arms else overall.get("baseline") or listed[1]
        self.comparison: Comparison | None = None
        self.problem: MechtraceError | None = None
        try:
            arms, seed = tuple(self.arms), experiment.settings["seed"]
            # In an experiment on memory, a run with no switch has no such label.
            label = self.switches if self.of_tools else variant if len(every) > 1 else None
            self.comparison = _comparison(experiment.path, self.baseline, arms, label, seed)
        except MechtraceError as error:
            self.problem = error
        rows = self.comparison.comparisons.to_dicts() if self.comparison else []
        self.rows: dict[str, dict[str, Any]] = {row["arm"]: row for row in rows if row["pairs"]}
        others = [name for name in self.arms if name in self.rows]
        worst = max(
            others, key=lambda name: self.rows[name]["regressions"] if self.of_tools else 0, default=None
        )
        self.arm = arm if arm in others else worst

    def score(self, arm: str) -> tuple[float, tuple[float, float], int]:
        """The mean over tasks, its 95% interval, and the tasks."""
        means = self._scored.filter(arm=arm).group_by("task").agg(pl.col("score").mean())["score"]
        mean = math.fsum(means) / len(means)
        return mean, wilson(mean, len(means)), len(means)

    def family_scores(self) -> dict[tuple[str, str], float]:
        """By family and arm."""
        tasks = self._scored.group_by("family", "arm", "task").agg(pl.col("score").mean())
        return {
            (family, arm): score
            for family, arm, score in tasks.group_by("family", "arm").agg(pl.col("score").mean()).iter_rows()
        }

    def measures(self) -> dict[str, Any]:
        """Delta, pathway and mech under these switches. The noise is saved only for the usual ones."""
        if self.is_usual or self.of_tools:
            return self._experiment.overall
        rows = self._experiment.ablation.iter_rows(named=True)
        return next(row for row in rows if ("+".join(row["switches"]) or NO_SWITCH) == self.switches)

    def tasks(self) -> pl.DataFrame:
        """Each task's score in `baseline` and `arm`, with the trial of each that shows its outcome best."""
        assert self.comparison is not None
        assert self.arm is not None
        sides = [
            self._scored.filter(arm=name)
            .sort("trial")
            .group_by("task", maintain_order=True)
            .agg(
                pl.col("score").mean(),
                best=pl.col("run_id").sort_by("score", descending=True, maintain_order=True).first(),
                worst=pl.col("run_id").sort_by("score", maintain_order=True).first(),
            )
            for name in (self.baseline, self.arm)
        ]
        both = sides[0].join(
            sides[1], on="task", how="full", coalesce=True, suffix="_arm", maintain_order="left_right"
        )
        lost = self.episodes.filter(pl.col("status").is_in(UNFINISHED), arm=self.arm).unique("task")
        both = both.join(lost.select("task", "status", lost="run_id"), "task", "left", maintain_order="left")
        families = self.episodes.select("task", "family").unique("task")
        row, rose = self.rows[self.arm], pl.col("score_arm") > pl.col("score")
        tests = (
            pl.col("score_arm").is_null() & pl.col("status").is_not_null(),
            pl.col("task").is_in(row["regressed"]),
            pl.col("task").is_in(row["gained"]),
            ~passes("score", self.comparison.pass_at) & pl.col("score_arm").is_not_null(),
            pl.col("score").is_not_null() & pl.col("score_arm").is_not_null(),
            pl.lit(True),
        )
        outcome = pl.coalesce(
            pl.when(test).then(pl.lit(name)) for test, name in zip(tests, OUTCOMES, strict=True)
        )
        explained = pl.concat(
            [self.comparison.mechanisms, self.comparison.stages.rename({"stage": "mechanism"})]
        )
        return (
            both.select(
                "task",
                before="score",
                after="score_arm",
                outcome=outcome.cast(pl.Enum(OUTCOMES)),
                a=pl.when(rose).then("worst").otherwise("best"),
                b=pl.when(rose).then("best_arm").otherwise(pl.coalesce("worst_arm", "lost")),
            )
            .join(families, "task", "left", maintain_order="left")
            .join(
                explained.filter(arm=self.arm)
                .unique("task")
                .select("task", "mechanism", "evidence", "message"),
                on="task",
                how="left",
                maintain_order="left",
            )
            .sort("outcome", maintain_order=True)
        )
