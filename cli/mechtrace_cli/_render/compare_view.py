"""Prints a comparison: the verdict in plain words, then the figures behind it."""

from collections import Counter
from typing import Any

import polars as pl

from mechtrace_attribution import Comparison
from mechtrace_attribution._interface import ALPHA, POWER
from mechtrace_cli._render.output import one_line, plural, print_json, say, say_wrapped

Row = dict[str, Any]

_SHOWN = 10
_STYLES = {"better": "bold green", "worse": "bold red"}


def print_comparison(result: Comparison, *, as_json: bool = False, everything: bool = False) -> None:
    """`everything` lists every changed task instead of the first few."""
    if as_json:
        print_json(result.to_dict())
        return
    most = None if everything else _SHOWN
    if result.disagreements is not None:
        say(("Scores are the second grader's.", "dim"))
    if result.ranking and result.ranking["reversed"]:
        _print_ranking(result, result.ranking)
    for row in result.comparisons.iter_rows(named=True):
        if result.paired:
            _print_pair(result, row, most)
        else:
            _print_holdout(row)
        say()
    for arm in result.arms.iter_rows(named=True):
        say_wrapped(_arm(arm), "")
    if result.disagreements is not None:
        _print_disagreements(result.disagreements, most)
    for note in result.notes:
        say_wrapped(note, "Note: ", "yellow")


def _print_ranking(result: Comparison, ranking: Row) -> None:
    rows = {row["arm"]: row for row in result.comparisons.iter_rows(named=True)}
    say(
        ("Reversed ranking: counting only gains puts the arms in another order than net change does.", "bold")
    )
    _line("by gains", ", ".join(f"{arm} ({rows[arm]['gains']})" for arm in ranking["by_gains"]))
    _line("by net", ", ".join(f"{arm} ({rows[arm]['net']:+})" for arm in ranking["by_net"]))
    say()


def _print_pair(result: Comparison, row: Row, most: int | None) -> None:
    if not row["pairs"]:
        say((f"{row['arm']} cannot be compared with {result.baseline}: no task has a score in both.", "bold"))
        return
    say_wrapped(_headline(row, result), "", _STYLES.get(row["verdict"], "bold"))
    _line(
        "tasks",
        f"{row['pairs']:,} paired: {plural(row['gains'], 'gain')}, "
        f"{plural(row['regressions'], 'regression')}, "
        f"{row['retained']:,} pass in both, {row['residual']:,} fail in both (pass at {result.pass_at:g})",
    )
    tax = "" if row["tax"] is None else f"; regression tax {row['tax']:.2f} (regressions for each gain)"
    _line("net", f"{row['net']:+,}{tax}" if row["net"] else f"0{tax}")
    _line("mean score", _means(row))
    _line("chance", _tests(row, result))
    if row["verdict"] == "unclear" and row["tasks_needed"]:
        _line(
            "tasks needed",
            f"about {row['tasks_needed']:,}, to detect a gap this size {POWER:.0%} of the time",
        )
    if row["unpaired"] or row["unpaired_baseline"]:
        _line(
            "unpaired",
            f"left out {plural(row['unpaired_baseline'], 'run')} of {result.baseline} and "
            f"{row['unpaired']:,} of {row['arm']}, whose task has no score in the other arm",
        )
    for label in ("regressed", "crashed", "gained"):
        if row[label]:
            _line(label, _some([one_line(task, 80) for task in row[label][:most]], len(row[label])))
    _print_causes(result, row["arm"], most)


def _headline(row: Row, result: Comparison) -> str:
    baseline = _name(result.baseline)
    arm, gains, regressions = _name(row["arm"]), row["gains"], row["regressions"]
    changes = f"{plural(gains, 'task')} gained and {regressions:,} regressed"
    if row["verdict"] != "unclear":
        return f"{arm} is {row['verdict']} than {baseline}: {changes}."
    if row["p_sign_flip_adjusted"] is not None and row["p_sign_flip_adjusted"] < ALPHA:
        way = "higher" if row["delta"] > 0 else "lower"
        return f"{arm} scores {way} than {baseline}, with no clear change in passes: {changes}."
    if not gains and not regressions:
        return f"{arm} passes and fails the same tasks as {baseline}."
    if gains == regressions:
        equal = "Equal means" if abs(row["delta"]) < 1e-9 else "Equal pass rates"
        return (
            f"No clear difference between {arm} and {baseline}. {equal} hide {gains + regressions:,} "
            f"changed tasks: {gains:,} gained and {regressions:,} regressed."
        )
    flips = result.arms.filter(pl.col("arm").is_in([row["arm"], result.baseline]))["flips"]
    steady = flips.to_list() == [0, 0]
    why = "too few to rule out chance" if steady or row["p"] < ALPHA else "which noise alone can explain"
    return f"No clear difference between {arm} and {baseline}: {changes}, {why}."


def _print_holdout(row: Row) -> None:
    if row["delta"] is None:
        say(("Too few scored runs to say what memory is worth.", "bold"))
        return
    lead = {"better": "Memory helps", "worse": "Memory hurts", "unclear": "No clear effect of memory"}
    say_wrapped(
        f"{lead[row['verdict']]}: runs that were served it score {abs(row['delta']):.3f} "
        f"{'lower' if row['delta'] < 0 else 'higher'} than runs that had it withheld.",
        "",
        _STYLES.get(row["verdict"], "bold"),
    )
    _line("mean score", _means(row))
    _line("chance", f"p = {row['p']:.2g} (permutation test; runs are not paired)")


def _means(row: Row) -> str:
    low, high = row["ci"]
    interval = "every task moved alike" if low == high else f"95% interval {low:+.3f} to {high:+.3f}"
    return (
        f"{row['baseline_mean']:.3f} -> {row['mean']:.3f}, a difference of {row['delta']:+.3f} ({interval})"
    )


def _tests(row: Row, result: Comparison) -> str:
    def test(name: str, about: str) -> str:
        several = result.comparisons[name].count() > 1
        adjusted = f", {row[f'{name}_adjusted']:.2g} after {result.correction.title()}" if several else ""
        return f"p = {row[name]:.2g}{adjusted} ({about})"

    graded = "" if row["p_sign_flip"] is None else "; " + test("p_sign_flip", "sign-flip, on scores")
    return test("p", "McNemar, on passes") + graded


def _print_causes(result: Comparison, arm: str, most: int | None) -> None:
    mechanisms = result.mechanisms.filter(arm=arm)
    if len(mechanisms):
        _line("mechanisms", _shares(mechanisms["mechanism"]))
    for row in mechanisms.to_dicts()[:most]:
        level = "" if row["mechanism"] == "unexplained" else f", {row['evidence']}"
        say_wrapped(f"{one_line(row['task'], 80)}: {row['mechanism']}{level}. {row['message']}", "    - ")
        say((f"      run {row['run_id']}, passing twin {row['twin_run_id']}", "dim"))
    if len(stages := result.stages.filter(arm=arm)):
        _line("fail in both", _shares(stages["stage"]))


def _shares(names: pl.Series) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(names.sort()).most_common())


def _arm(arm: Row) -> str:
    parts = [f"{_name(arm['arm'])}: {plural(arm['scored'], 'scored run')}"]
    for key, what in (
        ("crashed", "crashed (left out)"),
        ("unscored", "with no score (left out)"),
        ("scored_with_error", "scored despite an error"),
    ):
        if arm[key]:
            parts.append(f"{arm[key]:,} {what}")
    noise = ""
    if arm["flips"] is not None:
        noise = f" Between its own trials, {arm['flips']:,} of {plural(arm['repeated'], 'task')} flip"
        noise += ": that many regressions can be noise." if arm["flips"] else "."
    return f"{', '.join(parts)}.{noise}"


def _print_disagreements(rows: pl.DataFrame, most: int | None) -> None:
    say()
    if rows.is_empty():
        say("The two graders pass and fail the same runs.")
        return
    lenient = len(rows.filter(pl.col("first") > pl.col("second")))
    say_wrapped(
        f"The first grader's blind spots: it passed {plural(lenient, 'run')} that the second fails, "
        f"and failed {len(rows) - lenient:,} that the second passes.",
        "",
        "bold",
    )
    shown = rows.to_dicts()[:most]
    for row in shown:
        where = ", ".join(
            filter(None, (row["arm"], row["task"] and one_line(row["task"], 60), row["run_id"]))
        )
        say_wrapped(
            f'{where}: {row["first"]:g} -> {row["second"]:g} for "{one_line(row["output"], 80)}"', "  - "
        )
    if len(shown) < len(rows):
        say(f"  and {len(rows) - len(shown):,} more (--all lists them)")


def _name(arm: str) -> str:
    """A bare number would read as a count."""
    return f"arm {arm}" if arm.isdigit() else arm


def _some(shown: list[str], total: int) -> str:
    more = f" and {total - len(shown):,} more (--all lists them)" if total > len(shown) else ""
    return ("; " if any("," in name for name in shown) else ", ").join(shown) + more


def _line(label: str, text: str) -> None:
    say_wrapped(text, f"  {label:<14}")
