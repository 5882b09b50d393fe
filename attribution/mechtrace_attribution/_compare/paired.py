"""Pairs each arm with the baseline by task, and counts what changed."""

from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from mechtrace_attribution._compare import inference
from mechtrace_attribution._compare.result import ARMS, COMPARISONS, Comparison
from mechtrace_attribution._compare.rows import listed, passes, quoted
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._frames import frame
from mechtrace_attribution._wording import plural

MAX_ARMS = 100
_DIGITS = 12  # 0.8 - 0.7 and 0.3 - 0.2 are one difference
_FEW_PAIRS = 20


def compare_rows(
    rows: pl.DataFrame, baseline: str, *, pass_at: float, bonferroni: bool, seed: int, notes: list[str]
) -> Comparison:
    names = arm_names(rows, baseline)
    by_arm, tasks = rows.partition_by("arm", as_dict=True), {}
    for name in names:
        tasks[name] = task_scores(by_arm[name,], pass_at)
    if tasks[baseline].is_empty():
        raise MechtraceError(f"the baseline {quoted(baseline)} has no scores: {_fate(by_arm[baseline,])}")
    notes = [*notes, *_input_notes(rows, pass_at)]
    records = []
    for name in names[1:]:
        pairs = tasks[baseline].join(tasks[name], on="task", suffix="_arm").sort("task")
        record: dict[str, Any] = {"arm": name, "pairs": len(pairs)}
        record["unpaired"] = int(tasks[name]["trials"].sum()) - int(pairs["trials_arm"].sum())
        record["unpaired_baseline"] = int(tasks[baseline]["trials"].sum()) - int(pairs["trials"].sum())
        lost = _lost(tasks[baseline], pairs, by_arm[name,])
        record["crashed"] = lost.filter("error")["task"].to_list()
        if pairs.is_empty():
            notes.append(_no_overlap(baseline, name, tasks, by_arm[name,]))
        else:
            record |= _changes(pairs) | _tests(pairs, seed)
            notes += _pair_notes(baseline, name, pairs, lost["task"])
            notes += _unpaired_notes(baseline, name, tasks, lost["task"])
        records.append(record)
    if not any(record["pairs"] for record in records):
        raise MechtraceError(notes[-1])
    conclude(records, bonferroni=bonferroni)
    return Comparison(
        baseline=baseline,
        paired=True,
        pass_at=pass_at,
        correction="bonferroni" if bonferroni else "holm",
        comparisons=frame(records, COMPARISONS),
        arms=frame([tally(name, by_arm[name,]) | _noise(tasks[name]) for name in names], ARMS),
        ranking=_ranking([record for record in records if record["pairs"]]),
        notes=notes,
    )


def arm_names(rows: pl.DataFrame, baseline: str | None) -> list[str]:
    """The baseline, then the others."""
    names = rows["arm"].unique().sort().to_list()
    if len(names) < 2:
        raise MechtraceError(
            f"there is only one arm, {listed(names)}. Give a file for each arm (NAME=FILE names it), "
            "or say with --arm what tells the arms apart"
        )
    if len(names) > MAX_ARMS:
        raise MechtraceError(f"{len(names):,} arms are over the limit of {MAX_ARMS}: {listed(names, 5)}")
    if baseline not in names:
        problem = "give --baseline" if baseline is None else f"there is no arm {quoted(baseline)}"
        raise MechtraceError(f"{problem}. The arms are {listed(names, MAX_ARMS)}")
    return sorted(names, key=lambda name: name != baseline)


def task_scores(rows: pl.DataFrame, pass_at: float) -> pl.DataFrame:
    """One arm's tasks: the mean of the trials, whether that passes, and whether the trials disagree."""
    scored = rows.select("task", "score").drop_nulls().sort("task", "score")
    scores = scored["score"].to_numpy()
    starts = np.flatnonzero(scored["task"].is_first_distinct().to_numpy())
    trials = np.diff(starts, append=len(scores))
    columns = {
        "task": scored["task"].gather(starts),
        "trials": trials,
        "score": np.add.reduceat(scores, starts) / trials,  # in sorted order, so always to the same bits
        "worst": scores[starts],
        "best": scores[starts + trials - 1],
    }
    return pl.DataFrame(columns).with_columns(
        passed=passes("score", pass_at), flips=passes("best", pass_at) & ~passes("worst", pass_at)
    )


def tally(arm: str, rows: pl.DataFrame) -> dict[str, Any]:
    scored, error = pl.col("score").is_not_null(), pl.col("error").fill_null(False)
    counts = rows.select(
        runs=pl.len(),
        scored=scored.sum(),
        crashed=(error & ~scored).sum(),
        unscored=(~error & ~scored).sum(),
        scored_with_error=(error & scored).sum(),
    )
    return {"arm": arm} | counts.row(0, named=True)


def verdict(p: float, direction: float) -> str:
    if p >= inference.ALPHA:
        return "unclear"
    return "better" if direction > 0 else "worse"


def _noise(tasks: pl.DataFrame) -> dict[str, Any]:
    repeated = int((tasks["trials"] > 1).sum())
    return {
        "tasks": len(tasks),
        "repeated": repeated,
        "flips": tasks["flips"].sum() if repeated else None,
        "mean": inference.mean(tasks["score"].to_numpy()) if len(tasks) else None,
    }


def _lost(baseline_tasks: pl.DataFrame, pairs: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The tasks that the baseline passes and the arm ran with no score; and whether with an `error`."""
    unpaired = baseline_tasks.filter("passed").join(pairs, on="task", how="anti")
    return rows.join(unpaired, on="task", how="semi").group_by("task").agg(pl.col("error").any()).sort("task")


def _changes(pairs: pl.DataFrame) -> dict[str, Any]:
    before, after = pairs["passed"], pairs["passed_arm"]
    gained, regressed = pairs["task"].filter(~before & after), pairs["task"].filter(before & ~after)
    gains, regressions = len(gained), len(regressed)
    return {
        "gains": gains,
        "regressions": regressions,
        "retained": (before & after).sum(),
        "residual": (~before & ~after).sum(),
        "net": gains - regressions,
        "tax": regressions / gains if gains else None,
        "p": inference.mcnemar(gains, regressions),
        "tasks_needed": inference.tasks_needed(len(pairs), gains, regressions),
        "gained": gained.to_list(),
        "regressed": regressed.to_list(),
    }


def _tests(pairs: pl.DataFrame, seed: int) -> dict[str, Any]:
    before, after = pairs["score"].to_numpy(), pairs["score_arm"].to_numpy()
    differences, both = np.round(after - before, _DIGITS), np.concatenate([before, after])
    widest = float(max(both.max(), 1) - min(both.min(), 0))
    low, high = inference.bootstrap_interval(differences, seed)
    return {
        "baseline_mean": inference.mean(before),
        "mean": inference.mean(after),
        "delta": inference.mean(differences),
        "ci": [max(low, -widest), min(high, widest)],
        "p_sign_flip": None if np.isin(both, (0, 1)).all() else inference.sign_flip(differences, seed),
    }


def conclude(records: list[dict[str, Any]], *, bonferroni: bool) -> None:
    """Adds each p adjusted over all the records, and the verdicts."""
    for test in ("p", "p_sign_flip"):
        values = inference.adjusted([record.get(test) for record in records], bonferroni=bonferroni)
        for record, value in zip(records, values, strict=True):
            record[f"{test}_adjusted"] = value
    for record in records:
        record["verdict"] = verdict(record["p_adjusted"], record["net"]) if record["pairs"] else None


def _ranking(records: list[dict[str, Any]]) -> dict[str, Any] | None:
    if len(records) < 2:
        return None
    by_gains = sorted(records, key=lambda record: (-record["gains"], -record["net"]))
    by_net = sorted(records, key=lambda record: (-record["net"], -record["gains"]))
    return {
        "by_gains": [record["arm"] for record in by_gains],
        "by_net": [record["arm"] for record in by_net],
        "reversed": any(
            a["gains"] > b["gains"] and a["net"] < b["net"] for a, b in combinations(by_gains, 2)
        ),
    }


def _fate(rows: pl.DataFrame) -> str:
    counts = tally("", rows)
    return f"of {plural(counts['runs'], 'run')}, {counts['crashed']:,} crashed"


def _no_overlap(baseline: str, arm: str, tasks: dict[str, pl.DataFrame], rows: pl.DataFrame) -> str:
    if tasks[arm].is_empty():
        return f"The arm {quoted(arm)} has no scores: {_fate(rows)}."
    return (
        f"No task has a score in both {quoted(baseline)} ({listed(tasks[baseline]['task'], 3)}) "
        f"and {quoted(arm)} ({listed(tasks[arm]['task'], 3)})."
    )


def _input_notes(rows: pl.DataFrame, pass_at: float) -> list[str]:
    notes = []
    scored = rows.drop_nulls("score")
    low, high = scored.select(low=pl.col("score").min(), high=pl.col("score").max()).row(0)
    if pass_at > max(high, 1) or (0 < pass_at < 1 and (low < 0 or high > 1)):
        notes.append(
            f"Scores run from {low:g} to {high:g}, and a task passes at {pass_at:g}. Is --pass-at right?"
        )
    if repeats := len(scored) - scored.n_unique(["arm", "task", "trial"]):
        notes.append(
            f"Counted as further trials: {plural(repeats, 'duplicate')} of a task in one arm, "
            "with no trial of its own."
        )
    return notes


def _unpaired_notes(baseline: str, arm: str, tasks: dict[str, pl.DataFrame], lost: pl.Series) -> list[str]:
    """Names the scored tasks that have no pair, but for the `lost` ones, which have a note of their own."""
    notes = []
    for own, other in ((baseline, arm), (arm, baseline)):
        alone = (
            tasks[own].join(tasks[other], on="task", how="anti").filter(~pl.col("task").is_in(lost.implode()))
        )
        # A regression takes a pass in the baseline and a failure in the arm.
        suspect = pl.col("passed") == (own == baseline)
        if len(alone):
            names = listed(alone.sort(~suspect, "task")["task"], 5)
            hidden = len(alone.filter(suspect))
            notes.append(
                f"Left out: {plural(len(alone), 'task')} with a score in {own} and none in {other}: {names}."
                + f" Regressions may hide in {hidden:,} of them." * bool(hidden)
            )
    return notes


def _pair_notes(baseline: str, arm: str, pairs: pl.DataFrame, lost: pl.Series) -> list[str]:
    notes = []
    if len(lost):
        notes.append(
            f"Regressions may hide in {plural(len(lost), 'task')} that {baseline} passes and that {arm} "
            f"ran without a score: {listed(lost, 5)}."
        )
    if 2 * (pairs["trials"] != pairs["trials_arm"]).sum() > len(pairs):
        notes.append(
            f"Most tasks have a different number of trials in {baseline} and {arm}. That alone changes how "
            "often a mean passes, so trust the mean score over the counts."
        )
    if len(pairs) < _FEW_PAIRS:
        notes.append(f"With only {plural(len(pairs), 'paired task')}, the interval may be too narrow.")
    return notes
