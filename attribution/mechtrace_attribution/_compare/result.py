"""What a comparison gives back."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from mechtrace_attribution._frames import fields_of, schema

COMPARISONS = schema(
    (pl.String(), "arm verdict"),
    (pl.Int64(), "pairs gains regressions retained residual net"),
    (pl.Float64(), "tax baseline_mean mean delta"),
    (pl.List(pl.Float64), "ci"),
    (pl.Float64(), "p p_adjusted p_sign_flip p_sign_flip_adjusted"),
    (pl.Int64(), "tasks_needed unpaired unpaired_baseline"),
    (pl.List(pl.String), "gained regressed crashed"),
)
ARMS = schema(
    (pl.String(), "arm"),
    (pl.Int64(), "runs scored crashed unscored scored_with_error tasks repeated flips"),
    (pl.Float64(), "mean"),
)
MECHANISMS = schema((pl.String(), "arm task mechanism evidence message run_id twin_run_id"))
STAGES = schema((pl.String(), "arm task stage evidence message run_id twin_run_id"))


@dataclass(frozen=True)
class Comparison:
    """The fields of `mechtrace compare --json`, with tables as Polars frames. See docs/compare.md."""

    baseline: str
    paired: bool  # false for a holdout
    pass_at: float
    correction: str  # "holm" or "bonferroni"
    comparisons: pl.DataFrame  # a row for each arm but the baseline
    arms: pl.DataFrame  # a row for each arm: its runs, crashes and flips
    notes: list[str]  # what was assumed or left out
    ranking: dict[str, Any] | None = None  # by_gains, by_net and reversed, if several arms were compared
    mechanisms: pl.DataFrame = field(default_factory=MECHANISMS.to_frame)  # of regressions, with skills
    stages: pl.DataFrame = field(default_factory=STAGES.to_frame)  # of residual failures, with skills
    disagreements: pl.DataFrame | None = None  # between the first grader and the second, if there is one

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values, with each frame as a list of rows."""
        return fields_of(self)
