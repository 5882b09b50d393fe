"""Hermes repeats earlier messages in later sessions and files. Each call counts once."""

import copy
import hashlib
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers import hermes
from mechtrace_attribution._importers.hermes import conversation
from tests.attribution.importers.logs import Home
from tests.attribution.importers.test_formats import spans_in
from tests.helpers import rows, write_lines

SESSIONS = Path("home/sessions")
SUMMARY = {"role": "user", "content": "[CONTEXT COMPACTION — REFERENCE ONLY] Earlier turns were compacted."}
RUNS = "select tool_calls, incomplete from runs order by start_time"
FINDINGS = "select kind from findings where evidence = 'observed'"
IDS = {
    "random": lambda name: f"call_{hashlib.sha256(name.encode()).hexdigest()[:24]}",
    "short": lambda name: f"c_{name}",
    "reused": lambda name: "call_0",
}


def at(minute):
    return datetime(2026, 4, 1) + timedelta(minutes=minute)


def id_at(minute):
    return f"{at(minute):%Y%m%d_%H%M%S}_abcdef"


def call(call_id, tool, result=None, **arguments):
    calls = [{"id": call_id, "function": {"name": tool, "arguments": json.dumps(arguments)}}]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": call_id, "content": json.dumps({"success": True} | (result or {}))},
    ]


def turn(text, *calls):
    made = [message for pair in calls for message in pair]
    return [{"role": "user", "content": text}, *made, {"role": "assistant", "content": f"Done: {text}"}]


def view(call_id, body):
    return call(call_id, "skill_view", {"name": "s", "content": body}, name="s")


def change(call_id, old, new):
    return call(call_id, "skill_manage", action="patch", name="s", old_string=old, new_string=new)


def snapshot(minute, messages, *, until=None, start=None, session=None, folder=SESSIONS):
    fields = {
        "session_id": id_at(minute if session is None else session),
        "session_start": at(minute if start is None else start).isoformat(),
        "last_updated": at(minute + 1 if until is None else until).isoformat(),
        "messages": messages,
    }
    return write_lines(folder / f"session_{id_at(minute)}.json", [fields])


def calls_in(*paths):
    found = sorted(spans_in(*paths), key=lambda span: span["end_ns"])
    return [(span["run_id"], span["tool_name"]) for span in found if "tool_name" in span]


def history(ids):
    return turn("Look", view(ids("a"), "Port 1")) + turn(
        "Mend", change(ids("b"), "1", "2" + " and so on" * 30)
    )


def compressed(messages):
    kept = copy.deepcopy(messages)
    kept[2]["content"] = "[Old tool output cleared to save context space]"
    function = kept[5]["tool_calls"][0]["function"]
    arguments = json.loads(function["arguments"])
    function["arguments"] = json.dumps(
        arguments | {"new_string": arguments["new_string"][:200] + "...[truncated]"}
    )
    return [*kept[:3], SUMMARY, *kept[5:]]


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
@pytest.mark.parametrize("taken_over", [list, compressed])
def test_a_session_that_continues_another_has_only_its_own_calls(ids, taken_over):
    first = snapshot(0, history(ids))
    second = snapshot(10, taken_over(history(ids)) + turn("Again", view(ids("c"), "Port 2")), start=0)
    expected = [(id_at(0), "skill_view"), (id_at(0), "skill_manage"), (id_at(10), "skill_view")]
    assert calls_in(second, first) == expected
    assert [span["input"] for span in spans_in(second) if span["kind"] in ("run", "step")] == ["Again"] * 2


@pytest.mark.parametrize("ids", [IDS["reused"], lambda name: "call_0123456789ab"])
def test_sessions_that_only_make_the_same_calls_keep_them(ids):
    job = turn("Run the job", view(ids(""), "Port 1"))
    asked = turn("Other", view(ids(""), "Port 1"), view(ids(""), "Port 1")) + turn("More")
    assert len(calls_in(snapshot(0, job), snapshot(10, job), snapshot(20, asked))) == 4


@pytest.mark.parametrize(("ids", "apart"), [("random", False), ("reused", False), ("random", True)])
@pytest.mark.parametrize("order", [1, -1])
def test_files_that_are_imported_as_they_come_count_each_call_once(ids, apart, order):
    old = history(IDS[ids])
    files = [(0, old), (10, old + turn("List", call(IDS[ids]("c"), "skills_list")))]
    for minute, messages in files[::order]:
        path = snapshot(minute, messages, folder=Path(f"f{minute}") if apart else SESSIONS)
        ma.import_logs(path, "s")
    assert rows("s", "select sum(tool_calls), bool_or(incomplete) from runs") == [(3, False)]
    assert rows("s", FINDINGS) == []
    assert ma.import_logs(path, "s").spans == 0


def test_a_stale_read_in_a_later_snapshot_is_still_found():
    snapshot(0, history(IDS["random"]))
    snapshot(10, turn("Look again", view(IDS["random"]("c"), "Port 1")))
    ma.import_logs(SESSIONS, "s")
    assert rows("s", FINDINGS) == [("stale_read",)]


def test_no_finding_rests_on_the_order_of_snapshots_that_overlap():
    snapshot(10, turn("Look again", view(IDS["random"]("c"), "Port 1")))
    refused = call("d", "memory", {"success": False, "error": "Full"}, action="add", content="Tea")
    snapshot(0, history(IDS["random"]) + turn("Note", refused), until=60)
    snapshot(20, turn("Note it", call("e", "memory", action="add", content="Coffee")))
    ma.import_logs(SESSIONS, "s")
    assert rows("s", "select kind, scope from findings") == [("failed_write", "hermes")]


def test_a_resumed_snapshot_keeps_its_start_and_gains_only_the_new_turn():
    old = history(IDS["random"])
    ma.import_logs(snapshot(0, old), "s")
    ma.import_logs(snapshot(0, old + turn("Back"), start=50, until=51), "s")
    assert rows("s", "select input from spans where name like 'turn%' order by start_ns") == [
        *[("Look",), ("Mend",), ("Back",)]
    ]
    assert rows("s", "select max(end_ns) - min(start_ns) < 1e9 from spans where kind like 'skill%'") == [
        (True,)
    ]


def in_database(home, minute, messages, parent=None, hours_ahead=0):
    began = (at(minute) - timedelta(hours=hours_ahead)).replace(tzinfo=UTC).timestamp()
    home.db.execute("INSERT INTO sessions VALUES (?, NULL, ?, NULL, ?)", (id_at(minute), began, parent))
    for number, m in enumerate(messages, 1):
        said = (m["role"], m["content"], json.dumps(m.get("tool_calls")), m.get("tool_call_id"))
        home.db.execute(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, 1, 0)",
            (id_at(minute), *said, began + number),
        )


@pytest.fixture
def home():
    made = Home(Path("home"))
    yield made
    made.db.close()


@pytest.mark.parametrize("ids", [IDS["random"], IDS["reused"]])
def test_a_home_has_each_call_once_with_its_reviews_in_their_place(home, ids):
    first = turn("Look", view(ids("a"), "Port 1"))
    branch = first + turn("Again", view(ids("c"), "Port 2"))
    in_database(home, 0, first, hours_ahead=9)
    in_database(home, 10, branch, parent=id_at(0), hours_ahead=9)
    snapshot(0, first)
    snapshot(2, first + turn("Review the conversation", change(ids("b"), "1", "2")), start=0, session=0)
    stamped = [m | {"timestamp": at(1).isoformat()} for m in [{"role": "session_meta"}, *first]]
    write_lines(SESSIONS / f"{id_at(0)}.jsonl", stamped)
    done = ma.import_logs("home", "s")
    assert (done.files, done.problems, done.skipped) == ({"Hermes Agent": 4}, [], [])
    assert rows("s", RUNS) == [(2, False), (1, False)]
    assert rows("s", "select content, write_run_id from reads where key = 's' order by start_time") == [
        *[("Port 1", None), ("Port 2", id_at(0))]
    ]
    assert [ma.import_logs(path, "s").spans for path in ("home/state.db", SESSIONS)] == [0, 0]


@pytest.mark.parametrize("order", [1, -1])
def test_a_snapshot_kept_apart_from_its_database_is_the_same_run(home, order):
    in_database(home, 0, history(IDS["random"]), hours_ahead=9)
    for path in [snapshot(0, history(IDS["random"]), folder=Path("copy")), "home"][::order]:
        ma.import_logs(path, "s")
    assert rows("s", "select scope, tool_calls, incomplete from runs") == [("home", 2, False)]
    assert rows("s", "select count(*) from spans where name like 'turn%'") == [(2,)]


def test_copies_stay_copies_when_their_origin_is_deleted():
    old = history(IDS["random"])
    snapshot(0, old)
    later = snapshot(10, old + turn("Again"))
    ma.import_logs(SESSIONS, "s")
    shutil.move(later, "kept.json")
    shutil.rmtree(SESSIONS)
    assert ma.import_logs("kept.json", "s").tool_calls == 0


def test_copies_that_an_older_importer_stored_are_withdrawn(monkeypatch):
    old = history(IDS["random"])
    snapshot(0, old)
    snapshot(10, old + turn("List", call("c", "skills_list")))
    with monkeypatch.context() as older:
        older.setattr(hermes, "merged", lambda found, held: found)
        older.setattr(conversation, "INEXACT", 1)
        ma.import_logs(SESSIONS, "s")
    assert rows("s", FINDINGS) == [("stale_read",)]
    ma.import_logs(SESSIONS, "s")
    assert (rows("s", RUNS), rows("s", FINDINGS)) == ([(2, False), (1, False)], [])


def test_a_reused_id_after_compaction_is_a_new_call(home):
    in_database(home, 0, history(IDS["reused"]))
    home.db.execute("UPDATE messages SET compacted = id <= 4")
    assert [tool for _, tool in calls_in(home.folder / "state.db")] == ["skill_view", "skill_manage"]
