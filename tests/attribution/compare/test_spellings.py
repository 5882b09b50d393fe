"""A slip in a name hides no regression, and what is left out is named."""

import contextlib
from pathlib import Path

import polars as pl
import pytest

import mechtrace as mt
from mechtrace_attribution import compare
from tests.attribution.compare.tables import counts, only, table
from tests.helpers import cli

CLEAN = table(base=[1, 1, 0], new=[0, 1, 0])


def typed(rows, index, **cells):
    records = rows.to_dicts()
    records[index] |= cells
    return pl.DataFrame(records)


@pytest.mark.parametrize("slip", ["BASE", "base.", "Base!", "ba se", "(base)", "base\u200b", "\uff42ase"])
def test_a_slip_in_an_arm_keeps_the_regression(slip):
    typed(CLEAN, 0, arm=slip).drop("trial").write_csv("r.csv")
    assert only("r.csv", "base") == only(CLEAN, "base")
    assert compare("r.csv", baseline="base").notes[0].startswith(f"Read the arm {slip!r} as 'base'")


def test_the_gate_sees_it():
    typed(CLEAN, 0, arm="BASE").write_csv("r.csv")
    done = cli("compare", "r.csv", "--baseline", "base", "--fail-on-regression", status=1)
    assert ("1 task regressed in new" in done.stderr, "Read the arm 'BASE'" in done.stdout) == (True, True)


@pytest.mark.parametrize("slip", ["T0", "t 0", "t-0", "T_0."])
def test_a_slip_in_a_task_keeps_the_regression(slip):
    assert counts(only(typed(CLEAN, 3, task=slip, arm="New"), "base")) == (0, 1, 1, 1)


def test_the_baseline_keeps_the_spelling_that_was_asked_for():
    assert compare(typed(CLEAN, 0, arm="BASE"), baseline="BASE").arms["arm"].to_list() == ["BASE", "new"]


@pytest.mark.parametrize("dropped", [[], ["trial"]])
def test_a_slip_among_several_trials(dropped):
    rows = table(base=[[1, 1, 0], [1, 1, 1]], new=[[0, 0, 0], [1, 1, 1]]).drop(dropped)
    assert only(typed(rows, 0, arm="BASE"), "base") == only(rows, "base")


def test_tasks_that_each_have_a_result_stay_apart():
    rows = CLEAN.with_columns(pl.col("task").replace({"t1": "T0"}))
    result = compare(rows, baseline="base")
    assert result.comparisons["pairs"].item() == 3
    assert "'T0', 't0' count as different tasks" in result.notes[0]


@pytest.mark.parametrize("names", [("v1.1", "v11"), ("c", "c++"), ("c", "c#"), ("-1", "1"), ("?", "!")])
def test_names_that_differ_in_meaning_stay_apart(names):
    assert only(typed(typed(CLEAN, 0, task=names[0]), 3, task=names[1]), "base")["pairs"] == 2


def test_any_other_slip_is_named_with_what_it_may_hide():
    notes = compare(typed(CLEAN, 0, arm="bsae"), baseline="base").notes
    assert notes[0].startswith("No task has a score in both 'base' ('t1', 't2') and 'bsae' ('t0')")
    hides = "Regressions may hide in 1 of them."
    assert f"Left out: 1 task with a score in new and none in base: 't0'. {hides}" in notes
    assert compare(typed(CLEAN, 5, task="t9", score=1.0), baseline="base").notes[1:] == [
        "Left out: 1 task with a score in base and none in new: 't2'.",
        "Left out: 1 task with a score in new and none in base: 't9'.",
    ]


def test_where_names_what_it_missed_by_spelling():
    Path("r.csv").write_text("task,arm,score,model\nx,a,1,big\nx,b,1,big\ny,a,1,Big\ny,b,1,small\nz,b,1,\n")
    notes = compare("r.csv", baseline="a", where={"model": "big"}).notes
    assert notes[0] == "Left out by --where: model 'Big', which is spelled like 'big'."


def test_stored_runs(store):
    for task, arm, trial, score in typed(CLEAN, 0, arm="Base ").rows():
        with mt.run(labels={"task": task, "arm": arm, "trial": trial}) as run:
            run.score = score
    with contextlib.suppress(OSError), mt.run(labels={"task": "t3"}):
        raise OSError
    result = compare(store=store, baseline="base")
    assert result.comparisons["regressed"].to_list() == [["t0"]]
    assert result.notes[0] == "Left out: 1 crashed run with no 'task' or no 'arm'."
    narrowed = compare(store=store, baseline="base", where={"arm": ["base", "new"]})
    assert narrowed.notes[0].startswith("Left out by --where: arm 'Base '")
