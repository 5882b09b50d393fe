"""A prune or a forget that stops at any change of a file, and one that runs beside a writer."""

import itertools
import os
import shutil
import threading
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution import _triage
from mechtrace_attribution._store.ingest import up_to_date
from tests.attribution.retention.histories import files_with, findings, moment
from tests.helpers import Story, rows

STEP = 1 if os.environ.get("MECHTRACE_STRESS") else 3
RUNS = "select scope, count(*) from runs group by all order by all"


class Killed(BaseException):
    pass


def stopped(monkeypatch, at, action):
    """Runs `action` until its `at`th renaming or deletion of a file. False if it has fewer."""
    count = itertools.count()

    def dying(real):
        def method(*args, **kwargs):
            if not str(args[0]).endswith("lock") and next(count) >= at:
                raise Killed
            return real(*args, **kwargs)

        return method

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(Path, name, dying(getattr(Path, name)))
        try:
            action()
        except Killed:
            return True
    return False


@pytest.fixture
def held(story):
    for user in ("alice", "bob"):
        story.write("diet", f"The first diet of {user}", user=user)
        story.write("diet", f"The second diet of {user}", user=user)
        up_to_date(story.store)
    story.cut = moment(story.now + 10**6)
    story.wait(1)
    for user in ("alice", "bob"):
        story.read("diet", f"The first diet of {user}", user=user)
    for id_, finding in findings(story.store).items():
        _triage.decide(story.store, {id_: finding["last_seen"]}, "ignored", f"Asked {finding['scope']}")
    Story(story.store / "blame" / "rerun").write("k", "v", user="alice")
    return story


def test_a_forget_that_was_stopped_is_finished_by_the_next(held, tmp_path, monkeypatch):
    states = set()
    for at in itertools.count(0, STEP):
        store = shutil.copytree(held.store, tmp_path / str(at))
        if not stopped(monkeypatch, at, lambda store=store: ma.forget(store, scope="alice")):
            break
        states.add(tuple(rows(store, RUNS)))
        ma.forget(store, scope="alice")
        assert files_with(store, "alice") == {}
        assert rows(store, RUNS) == [("bob", 3)]
    assert states == {(("alice", 3), ("bob", 3)), (("bob", 3),)}


def test_a_prune_that_was_stopped_leaves_the_old_state_or_the_new(held, tmp_path, monkeypatch):
    for at in itertools.count():
        store = shutil.copytree(held.store, tmp_path / str(at))
        killed = stopped(monkeypatch, at, lambda store=store: ma.prune(store, older_than=held.cut))
        assert rows(store, RUNS) in ([("alice", 3), ("bob", 3)], [("alice", 1), ("bob", 1)])
        assert rows(store, "select count(*) from versions") == [(4,)]
        if not killed:
            break
    assert at > 1


def test_a_writer_loses_nothing_meanwhile(store):
    with mt.run(scope="alice", input="canary"):
        pass
    done, written = threading.Event(), []

    def trace():
        while not done.wait(0.002):
            with mt.run(scope="bob") as run:
                written.append(run.id)

    writer = threading.Thread(target=trace)
    writer.start()
    try:
        ma.forget(store, scope="alice")
    finally:
        done.set()
        writer.join()
    assert written
    assert sorted(rows(store, "select run_id from spans")) == sorted((run_id,) for run_id in written)
    assert files_with(store, "alice", "canary") == {}
