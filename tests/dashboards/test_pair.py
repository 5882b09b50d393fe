"""Two runs, aligned."""

import random

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._views import pair as view
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_dashboards._pages import marking, word_diff
from mechtrace_dashboards._pages import pair as pair_page


def run_of(*calls, input="Go."):
    """Calls are (tool, result), inside one step. The run answers with the last result."""
    with mt.run(input=input) as run, mt.step("work"):
        for name, result in calls:
            with mt.tool(name) as call:
                run.output = call.output = result
    return run.id


def paired(story, a, b):
    return view.pair(Snapshot(ma.open(story.store)), a, b)


def names(row):
    return tuple(step and step.name.split()[-1] for step in (row.a, row.b))


def test_the_first_difference_is_the_cause_and_not_the_answer_above_it(story):
    pair = paired(story, run_of(("find", "x"), ("send", "ok")), run_of(("find", "y"), ("send", "refused")))
    assert pair.differing == [0, 2, 3]
    assert names(pair.rows[pair.first]) == ("find", "find")


def test_an_input_differs_before_anything_inside(story):
    assert paired(story, run_of(("find", "x")), run_of(("find", "y"), input="Stop.")).first == 0


def test_an_extra_step_leaves_the_rest_aligned(story):
    pair = paired(story, run_of(("find", 1), ("send", 2)), run_of(("find", 1), ("check", 3), ("send", 2)))
    assert [names(row) for row in pair.rows[2:]] == [("find", "find"), (None, "check"), ("send", "send")]
    assert (pair.first, pair.differing) == (3, [3])


def test_runs_that_are_alike_have_no_difference(story):
    a, b = run_of(("find", 1)), run_of(("find", 1))
    assert "nothing that was recorded" in str(
        pair_page.render(Snapshot(ma.open(story.store)), {"a": a, "b": b})
    )


def test_catalogues_kept_as_files_are_compared_by_their_text(story):
    runs = []
    for word in ("Finds", "Loses"):
        with mt.run() as run:
            mt.tools_offered(
                [{"name": f"t{n}", "description": f"{word if n == 9 else n} " + "x" * 99} for n in range(60)]
            )
        runs.append(run.id)
    pair = paired(story, *runs)
    assert pair.rows[pair.first].fields == ["Tools"]
    assert "Loses" in pair.rows[pair.first].b.texts["Tools"].splitlines()[9]


def test_a_long_pair_opens_at_its_first_difference_and_counts_the_others(story):
    a = run_of(*[("find", n) for n in range(300)])
    b = run_of(*[("find", -n if n in (150, 280) else n) for n in range(300)])
    page = str(pair_page.render(Snapshot(ma.open(story.store)), {"a": a, "b": b}))
    assert "They first differ at step 153" in page
    assert "147 to 206 of 302 steps" in page
    assert "1 difference below" in page


@pytest.mark.parametrize("seed", range(20))
def test_alignment_keeps_every_step_in_order_and_pairs_only_like_ones(seed):
    rng = random.Random(seed)
    a, b = ([rng.randrange(3 + 40 * seed) for _ in range(rng.randrange(700))] for _ in range(2))
    rows = list(view._aligned(a, b))
    assert [i for i, _ in rows if i is not None] == list(range(len(a)))
    assert [j for _, j in rows if j is not None] == list(range(len(b)))
    assert all(a[i] == b[j] for i, j in rows if None not in (i, j))


def test_a_fold_says_how_much_it_holds():
    side = word_diff.folded(marking.diff("a " * 500 + "old", "a " * 500 + "n" * 5000)[1])
    assert "[700 characters the same]" in str(side)
    assert "[1,000 more characters]" in str(side)
