"""An analysis in buckets of scopes, full or incremental, says exactly what one of all at once does."""

import os
import random
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._otlp import put_attributes
from mechtrace_attribution._audit import derived
from mechtrace_attribution._audit.stages import buckets, facts, job, prompts
from mechtrace_attribution._audit.tables import PUBLIC
from tests.attribution.audit.tangle import results, tangle
from tests.helpers import SECOND, Story, deliver, inbox_batches, span_in

SEEDS = range(8 if os.environ.get("MECHTRACE_STRESS") else 1)


@pytest.fixture(autouse=True)
def audited(monkeypatch):
    """Makes buckets and batches small, and lists the scopes of each bucket that is analysed."""
    groups, run = [], job.Job.run
    monkeypatch.setattr(buckets, "SIZE", 250)
    monkeypatch.setattr(prompts, "BATCH_BYTES", 2000)
    monkeypatch.setattr(
        job.Job, "run", lambda self, **config: (groups.append(self.scopes), run(self, **config))
    )
    return groups


def at_once(store):
    """A copy of the store, analysed from nothing in one bucket."""
    copy = Path(tempfile.mkdtemp(dir="."), "store")
    shutil.copytree(store, copy, ignore=shutil.ignore_patterns("derived"))
    with mock.patch.object(buckets, "SIZE", 10**9), mock.patch.object(prompts, "BATCH_BYTES", 10**9):
        (opened := ma.open(copy)).audit()
    return opened


def views(opened):
    return {name: opened.sql(f"from {name} order by all").rows() for name in PUBLIC}


@pytest.mark.parametrize("seed", SEEDS)
def test_buckets_give_the_findings_scores_and_totals_of_the_whole(tmp_path, audited, seed):
    store = tmp_path / "store"
    deliver(store, tangle(tmp_path / "traced", seed, runs=300))
    opened = ma.open(store)
    audit = opened.audit()
    assert len(audited) > 3
    whole = at_once(store)
    assert results(audit) == results(whole.audit())
    assert views(opened) == views(whole)
    causes = set(audit.findings.select("kind", "cause").rows())
    assert causes >= {("scope_leak", "named"), ("scope_leak", "matched"), ("stale_skill", "named_gone")}
    assert {kind for kind, _ in causes} >= {"stale_read", "stale_use", "lost_write", "invalid_call"}
    since = datetime.fromtimestamp(1_800_003_000, UTC)
    assert results(opened.audit(scope="bob", since=since)) == results(whole.audit(scope="bob", since=since))
    for by in ("channel", "label:arm"):
        assert opened.scores(by).equals(whole.scores(by))


@pytest.mark.parametrize("seed", SEEDS)
def test_spans_that_arrive_late_and_twice_give_the_same_audit(tmp_path, seed):
    store, rng = tmp_path / "scope=acme" / "[ann's store]", random.Random(seed)
    batches = tangle(tmp_path / "traced", seed + 100)
    late = [batches.pop(rng.randrange(len(batches))) for _ in range(12)]
    deliver(store, batches[:-40])
    ma.open(store).audit()
    for arriving in (batches[-40:-37], late[:6], batches[-60:], late[6:]):
        deliver(store, arriving)
        with mock.patch.object(facts, "update", wraps=facts.update) as update:
            opened = ma.open(store)
            audit = opened.audit()
        assert all(call.args[1].facts for call in update.call_args_list)  # it never began from nothing
        whole = at_once(store)
        assert results(audit) == results(whole.audit())
    assert views(opened) == views(whole)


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


def test_merged_segments_change_nothing_and_small_buckets_do_not_pile_up(story, audited, monkeypatch):
    monkeypatch.setattr(buckets, "SPARE_BUCKETS", 2)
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
    index = derived.current(ma.open(story.store)._current().inputs)
    assert len(index.buckets) <= 3
    assert {path.name for path in story.store.glob("derived/*/")} == {*index.folders(), *index.replaced}


@pytest.mark.parametrize(
    "pattern",
    ["index-*", "facts-*/pieces.*", "bucket-*/suspected.*", "bucket-*/prompt_*", "totals-*/findings.*"],
)
@pytest.mark.parametrize("more_runs", [0, 1])
def test_a_damaged_analysis_is_made_again(story, pattern, more_runs):
    story.write("desk", "My desk is by the window.")
    story.idle(3 - more_runs)
    assert len(story.findings()) == 1 - more_runs
    next((story.store / "derived").glob(pattern)).write_bytes(b"PAR1")
    story.idle(more_runs)
    assert [finding["kind"] for finding in story.findings()] == ["never_read"]


def test_a_run_that_touches_many_scopes_is_not_analysed_for_each(story, audited):
    with mt.run("nightly", scope="jobs"):
        for number in range(100):
            with mt.memory_write(key="summary", content=f"Summary {number}", scope=f"user-{number}"):
                pass
    assert ma.open(story.store).audit().writes == 100
    assert len(audited) == 1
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


def test_other_rules_are_not_answered_from_the_stored_analysis(story):
    story.write("desk", "My desk is by the window.")
    story.idle(2)
    assert [len(story.findings(grace=grace)) for grace in (3, 2)] == [0, 1]
