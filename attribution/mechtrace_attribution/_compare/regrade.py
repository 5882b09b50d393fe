"""Grades stored outputs again, and finds where the two graders disagree."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace import Task
from mechtrace._interface import DEFAULT_SCOPE, HASH_PREFIX, callables
from mechtrace_attribution._compare.rows import passes, quoted
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._wording import plural

Grader = str | Callable[..., Any]
_EXCERPT = 200


def regraded(
    rows: pl.DataFrame, grader: Grader, pass_at: float, notes: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with the second grader's scores, and those that only one of the graders passes."""
    try:
        function = callables.load(grader) if isinstance(grader, str) else grader
    except LookupError as error:
        raise MechtraceError(str(error.args[0])) from None
    # The first grader's runs are the ones to judge again. Where there was none, all that ended well are.
    due = pl.col("score").is_not_null() if rows["score"].count() else ~pl.col("error").fill_null(False)
    kept = ~pl.col("output").str.contains(f"^{HASH_PREFIX}[0-9a-f]+$").fill_null(True)
    rows = rows.sort("arm", "task", "trial", "run_id").with_columns(first="score", due=due, kept=kept)
    if rows.filter("due", "kept").is_empty():
        raise MechtraceError(
            "there are no outputs to grade again. A table needs an `output` column (or --output), and a "
            "run needs `run.output`, captured in full"
        )
    if lacking := len(rows.filter("due", ~pl.col("kept"))):
        notes.append(f"Left out: {plural(lacking, 'run')} with no stored output to grade.")
    rows = rows.with_columns(score=_grades(rows, function, notes))
    disagreements = rows.filter(passes("first", pass_at) != passes("score", pass_at)).select(
        "arm", "task", "trial", "run_id", "first", second="score", output=pl.col("output").str.head(_EXCERPT)
    )
    return rows.drop("first", "due", "kept"), disagreements


def _grades(rows: pl.DataFrame, grader: Callable[..., Any], notes: list[str]) -> pl.Series:
    grades: list[float | None] = []
    failures = []
    with tempfile.TemporaryDirectory() as empty:
        for row in rows.iter_rows(named=True):
            grades.append(None)
            if row["due"] and row["kept"]:
                try:
                    grades[-1] = callables.grade(grader, _task(row, Path(empty)), row["output"])
                except Exception as error:
                    failures.append(f"task {quoted(row['task'])}: {callables.describe(error)}")
    result = pl.Series(grades, dtype=pl.Float64)
    if not result.count():
        raise MechtraceError(f"the second grader failed on every output, first on {failures[0]}")
    if failures:
        notes.append(
            f"The second grader failed on {plural(len(failures), 'run')}, left out; first on {failures[0]}"
        )
    return result


def _task(row: dict[str, Any], folder: Path) -> Task:
    return Task(
        prompt=row["prompt"] or "",
        state_dir=folder,
        scope=row["scope"] or DEFAULT_SCOPE,
        name=row["task"] or "",
        expect=_phrases(row["expect"]),
        reject=_phrases(row["reject"]),
    )


def _phrases(text: str | None) -> tuple[Any, ...]:
    """A JSON list, or one phrase. A list in the list holds alternatives."""
    if not text:
        return ()
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return (text,)
    if not isinstance(value, list):
        return (text,)
    return tuple(tuple(map(str, entry)) if isinstance(entry, list) else str(entry) for entry in value)
