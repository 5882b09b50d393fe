"""An audit by groups of scopes, full or incremental, says exactly what an audit of all at once does."""

import os
import random
from datetime import UTC, datetime

import polars as pl
import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._otlp import put_attributes
from mechtrace_attribution._audit.groups import cache, dealing, job
from mechtrace_attribution._queries import report, scores
from tests.attribution.audit.tangle import results, tangle
from tests.helpers import SECOND, Story, deliver, inbox_batches, span_in

SEEDS = range(8 if os.environ.get("MECHTRACE_STRESS") else 1)


@pytest.fixture(autouse=True)
def audited(monkeypatch):
    """Makes every store large, and lists the scopes of each group that is audited."""
    groups, run = [], job.Job.run
    monkeypatch.setattr(cache, "LARGE_SPANS", 1)
    monkeypatch.setattr(dealing, "GROUP_SPANS", 250)
    monkeypatch.setattr(
        job.Job, "run", lambda self, **config: (groups.append(self.scopes), run(self, **config))
    )
    return groups


def at_once(store, scope=None, since=None):
    return results(report.audit(ma.open(store)._current(), scope, since))


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_give_the_findings_scores_and_totals_of_the_whole(tmp_path, audited, seed):
    store = tmp_path / "store"
    deliver(store, tangle(tmp_path / "traced", seed, runs=300))
    opened = ma.open(store)
    audit = opened.audit()
    assert len(audited) > 3
    assert results(audit) == at_once(store)
    causes = set(audit.findings.select("kind", "cause").rows())
    assert causes >= {("scope_leak", "named"), ("scope_leak", "matched"), ("stale_skill", "named_gone")}
    assert {kind for kind, _ in causes} >= {"stale_read", "stale_use", "lost_write", "invalid_call"}
    since = datetime.fromtimestamp(1_800_003_000, UTC)
    assert results(opened.audit(scope="bob", since=since)) == at_once(store, "bob", since)
    for by in ("channel", "label:arm"):
        assert opened.scores(by).equals(scores.table(opened._current(), by, None, None))


@pytest.mark.parametrize("seed", SEEDS)
def test_spans_that_arrive_late_and_twice_give_the_same_audit(tmp_path, monkeypatch, seed):
    store, rng = tmp_path / "scope=acme" / "[store]", random.Random(seed)
    batches = tangle(tmp_path / "traced", seed + 100)
    late = [batches.pop(rng.randrange(len(batches))) for _ in range(12)]
    deliver(store, batches[:-40])
    ma.open(store).audit()
    monkeypatch.setattr(cache._Cache, "_rebuilt", None)
    for arriving in (batches[-40:-37], late[:6], batches[-60:], late[6:]):
        deliver(store, arriving)
        assert results(ma.open(store).audit()) == at_once(store)


def test_only_the_scopes_with_new_spans_or_an_expiry_are_audited_again(story, audited):
    story.write(
        "code",
        "The door code is 4711.",
        user="ann",
        expires_at=datetime.fromtimestamp(story.now / SECOND + 60, UTC),
    )
    for user in ("ann", "bob", "cyd"):
        story.write("desk", f"The desk of {user} is by the window.", user=user)
        story.idle(user=user)
    assert [finding["active"] for finding in story.findings("never_read")] == [True] * 4
    audited.clear()
    story.findings()
    story.read("desk", "The desk of bob is by the window.", user="bob")
    assert len(story.findings("never_read")) == 3
    story.wait(120)
    story.idle(1, user="cyd")
    assert {(f["key"], f["active"]) for f in story.findings() if f["scope"] == "ann"} == {
        ("code", False),
        ("desk", True),
    }
    assert [sorted(scopes) for scopes in audited] == [["bob"], ["ann", "cyd"]]


def test_merged_segments_change_nothing_and_small_parts_do_not_pile_up(story, audited, monkeypatch):
    monkeypatch.setattr("mechtrace_attribution._audit.groups.changes._SPARE_PARTS", 2)
    story.write("desk", "My desk is by the window.", user="first")
    story.findings()
    for number in range(8):
        story.idle(1, user=f"user-{number}")
        ma.open(story.store)
    assert ma.open(story.store).audit().runs == 9
    assert "first" not in audited[-1]
    for number in range(3):
        story.idle(1, user=f"late-{number}")
        assert ma.open(story.store).audit().runs == 10 + number
    assert len(list((story.store / "derived").glob("part-*"))) <= 3


@pytest.mark.parametrize("pattern", ["index.parquet", "part-*/suspected.parquet", "part-*/shelf-*/*"])
def test_a_damaged_cache_is_made_again(story, pattern):
    story.write("desk", "My desk is by the window.")
    story.idle(2)
    assert story.findings() == []
    next((story.store / "derived").glob(pattern)).write_bytes(b"PAR1")
    story.idle(1)
    assert [finding["kind"] for finding in story.findings()] == ["never_read"]


def test_a_run_that_touches_many_scopes_is_not_copied_for_each(story):
    with mt.run("nightly", scope="jobs"):
        for number in range(100):
            with mt.memory_write(key="summary", content=f"Summary {number}", scope=f"user-{number}"):
                pass
    assert ma.open(story.store).audit().writes == 100
    assert len(pl.read_parquet(story.store / "derived/part-*/shelf-*/*")) <= 3 * 101
    story.read("summary", None, user="user-7")
    assert [(finding["kind"], finding["scope"]) for finding in story.findings()] == [("lost_write", "user-7")]


def test_a_late_span_can_leave_a_store_with_no_scope(tmp_path):
    """Reads outside runs are judged only while no run has a scope."""
    story, store = Story(tmp_path / "traced"), tmp_path / "store"
    story.write("host", "db-17", user=None)
    story.write("host", "db-42", user=None)
    with mt.memory_read(key="host") as read:
        read.returned("db-17")
    story.idle(1, user=None)
    *earlier, parent = inbox_batches(story.store)
    child = type(parent).FromString(parent.SerializeToString())
    span = span_in(child)
    span.parent_span_id, span.span_id = span.span_id, b"a child."
    span.ClearField("attributes")
    put_attributes(span.attributes, {"gen_ai.operation.name": "invoke_agent", "user.id": "ann"})
    for arriving, kinds in (([*earlier, child], []), ([parent], ["stale_read"])):
        deliver(store, arriving)
        assert ma.open(store).audit().findings["kind"].to_list() == kinds


def test_other_rules_are_not_answered_from_the_cache(story):
    story.write("desk", "My desk is by the window.")
    story.idle(2)
    assert [len(story.findings(grace=grace)) for grace in (3, 2)] == [0, 1]
