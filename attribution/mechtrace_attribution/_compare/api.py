"""The one function behind `mechtrace compare`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from mechtrace_attribution import _api
from mechtrace_attribution._api import PathLike, Store
from mechtrace_attribution._compare import conduct, mechanisms, paired, spellings
from mechtrace_attribution._compare.columns import rows_of
from mechtrace_attribution._compare.files import Files, read_files
from mechtrace_attribution._compare.holdout import WITHHELD, compare_groups
from mechtrace_attribution._compare.regrade import Grader, regraded
from mechtrace_attribution._compare.result import Comparison
from mechtrace_attribution._compare.rows import Layout, quoted
from mechtrace_attribution._compare.stored import LabelledRuns
from mechtrace_attribution._compare.table import from_frame
from mechtrace_attribution._errors import MechtraceError

__all__ = ["Comparison", "compare"]


def compare(
    results: Files | pl.DataFrame | Store | None = None,
    *,
    baseline: str | None = None,
    pass_at: float = 0.5,
    store: PathLike | None = None,
    task: str | None = None,
    arm: str | None = None,
    score: str | Sequence[str] = (),
    trial: str | None = None,
    output: str | None = None,
    rows: str | None = None,
    where: Mapping[str, str | Sequence[str]] | None = None,
    words: Mapping[str, float] | None = None,
    regrade: Grader | None = None,
    holdout: bool = False,
    bonferroni: bool = False,
    seed: int = 0,
) -> Comparison:
    """Compares each arm with the baseline, task by task. Bad input raises MechtraceError.

    Args:
        results: A file, several, {arm: file}, a frame, or an open store. By default, the runs in `store`.
        pass_at: A task passes when the mean of its trials is at least this.
        task, arm, score, trial, output: Other names for these columns, or for these labels of stored runs.
            Several score columns are an arm each.
        rows: The dotted path to the records in a JSON document.
        where: Keep only rows or runs with one of these values in each of these columns or labels.
        words: What score words are worth, such as {"partial": 0.5}.
        regrade: A second grader for the stored outputs, or its "module:function".
        holdout: Compare live runs that were served memory with those that had it withheld.
        bonferroni: Adjust p by Bonferroni's method instead of Holm's.
        seed: For the resampling.
    """
    if not math.isfinite(pass_at) or seed < 0:
        raise MechtraceError("--pass-at must be a finite number, and --seed must not be negative")
    scores = [score] if isinstance(score, str) else list(dict.fromkeys(score))
    kept = {name: _texts(values) for name, values in (where or {}).items()}
    layout = Layout(task, arm, scores, trial, output, rows, kept, words or {}, regrade is not None)
    baseline = None if baseline is None else str(baseline)
    notes: list[str] = []
    source = _api.open(store) if results is None else results
    if isinstance(source, Store):
        runs = LabelledRuns(source, layout, notes)
        holdout = holdout or runs.suggest_holdout(baseline)
        found = runs.in_holdout(notes) if holdout else runs.in_arms(notes)
    elif holdout:
        raise MechtraceError("--holdout reads stored runs, so it takes no files")
    else:
        found = _table_rows(source, layout, notes)
    if holdout:
        baseline = _holdout_baseline(baseline)
    else:
        found = spellings.unified(found, baseline, notes)
        baseline = paired.arm_names(found, baseline)[0]
    disagreements = None
    if regrade is not None:
        found, disagreements = regraded(found, regrade, pass_at, notes)
    if holdout:
        result = compare_groups(found, pass_at=pass_at, seed=seed, notes=notes)
    else:
        result = paired.compare_rows(
            found, baseline, pass_at=pass_at, bonferroni=bonferroni, seed=seed, notes=notes
        )
        if isinstance(source, Store) and conduct.used_skills(source, found):
            explained, stages = mechanisms.explain(source, found, baseline, pass_at)
            result = replace(result, mechanisms=explained, stages=stages)
    return replace(result, disagreements=disagreements, notes=list(dict.fromkeys(result.notes)))


def _texts(values: object) -> list[str]:
    return [str(value) for value in values] if isinstance(values, list | tuple) else [str(values)]


def _table_rows(source: Files | pl.DataFrame, layout: Layout, notes: list[str]) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        found = rows_of(from_frame("the frame", source.lazy()), layout, notes)
        found = found.with_columns(pl.col("arm").fill_null("all"))
    else:
        found = read_files(source, layout, notes)
    if found.is_empty():
        raise MechtraceError("no row matches --where" if layout.where else "there are no results to compare")
    return found


def _holdout_baseline(baseline: str | None) -> str:
    if baseline not in (None, WITHHELD):
        raise MechtraceError(f"a holdout's baseline is {quoted(WITHHELD)}, not {quoted(baseline)}")
    return WITHHELD
