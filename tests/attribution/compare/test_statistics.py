import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks import calibration
from mechtrace_attribution._compare import inference
from mechtrace_attribution._compare.api import compare
from tests.attribution.compare.tables import arms, counts, only, refusal, table
from tests.helpers import script


def test_tasks_are_counted_and_listed_by_what_changed():
    row = only(table(a=[0, 0, 0, 1, 1, 0], b=[1, 1, 1, 0, 1, 0]))
    assert counts(row) == (3, 1, 1, 1)
    assert (row["gained"], row["regressed"]) == (["t0", "t1", "t2"], ["t3"])
    assert (row["net"], row["p_sign_flip"], row["verdict"]) == (2, None, "unclear")
    assert (row["tax"], row["delta"], row["p"]) == pytest.approx((1 / 3, 1 / 3, 0.625))


def test_a_task_passes_by_the_mean_of_its_trials_and_flips_are_counted():
    result = compare(table(a=[[1, 0, 0], [0.7, 0.8, 0.9], 1], b=[1, 0.79, 1]), baseline="a", pass_at=0.8)
    assert counts(result.comparisons.row(0, named=True)) == (1, 1, 1, 0)
    assert arms(result, "repeated", "flips") == {"a": (2, 2), "b": (0, None)}
    assert "different number of trials" in result.notes[0]


def test_crashed_unscored_and_unpaired_rows_are_counted_and_never_zero():
    rows = table(a=[1, 1, 1, 1, [0, 0]], b=[1, None, float("nan"), 0]).with_columns(
        error=pl.when(pl.col("arm") == "b", pl.col("task").is_in(["t1", "t3"])).then(pl.lit("boom"))
    )
    result = compare(rows, baseline="a")
    (row,) = result.comparisons.to_dicts()
    assert (counts(row), row["unpaired_baseline"], row["unpaired"]) == ((0, 1, 1, 0), 4, 0)
    assert arms(result, "scored", "crashed", "unscored", "scored_with_error")["b"] == (2, 1, 1, 1)
    assert row["tax"] is None
    assert "may hide in 2 tasks" in result.notes[0]


def test_an_arm_with_no_scores_is_unknown_beside_the_others():
    _, lost = compare(table(a=[1], b=[0], c=[None]), baseline="a").comparisons.to_dicts()
    assert (lost["pairs"], lost["gains"], lost["delta"], lost["p"]) == (0, None, None, None)


@pytest.mark.parametrize(("gains", "regressions"), [(0, 0), (1, 0), (5, 5), (6, 0), (3, 11), (2060, 1900)])
def test_mcnemar_is_the_exact_binomial_test(gains, regressions):
    expected = stats.binomtest(gains, gains + regressions).pvalue if gains else 1
    assert inference.mcnemar(gains, regressions) == pytest.approx(expected)


@pytest.mark.parametrize("size", [9, 60, 600])
def test_the_sign_flip_test_and_the_interval_agree_with_scipy(size):
    differences = np.random.default_rng(1).exponential(size=size) - 1 + 1.5 / size**0.5
    resamples = {"n_resamples": 4000, "random_state": 0}
    flipped = stats.permutation_test([differences], np.mean, permutation_type="samples", **resamples)
    assert inference.sign_flip(differences, 0) == pytest.approx(flipped.pvalue, abs=0.025)
    low, high = inference.bootstrap_interval(differences, 0)
    plain = stats.bootstrap([differences], np.mean, method="percentile", **resamples).confidence_interval
    assert 0.97 <= (high - low) / (plain.high - plain.low) <= 1 + 3.5 / size + 0.04


def test_holm_and_bonferroni():
    p = [0.04, None, 0.01, 0.03]
    assert inference.adjusted(p, bonferroni=False) == pytest.approx([0.06, None, 0.03, 0.06])
    assert inference.adjusted(p, bonferroni=True) == pytest.approx([0.12, None, 0.03, 0.09])


@pytest.mark.parametrize(
    ("pairs", "gains", "regressions"), [(4, 4, 0), (50, 10, 4), (100, 3, 12), (89, 9, 5)]
)
def test_the_tasks_needed_detect_the_gap_about_four_times_in_five(pairs, gains, regressions):
    needed = inference.tasks_needed(pairs, gains, regressions)
    rates = np.array([gains, regressions, pairs - gains - regressions]) / pairs
    draws = np.random.default_rng(0).multinomial(needed, rates, 2000)
    power = np.mean([inference.mcnemar(up, down) < 0.05 for up, down, _ in draws])
    assert power >= 0.78
    assert power <= 0.87 or needed == 6


def test_more_trials_of_the_same_tasks_do_not_narrow_the_interval():
    before, after = [0, 1] * 15, [1, 1, 0] * 10
    once = only(table(a=before, b=after))
    assert only(table(a=[[s] * 9 for s in before], b=[[s] * 9 for s in after]))["ci"] == once["ci"]


def test_the_order_of_rows_changes_nothing():
    rng = np.random.default_rng(0)
    rows = table(**{arm: rng.random((300, 3)).tolist() for arm in "abc"})
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1)
    assert compare(rows, baseline="b").to_dict() == compare(shuffled, baseline="b").to_dict()


def test_ranking_is_not_called_reversed_by_a_tie():
    ranking = compare(table(a=[0, 0, 1], b=[1, 1, 0], c=[1, 0, 1]), baseline="a").ranking
    assert ranking == {"by_gains": ["b", "c"], "by_net": ["b", "c"], "reversed": False}


def test_what_cannot_be_compared_is_named():
    assert "The arms are 'a', 'b'" in refusal(table(a=[1], b=[1]), "x")
    assert "give --baseline" in refusal(table(a=[1], b=[1]), None)
    assert "only one arm" in refusal(table(a=[1]))
    assert "No task has a score in both" in refusal(table(a=[1, None], b=[None, 1]))
    assert "'a' has no scores" in refusal(table(a=[None], b=[1]))
    assert "limit of 100" in refusal(table(**{f"a{n}": [1] for n in range(101)}))
    assert "finite" in refusal(table(a=[1], b=[1]), pass_at=float("nan"))


def test_arms_that_differ_only_in_spelling_get_a_note():
    assert "'B', 'b' count as different arms" in compare(table(a=[1], b=[1], B=[0]), baseline="a").notes[0]


def test_scores_on_another_scale_get_a_note():
    assert "from 20 to 90" in compare(table(a=[20], b=[90]), baseline="a").notes[0]


@pytest.mark.parametrize(("tasks", "kind", "trials"), [(8, "binary", 5), (12, "graded", 3)])
def test_with_no_effect_and_correlated_trials_it_is_calibrated(tasks, kind, trials):
    alarms, _, covered = calibration.measure(calibration.paired, tasks, kind, trials, 0.0, repeats=600)
    assert alarms <= 0.06
    assert covered >= 0.93


def test_the_calibration_measures_what_compare_reports():
    design = (40, "graded", 3, 0.1)
    before, after = calibration.arms(np.random.default_rng(0), *design)
    p, flipped, interval = calibration.paired(np.random.default_rng(0), *design)
    row = only(table(a=before.tolist(), b=after.tolist()))
    assert [row["p"], row["p_sign_flip"], *row["ci"]] == pytest.approx([p, flipped, *interval])


def test_a_holdout_with_a_high_pass_rate_is_calibrated():
    alarms, _, covered = calibration.measure(
        calibration.holdout, "binary", [(600, 0.05, 0.95)], 0.0, repeats=600
    )
    assert alarms <= 0.06
    assert covered >= 0.93


def test_scipy_is_not_loaded_before_it_is_needed():
    code = "import sys, mechtrace_attribution._compare.api; print('scipy' in sys.modules)"
    assert script(code).stdout == "False\n"
