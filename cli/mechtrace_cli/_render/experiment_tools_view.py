"""Prints an experiment on the tools offered: the arms against the baseline, the switches, and the calls."""

from typing import Any

from mechtrace_attribution import Experiment
from mechtrace_cli._render.output import Piece, command, figure, plural, print_columns, say, say_wrapped

Row = dict[str, Any]

_STYLES = {"better": "green", "worse": "bold red", "unclear": "dim"}
_PAIRED = ("delta (95% interval)", "gained", "regressed", "p (Holm)", "verdict")
_CALLS = {
    "calls": "calls",
    "invalid": "invalid",
    "wrong_before": "wrong before",
    "neighbour_calls": "to a neighbour",
    "failed_though_valid": "failed though valid",
}
_REPAIRS = {
    "rescued": "rescued from drift",
    "rescued_wrong_before": "rescued, wrong before",
    "unrepaired": "unrepaired",
    "passed_after_repair": "then passed",
}


def print_tool_arms(result: Experiment) -> None:
    rows = result.overall["comparisons"]
    plain = [row for row in rows if not row["switches"]]
    print_columns(
        ["arm", "changed", "score", *_PAIRED],
        [[row["arm"], *_arm(row, row is plain[0])] for row in plain],
    )
    reasons: dict[str, list[str]] = {}
    for row in plain:
        if row["reason"]:
            reasons.setdefault(row["reason"], []).append(row["arm"])
    for reason, arms in reasons.items():
        say_wrapped(f"{', '.join(arms)}: {reason}.", "  - ", "yellow")
    if len(result.ablation):
        say()
        print_columns(
            ["arm and switch", "without", "with", *_PAIRED],
            [
                [_name(row), figure(row["baseline_mean"]), figure(row["mean"]), *_paired(row)]
                for row in result.ablation.to_dicts()
            ],
        )
    _print_counts([row for row in plain if row["calls"]], _CALLS)
    _print_counts([row for row in rows if any(row[name] for name in _REPAIRS)], _REPAIRS)


def headline(result: Experiment) -> str:
    baseline, *others = [row for row in result.overall["comparisons"] if not row["switches"]]
    compared = [row for row in others if row["verdict"]]
    if not compared:
        return f"No arm could be compared with {baseline['arm']}."
    clear = [
        f"{verdict}: {', '.join(arms)}"
        for verdict in ("worse", "better")
        if (arms := [row["arm"] for row in compared if row["verdict"] == verdict])
    ]
    size = f"{plural(len(compared), 'arm')} against {baseline['arm']}"
    return f"{size}, on {plural(max(row['pairs'] for row in compared), 'task')}. " + (
        f"Clearly {'; '.join(clear)}." if clear else "None differs clearly."
    )


def print_next(result: Experiment) -> None:
    baseline = result.overall["baseline"]
    rows = result.overall["comparisons"]
    worst = min((row for row in rows if row["verdict"] and not row["switches"]), key=_delta, default=None)
    if worst is None:
        say(("Next: ", "bold"), command("audit", result.path))
        return
    where = f"--where arm={baseline} --where arm={worst['arm']}" + " --where switches=none" * bool(
        len(result.ablation)
    )
    say(("Next: ", "bold"), command(f"compare --baseline {baseline} {where}", result.path))
    say("  or  ", command("audit", result.path))


def _delta(row: Row) -> float:
    return float(row["delta"])


def _arm(row: Row, is_baseline: bool) -> list[Piece]:
    changed = "" if is_baseline else f"{row['changed']:,} of {row['evals']:,}"
    return [changed, figure(row["score"]), *([""] * len(_PAIRED) if is_baseline else _paired(row))]


def _paired(row: Row) -> list[Piece]:
    if row["verdict"] is None:
        return ["n/a", "", "", "", ("not compared", "yellow")]
    low, high = row["ci"]
    return [
        f"{row['delta']:+.2f}" + f" ({low:+.2f} to {high:+.2f})" * (low != high),
        f"{row['gains']:,}",
        f"{row['regressions']:,}",
        f"{row['p_adjusted']:.2g}",
        (row["verdict"], _STYLES[row["verdict"]]),
    ]


def _print_counts(rows: list[Row], headings: dict[str, str]) -> None:
    if rows:
        say()
        print_columns(
            ["arm", *headings.values()],
            [[_name(row), *(f"{row[name]:,}" for name in headings)] for row in rows],
        )


def _name(row: Row) -> str:
    return "+".join(filter(None, (row["arm"], row["switches"])))
