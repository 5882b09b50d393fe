"""Estimates memory's worth from live runs, of which a random share had it withheld."""

from typing import Any

import polars as pl

from mechtrace_attribution._compare import inference
from mechtrace_attribution._compare.paired import tally, verdict
from mechtrace_attribution._compare.result import ARMS, COMPARISONS, Comparison
from mechtrace_attribution._frames import frame
from mechtrace_attribution._wording import plural

WITHHELD, SERVED = GROUPS = ("withheld", "served")
_FEW_RUNS = 30
_UNEVEN = 0.01


def compare_groups(rows: pl.DataFrame, *, pass_at: float, seed: int, notes: list[str]) -> Comparison:
    """`rows` has the group as `arm`, and the share that was being withheld as `share`."""
    arms = [_group(name, rows.filter(arm=name)) for name in GROUPS]
    strata, alone = [], 0
    for _, runs in sorted(rows.drop_nulls("score").partition_by("share", as_dict=True).items()):
        withheld, served = (runs.filter(arm=name)["score"].sort().to_numpy() for name in GROUPS)
        if len(withheld) and len(served):
            strata.append((withheld, served))
        else:
            alone += len(runs)
    record: dict[str, Any] = {"arm": SERVED, "baseline_mean": arms[0]["mean"], "mean": arms[1]["mean"]}
    if strata:
        delta, interval, p = inference.unpaired(strata, seed)
        record |= {
            "delta": delta,
            "ci": list(interval),
            "p": p,
            "p_adjusted": p,
            "verdict": verdict(p, delta),
        }
    return Comparison(
        baseline=WITHHELD,
        paired=False,
        pass_at=pass_at,
        correction="holm",
        comparisons=frame([record], COMPARISONS),
        arms=frame(arms, ARMS),
        notes=[*notes, *_size_notes(strata, alone), *_missing_notes(arms)],
    )


def _group(name: str, rows: pl.DataFrame) -> dict[str, Any]:
    scores = rows["score"].drop_nulls().to_numpy()
    return tally(name, rows) | {"mean": inference.mean(scores) if len(scores) else None}


def _size_notes(strata: list[tuple[inference.Floats, inference.Floats]], alone: int) -> list[str]:
    notes = []
    withheld, served = (sum(len(stratum[side]) for stratum in strata) for side in (0, 1))
    if not strata:
        return ["Too few runs: an estimate needs scored runs in both groups, at one share."]
    if min(withheld, served) < _FEW_RUNS:
        notes.append(
            f"Too few runs to see any but a large effect: {withheld:,} withheld and {served:,} served have "
            f"scores. Wait for {_FEW_RUNS} or more in each group."
        )
    if len(strata) > 1:
        notes.append(
            f"The holdout ran at {len(strata)} shares. Runs are compared within each, so the difference "
            "need not equal that of the two means."
        )
    if alone:
        notes.append(f"Left out: {plural(alone, 'run')} at a share where only one group has scores.")
    return notes


def _missing_notes(arms: list[dict[str, Any]]) -> list[str]:
    if all(arm["scored"] == arm["runs"] for arm in arms):
        return []
    from scipy.stats import fisher_exact

    counts = [[arm["scored"], arm["runs"] - arm["scored"]] for arm in arms]
    if fisher_exact(counts).pvalue >= _UNEVEN:
        return []
    withheld, served = (arm["scored"] / arm["runs"] for arm in arms)
    return [
        f"{withheld:.0%} of withheld runs have a score, and {served:.0%} of served ones. If memory changes "
        "which runs get a score, the estimate is biased."
    ]
