"""A process killed at any point loses no span that it acknowledged, and doubles none."""

import contextlib
import multiprocessing
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest
import requests

import mechtrace_attribution as ma
from mechtrace_attribution._store.ingest import up_to_date
from tests.faults.stores import STRESS, frame, held, named, with_segments
from tests.faults.victims import ACKNOWLEDGED, INSIDE, STEPS, Victim
from tests.helpers import SECOND, deliver

# How many kills must land inside each phase.
KILLS = (
    {"writing": 40, "receiving": 30, "ingesting": 50, "merging": 40, "pruning": 20, "forgetting": 20}
    if STRESS
    else {"writing": 4, "receiving": 2, "ingesting": 6, "merging": 4, "pruning": 2, "forgetting": 2}
) | {"analysing": 30 if STRESS else 3}
ROW = ("trace_id", "span_id", "name", "start_ns")

# Victims are forked from a process that has imported everything and started no thread pool.
WARM = multiprocessing.get_context("forkserver")
WARM.set_forkserver_preload(
    ["mechtrace_attribution", "mechtrace_attribution._receiver.server", "mechtrace_dashboards._app"]
)


class Killings:
    """Runs a phase again and again on copies of `template`."""

    def __init__(self, template, phase, *arguments, client=None):
        self.template, self.phase, self.arguments, self.client = template, phase, arguments, client
        self.random = random.Random(phase)

    def spared(self):
        """The store after the whole phase, and how many steps that took."""
        store, shared, status = self._run(fatal=-1, delay=None)
        assert status == 0
        return store, shared[STEPS]

    def killed(self, steps):
        """Yields each store and how many spans were acknowledged, until enough kills landed inside the phase.

        Every other kill comes exactly at a step. The rest come from outside a moment later, so within a call.
        """
        landed, wanted = 0, KILLS[self.phase]
        for attempt in range(3 * wanted + 4):
            fatal = 1 + int(steps * (landed + self.random.random()) / wanted)  # spread over the phase
            store, shared, status = self._run(fatal, self.random.random() / 1000 if attempt % 2 else None)
            assert status in (0, -signal.SIGKILL)
            yield store, shared[ACKNOWLEDGED]
            assert not up_to_date(store).lost
            landed += bool(status and shared[INSIDE])
            if landed == wanted:
                print(f"{self.phase}: {landed} of {attempt + 1} kills landed inside its {steps} steps")
                return
        pytest.fail(f"only {landed} of {wanted} kills landed inside {self.phase}")

    def _run(self, fatal, delay):
        store = self.template.with_name("copy")
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(self.template, store)
        shared, (ours, theirs) = WARM.RawArray("q", 3), WARM.Pipe(duplex=False)
        victim = Victim(store, shared, theirs, fatal, at_once=delay is None)
        process = WARM.Process(target=victim.run, args=(self.phase, *self.arguments))
        process.start()
        theirs.close()
        with ours, ThreadPoolExecutor(1) as pool:
            try:
                sending = self.client and pool.submit(self.client, ours.recv(), shared)
                with contextlib.suppress(EOFError):
                    assert ours.poll(120)
                    ours.recv()
                    time.sleep(delay)
                    process.kill()
                process.join(120)
            finally:
                process.kill()
        if sending:
            sending.result()
        return store, shared, process.exitcode


def test_killed_while_writing(tmp_path):
    with_segments(tmp_path / "s", 1)
    for store, acknowledged in Killings(tmp_path / "s", "writing").killed(steps=600):
        # The span that was ending may be there too.
        either = [
            named(*range(count), name="new") + named(*range(10)) for count in (acknowledged, acknowledged + 1)
        ]
        assert held(store) in either


def test_killed_while_receiving(tmp_path):
    def batch(number):
        return frame(*range(number * 200, (number + 1) * 200))

    def client(port, shared):
        with contextlib.suppress(requests.RequestException), requests.Session() as session:
            session.trust_env, session.headers["Content-Type"] = False, "application/x-protobuf"
            for number in range(1000):
                body = batch(number).SerializeToString()
                assert session.post(f"http://127.0.0.1:{port}/v1/traces", body, timeout=60).status_code == 200
                shared[ACKNOWLEDGED] = number + 1

    ma.open(tmp_path / "s", create=True)
    for store, acknowledged in Killings(tmp_path / "s", "receiving", client=client).killed(steps=40):
        assert held(store) in [named(*range(200 * count)) for count in (acknowledged, acknowledged + 1)]
        deliver(store, [batch(acknowledged)])  # as an exporter retries
        assert held(store) == named(*range(200 * (acknowledged + 1)))


def test_killed_while_ingesting(tmp_path):
    with_segments(tmp_path / "s", 2)
    deliver(tmp_path / "s", [frame(number) for number in range(15, 200)])
    deliver(tmp_path / "s", [frame(3, 150, name="better", lasts=2), frame(*range(190, 300))])
    killings = Killings(tmp_path / "s", "ingesting")
    whole, steps = killings.spared()
    assert len(up_to_date(whole).segments) > 4
    for store, _ in killings.killed(steps):
        assert held(store) == named(3, 150, name="better") + named(*set(range(300)) - {3, 150})


def test_killed_while_analysing(story):
    story.write("host", "db-17")
    story.write("host", "db-42")
    assert story.findings() == []
    story.read("host", "db-17")
    up_to_date(story.store)
    killings = Killings(story.store, "analysing")
    _, steps = killings.spared()
    for store, _ in killings.killed(steps):
        assert ma.open(store).audit().findings["kind"].to_list() == ["stale_read"]


def test_killed_while_merging(tmp_path):
    assert len(with_segments(tmp_path / "s", 7)) == 7
    deliver(tmp_path / "s", [frame(*range(70, 80))])
    killings = Killings(tmp_path / "s", "merging")
    whole, steps = killings.spared()
    assert len(up_to_date(whole).segments) == 1
    for store, _ in killings.killed(steps):
        assert held(store) == named(*range(80))


@pytest.fixture
def history(story):
    """Two users over three days: a segment for each of the first two, and the last in the inbox."""
    for day in range(3):
        up_to_date(story.store)
        for user in ("alice", "bob"):
            story.write("desk", f"The desk of {user} is number {day}.", user=user)
            story.read("desk", f"The desk of {user} is number {day}.", user=user)
            story.idle(user=user)
        story.wait(86_400)
    return story


def before_and_after(killings, tmp_path):
    whole, steps = killings.spared()
    before, after = held(shutil.copytree(killings.template, tmp_path / "before"), *ROW), held(whole, *ROW)
    assert 0 < len(after) < len(before)
    assert len({row[:2] for row in after}) == len(after)
    return before, after, steps


def test_killed_while_pruning(history, tmp_path):
    cut = datetime.fromtimestamp(history.now // SECOND - 100_000, UTC)
    killings = Killings(history.store, "pruning", cut)
    before, after, steps = before_and_after(killings, tmp_path)
    for store, _ in killings.killed(steps):
        assert held(store, *ROW) in (before, after)
        ma.prune(store, older_than=cut)
        assert held(store, *ROW) == after


def test_killed_while_forgetting(history, tmp_path):
    killings = Killings(history.store, "forgetting", "alice")
    before, after, steps = before_and_after(killings, tmp_path)
    for store, _ in killings.killed(steps):
        assert held(store, *ROW) in (before, after)
        ma.forget(store, scope="alice")
        assert held(store, *ROW) == after
        for path in filter(lambda path: path.is_file(), store.rglob("*")):
            inside = (
                pq.ParquetFile(path).read().to_pylist() if path.suffix == ".parquet" else path.read_bytes()
            )
            assert "alice" not in str(inside), path
