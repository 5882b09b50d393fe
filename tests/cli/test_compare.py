from pathlib import Path

import polars as pl
import pytest

import mechtrace as mt
from tests.attribution.compare.tables import table
from tests.helpers import cli, cli_json


def changed(gains, regressions):
    """Against BASELINE."""
    return [1] * gains + [0] * (20 - gains + regressions) + [1] * (20 - regressions)


BASELINE = changed(0, 0)


def results(**arms):
    table(base=BASELINE, **arms).write_csv("r.csv")
    return "compare", "r.csv", "--baseline", "base"


def test_more_gains_with_more_regressions_is_a_reversed_ranking():
    words = results(x=changed(10, 2), y=changed(11, 4), z=changed(12, 7))
    found = cli_json(*words)
    assert found["ranking"] == {"by_gains": ["z", "y", "x"], "by_net": ["x", "y", "z"], "reversed": True}
    x, y, _ = found["comparisons"]
    assert (x["p_adjusted"], y["p_adjusted"]) == pytest.approx((3 * x["p"], 2 * y["p"]))
    assert cli_json(*words, "--bonferroni")["comparisons"][1]["p_adjusted"] == pytest.approx(3 * y["p"])
    assert cli(*words).stdout.startswith("Reversed ranking")


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        (changed(12, 1), "new is better than base: 12 tasks gained and 1 regressed."),
        (changed(0, 9), "new is worse than base"),
        (changed(6, 6), "Equal means hide 12 changed tasks"),
        (changed(6, 5), "6 tasks gained and 5 regressed, which noise alone can explain"),
        (BASELINE, "new passes and fails the same tasks as base."),
        (
            [max(score, 0.4) for score in BASELINE],
            "new scores higher than base, with no clear change in passes",
        ),
    ],
)
def test_the_first_line_is_the_verdict(scores, verdict):
    assert verdict in cli(*results(new=scores)).stdout.splitlines()[0]


def test_a_regression_that_every_trial_shows_is_not_called_noise():
    table(base=[[1, 1]], new=[[0, 0]]).write_csv("r.csv")
    assert "1 regressed, too few to rule out chance" in cli("compare", "r.csv", "--baseline=base").stdout


@pytest.mark.parametrize(
    ("scores", "gate", "status"),
    [
        (changed(9, 1), "--fail-on-regression", 1),
        (changed(9, 0), "--fail-on-regression", 0),
        (changed(0, 2), "--max-regressions=2", 0),
        (changed(0, 3), "--max-regressions=2", 1),
        (changed(0, 3), "--fail-if-worse", 0),
        (changed(0, 9), "--fail-if-worse", 1),
        ([None], "--fail-on-regression", 1),
    ],
)
def test_gates(scores, gate, status):
    done = cli(*results(new=scores, same=BASELINE), gate, "--json", status=status)
    assert done.stdout.startswith("{")
    assert ("new" in done.stderr) == bool(status)


def test_a_crash_on_a_task_that_the_baseline_passes_counts_in_a_gate():
    Path("r.csv").write_text(
        "task,arm,score\nkept,base,1\nkept,new,1\nbroken,base,1\nbroken,new,error\n"
        "hard,base,0\nhard,new,error\nungraded,base,1\nungraded,new,\n"
        "flaky,base,1\nflaky,new,error\nflaky,new,1\n"
    )
    words = "compare", "r.csv", "--baseline=base"
    assert cli_json(*words, "--max-regressions=1")["comparisons"][0]["crashed"] == ["broken"]
    assert "1 task crashed in new" in cli(*words, "--fail-on-regression", status=1).stderr


def test_long_lists_are_cut_unless_all_is_asked_for():
    words = results(new=changed(15, 0))
    assert "and 5 more" in cli(*words).stdout
    assert "t9" in cli(*words, "--all").stdout


@pytest.mark.parametrize("option", ["--where=x", "--word=meh=much", "--holdout", "--baseline=x", "--task=x"])
def test_bad_usage_is_status_2_and_prints_no_json(option):
    done = cli(*results(new=BASELINE), option, "--json", status=2)
    assert (done.stdout, done.stderr[:6]) == ("", "error:")


def test_regrade_from_a_file_and_text_stays_text():
    Path("second_grader.py").write_text("def strict(output):\n    return 'B-42' in output\n")
    outputs = pl.Series(["B-42", "[red]\x1b[2J"])
    table(base=[1], new=[1]).with_columns(answer=outputs).write_csv("r.csv")
    words = ["r.csv", "--baseline=base", "--output=answer", "--regrade=second_grader.py:strict"]
    printed = cli("compare", *words, process=True).stdout
    assert "passed 1 run that the second fails" in printed
    assert r'new, t0: 1 -> 0 for "[red]\x1b[2J"' in printed


def test_stored_runs_show_mechanisms_and_the_holdout(store):
    for arm, group in (("none", "served"), ("full", "withheld")):
        with mt.run(labels={"task": "t", "arm": arm, "holdout": group}) as run, mt.skill_list() as listing:
            run.score = not listing.returned({"sums": "Adds up"} if arm == "full" else {})
    printed = cli("compare", "--store", store, "--baseline", "none").stdout
    assert "t: osmosis, inferred" in printed
    assert f"run {run.id}" in printed
    assert cli("compare", "--store", store, "--holdout").stdout.startswith("No clear effect of memory")
    assert (
        "--fail-if-worse"
        in cli("compare", "--store", store, "--holdout", "--max-regressions=1", status=2).stderr
    )
