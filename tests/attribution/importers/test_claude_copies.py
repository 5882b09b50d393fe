"""Records that a forked or backgrounded session repeats, and stores made by an older importer."""

import itertools
import os
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers import codex
from mechtrace_attribution._importers.claude_code import copies, sessions
from mechtrace_attribution._importers.follow import Follower
from tests.attribution.importers.logs import MEMORY, Transcript
from tests.attribution.importers.other_logs import Rollout
from tests.helpers import rows, write_lines

LOGS = Path("projects")
RUNS = "select run_id, input, tool_calls, incomplete from runs order by 1"
TOTALS = """
    select count(*) filter (kind = 'llm'), count(*) filter (kind = 'memory_write'), count(tool_name),
        count(*) filter (parent_id not in (select span_id from spans)),
        (select count(*) from runs where incomplete)
    from spans
"""


def copy(origin, session, start=0, **marks):
    fork = Transcript(session, **marks)
    fork.records = [record | {"sessionId": session, **marks} for record in origin.records[start:]]
    return fork


def worked():
    return Transcript("z").loads("").user("One").call("Write", file_path=f"{MEMORY}/a.md", content="c")


@pytest.mark.parametrize("sign", ["background", "queue", "age"])
def test_a_copy_is_a_run_of_what_it_added(sign):
    origin = worked()
    fork = copy(origin, "b", **{"sessionKind": "bg"} if sign == "background" else {})
    if sign == "queue":
        fork.records.insert(0, fork.add("queue-operation").records.pop())
    fork.user("Two").call("Grep")
    for number, log in enumerate([origin, fork] if sign == "age" else [fork, origin]):
        os.utime(log.save(LOGS), (number, number))
    assert ma.import_logs(LOGS, "s").tool_calls == 2
    assert rows("s", RUNS) == [("b", "Two", 1, False), ("z", "One", 1, False)]
    assert rows("s", "select labels ->> 'parent_session_id' from runs order by run_id") == [("z",), (None,)]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_separate_imports_in_any_order_count_each_record_once(order):
    origin = worked().add("system", subtype="compact_boundary").call("Bash")
    fork = copy(origin, "b", start=4).call("Grep")  # from its last compaction, and in the middle of a turn
    logs = [origin.user("Again").call("Bash"), fork, copy(fork, "c").user("Three").call("Glob")]
    paths = [log.save(LOGS) for log in logs]
    for number in order:
        ma.import_logs(paths[number], "s")
    assert ma.import_logs(LOGS, "s").spans == 0
    assert rows("s", TOTALS) == [(5, 2, 5, 0, 0)]  # the note and the compaction


def test_a_watched_copy_adds_only_its_own_also_when_its_origin_is_gone():
    origin = worked()
    path, follower = origin.save(LOGS), Follower([LOGS], lambda files: ma.import_logs(files, "s"))
    assert follower.look().runs == 1
    fork = copy(origin, "b")
    fork.save(LOGS)
    assert follower.look().spans == 0
    path.unlink()
    fork.call("Grep").save(LOGS)
    assert follower.look().tool_calls == 1
    assert rows("s", RUNS) == [("b", "One", 1, False), ("z", "One", 1, False)]


def test_sessions_that_only_share_their_times_or_their_ids_are_no_copies():
    first, second, third = worked(), worked(), worked()
    for ours, at_once, alike in zip(first.records, second.records, third.records, strict=True):
        at_once |= {"sessionId": "b", "timestamp": ours["timestamp"]}
        alike |= {"sessionId": "c", "uuid": ours["uuid"]}
    for name, log in zip("zbc", (first, second, third), strict=True):
        log.save(LOGS, f"{name}.jsonl")
    assert ma.import_logs(LOGS, "s").tool_calls == 3


@pytest.mark.parametrize("files", [["."], ["b.jsonl", "c.jsonl"], ["z.jsonl", ".", "b.jsonl"]])
def test_the_copies_that_an_older_importer_stored_are_withdrawn(monkeypatch, files):
    origin = worked()
    for log in (origin, copy(origin, "b").user("Two").call("Grep"), copy(origin, "c")):
        folder = log.save(LOGS).parent
    with monkeypatch.context() as older:
        older.setattr(sessions, "_REVISION", 1)
        older.setattr(copies.Owners, "settle", lambda *_: None)
        assert ma.import_logs(LOGS, "s").tool_calls == 4
    for name in files:
        ma.import_logs(folder / name, "s")
    assert rows("s", TOTALS) == [(2, 1, 2, 0, 0)]


def test_the_turns_that_an_older_importer_made_up_are_withdrawn(monkeypatch):
    log = Rollout("a").say("user", "<recommended_plugins>x</recommended_plugins>").say("user", "Go")
    path = write_lines(Path("a.jsonl"), log.call("find", {}).records)
    with monkeypatch.context() as older:
        older.setattr(codex, "_REVISION", 1)
        older.setattr(codex.Codex, "wrote", lambda *_: False)
        ma.import_logs(path, "s")
    for store in ("s", "fresh"):
        ma.import_logs(path, store)
    assert rows("s", "from spans order by span_id") == rows("fresh", "from spans order by span_id")
    assert rows("s", "from runs") == rows("fresh", "from runs")


def test_what_a_newer_importer_was_not_given_stays(monkeypatch):
    log = Transcript("a").user().call("Agent", details={"agentId": "x"})
    Transcript("a").user().call("Grep").save(LOGS, "a/subagents/agent-x.jsonl")
    shorter = log.user("More").save(Path("backup"))
    log.call("Bash").save(LOGS)
    with monkeypatch.context() as older:
        older.setattr(sessions, "_REVISION", 1)
        ma.import_logs(LOGS, "s")
    ma.import_logs(shorter, "s")
    assert rows("s", "select count(tool_name) from spans") == [(3,)]


def test_a_conversation_that_the_log_no_longer_begins_with_stays(monkeypatch):
    before, after = Rollout("a").say("user", "One").call("find", {}), Rollout("a")
    with monkeypatch.context() as older:
        older.setattr(codex, "_REVISION", 1)
        ma.import_logs(write_lines(Path("a.jsonl"), before.records), "s")
    ma.import_logs(write_lines(Path("a.jsonl"), after.say("user", "Two").call("send", {}).records), "s")
    assert rows("s", "select tool_name from spans where kind = 'tool' order by 1") == [("find",), ("send",)]
