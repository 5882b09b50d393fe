from datetime import UTC, datetime

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import deliver, inbox_batches, span_in


def test_with_nothing_to_measure_every_score_is_null(story):
    story.write("k", "v")
    assert ma.open(story.store).audit().scores == dict.fromkeys(
        ["pathway", "read_rate", "use_rate", "freshness"]
    )


def test_scores_overall_by_scope_and_since(story):
    story.write("unread", "x")
    story.write("k", "old")
    story.read("k", "old")
    story.write("k", "new")
    story.read("k", "old")
    story.wait(3600)
    since = datetime.fromtimestamp(story.now / 1e9 - 1, UTC)
    for _ in range(3):
        story.read("k", "new")
    story.write("k", "v", user="other")
    story.read("k", "v", user="other")
    story.write("too young to judge", "v", user="other")
    store = ma.open(story.store)
    counts = store.audit().score_counts
    assert (counts["read_rate"], counts["freshness"]) == ((3, 4), (3, 4))
    other = store.audit(scope="other")
    assert (other.score_counts["read_rate"], other.scores["freshness"]) == ((1, 1), None)
    recent = store.audit(scope="u", since=since)
    assert (recent.runs, recent.scores["freshness"], recent.findings["kind"].to_list()) == (
        3,
        1.0,
        ["never_read"],
    )


def test_an_open_store_sees_later_spans(story):
    store = ma.open(story.store)
    assert store.audit().runs == 0
    story.idle(2)
    assert store.audit().runs == 2


def test_a_deep_tree_is_whole_and_errors_roll_up(store):
    blocks = [mt.run("r"), *(mt.step("s") for _ in range(2000))]
    for block in blocks:
        block.__enter__()
    with pytest.raises(ZeroDivisionError), mt.tool("t"):
        raise ZeroDivisionError
    for block in reversed(blocks):
        block.__exit__(None, None, None)
    tree = ma.open(store).tree(blocks[0].id)
    assert tree["depth"].to_list() == list(range(2002))
    assert tree.select("descendants", "errors_below").row(0) == (2001, 1)


def test_spans_with_a_missing_parent_or_in_a_cycle_hang_from_the_run(story, tmp_path):
    with mt.run("r") as run:
        with mt.step("lost"), mt.step("orphan"):
            pass
        with mt.step("a"), mt.step("b"):
            pass
    orphan, _, b, a, root = inbox_batches(story.store)
    span_in(a).parent_span_id = span_in(b).span_id
    deliver(tmp_path / "s", [orphan, b, a, root])
    assert ma.open(tmp_path / "s").tree(run.id).select("name", "depth", "orphan").rows() == [
        *[("r", 0, False), ("orphan", 1, True), ("a", 1, True), ("b", 2, False)]
    ]


def test_a_run_still_going_is_listed_as_unfinished(store):
    with mt.run(scope="u") as run:
        mt.tool("t")(print)()
        shown = ma.open(store).run(run.id[:6])
    assert (shown["scope"], shown["finished"], shown["failed"]) == ("u", False, None)
