"""The compare command: its options and its gates."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, plural, say

if TYPE_CHECKING:
    from mechtrace_attribution import Comparison


def _layout(help: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Columns of files, or labels of runs")


def _gate(name: str, help: str, **more: Any) -> Any:
    return typer.Option(name, help=help, rich_help_panel="Gates: exit with 1", **more)


def compare(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Tables, or results of Harbor, Inspect, promptfoo, tau-bench, tau2 or SWE-bench. "
            "NAME=FILE names a file's arm. With none, the stored runs.",
        ),
    ] = None,
    baseline: Annotated[str | None, typer.Option(metavar="ARM", help="The arm to compare against.")] = None,
    pass_at: Annotated[float, typer.Option(help="A task passes at this mean score or above.")] = 0.5,
    store: options.Store = None,
    task: Annotated[str | None, _layout("What names the task. A dotted path reaches into JSON.")] = None,
    arm: Annotated[str | None, _layout("What names the arm.")] = None,
    score: Annotated[list[str] | None, _layout("What holds the score. Several are an arm each.")] = None,
    trial: Annotated[str | None, _layout("What names the trial.")] = None,
    output: Annotated[str | None, _layout("The column with the output, for --regrade.")] = None,
    rows: Annotated[str | None, _layout("The dotted path to the records in a JSON file.", "PATH")] = None,
    where: Annotated[list[str] | None, _layout("Keep only these rows or runs.", "NAME=VALUE")] = None,
    word: Annotated[list[str] | None, _layout("What a score in words is worth.", "WORD=SCORE")] = None,
    regrade: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Grade the stored outputs again with this.")
    ] = None,
    holdout: Annotated[
        bool, typer.Option("--holdout", help="Compare live runs that were served memory with the withheld.")
    ] = False,
    bonferroni: Annotated[bool, typer.Option("--bonferroni", help="Adjust p by this, not Holm.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the resampling.")] = 0,
    fail_on_regression: Annotated[
        bool, _gate("--fail-on-regression", "If a task regressed or crashed.")
    ] = False,
    max_regressions: Annotated[
        int | None,
        _gate("--max-regressions", "If more than N did, in one arm.", min=0, metavar="N"),
    ] = None,
    fail_if_worse: Annotated[bool, _gate("--fail-if-worse", "If an arm is worse beyond chance.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every task that changed.")] = False,
    as_json: options.Json = False,
) -> None:
    """Compare arms task by task: what was gained, what regressed, and whether chance explains it."""
    from mechtrace_attribution._interface import compare_api
    from mechtrace_cli._render.compare_view import print_comparison

    result = compare_api.compare(
        files or None,
        baseline=baseline,
        pass_at=pass_at,
        store=store,
        task=task,
        arm=arm,
        score=score or (),
        trial=trial,
        output=output,
        rows=rows,
        where=_settings(where, "--where NAME=VALUE"),
        words={name: _worth(values[-1]) for name, values in _settings(word, "--word WORD=SCORE").items()},
        regrade=regrade,
        holdout=holdout,
        bonferroni=bonferroni,
        seed=seed,
    )
    allowed = 0 if fail_on_regression and max_regressions is None else max_regressions
    if allowed is not None and not result.paired:
        fail("a holdout pairs no tasks, so it has no regressions to count. Use --fail-if-worse")
    print_comparison(result, as_json=as_json, everything=everything)
    if reasons := _failures(result, allowed, fail_if_worse):
        say(("failed: ", "bold red"), "; ".join(reasons), error=True)
        raise typer.Exit(1)


def _settings(given: list[str] | None, form: str) -> dict[str, list[str]]:
    values = defaultdict(list)
    for setting in given or ():
        name, equals, value = setting.partition("=")
        if not name or not equals:
            fail(f"give {form}, not {setting!r}")
        values[name.strip()].append(value.strip())
    return values


def _worth(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        fail(f"--word takes a number after the =, not {text!r}")
    return value


def _failures(result: "Comparison", allowed: int | None, if_worse: bool) -> list[str]:
    reasons = []
    for row in result.comparisons.iter_rows(named=True):
        if row["pairs"] == 0 and (if_worse or allowed is not None):
            reasons.append(f"{row['arm']} has no task to compare")
        elif allowed is not None and row["regressions"] + len(row["crashed"]) > allowed:
            counts = {"regressed": row["regressions"], "crashed": len(row["crashed"])}
            said = " and ".join(f"{plural(count, 'task')} {how}" for how, count in counts.items() if count)
            reasons.append(f"{said} in {row['arm']}")
        elif if_worse and row["verdict"] == "worse":
            reasons.append(f"{row['arm']} is worse than {result.baseline}")
    return reasons
