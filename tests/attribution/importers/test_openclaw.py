"""OpenClaw's archives and databases, and the ways of its tools and prompts."""

import copy
import json
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

import mechtrace_attribution as ma
from mechtrace import _conventions as names
from mechtrace_attribution._importers.follow import Follower
from mechtrace_attribution._importers.job import Job
from tests.attribution.importers.other_logs import Claw, claw_database, stamp
from tests.attribution.importers.test_formats import column, spans_in, state
from tests.faults.mutation import as_lines
from tests.helpers import rows, write_lines

AGENT = Path("agents/main")
DATABASE = AGENT / "agent" / "openclaw-agent.sqlite"
RUNS = "select run_id, scope, tool_calls, incomplete from runs order by 1"


@pytest.fixture(autouse=True)
def folders(tmp_path):
    for name in ("agent", "sessions/cold"):
        (tmp_path / AGENT / name).mkdir(parents=True)


def save(name, records):
    return write_lines(AGENT / "sessions" / name, records)


def spans(log):
    return spans_in(save("a.jsonl", log.records))


def packed(records):
    return pa.compress(as_lines(records), "zstd", asbytes=True)


def cold(session, records):
    events = [
        {"kind": "event", "row": {"seq": n, "event_json": json.dumps(r)}} for n, r in enumerate(records)
    ]
    header = {"kind": "header", "version": 1, "sessionId": session, "generation": "g"}
    return packed([header, *events, {"kind": "fts", "row": {"text": "Hello"}}])


def test_a_stale_read_is_found_across_archives_and_the_database():
    first = Claw("a").call("write", path="MEMORY.md", content="Form A-17")
    second = Claw("b").call("write", path="MEMORY.md", content="Form B-42")
    save("a.jsonl.reset.2026-03-01T10-00-00.000Z", first.records)
    (AGENT / "sessions/b.jsonl.deleted.2026-03-02T10-00-00.000Z.zst").write_bytes(packed(second.records))
    third = Claw("c").call("read", "Form A-17", path="MEMORY.md")
    with closing(claw_database(DATABASE, {"c": third.records})) as db:
        db.execute("CREATE TABLE auth_profile_store AS SELECT 'hunter2' AS store_json")
    done = ma.import_logs("agents", "s")
    assert (done.files, done.skipped, done.problems) == ({"OpenClaw": 3}, [], [])
    assert rows("s", "select kind, scope, run_ids from findings") == [("stale_read", "openclaw/main", ["c"])]
    assert "hunter2" not in str(rows("s", "select attributes, input, output from spans"))


def test_the_database_alone_gives_its_archived_and_cold_sessions_and_names_what_is_damaged():
    logs = {name: Claw(name).call("ls").records for name in "abcdef"}
    (AGENT / "sessions/cold/d.jsonl.zst").write_bytes(cold("d", logs["d"]))
    with closing(claw_database(DATABASE, {"a": logs["a"], "f": logs["f"]})) as db:
        db.execute("INSERT INTO session_transcript_archives VALUES ('b', 'x', ?)", [packed(logs["b"])])
        db.executemany(
            "INSERT INTO session_transcript_cold_archives VALUES (?, ?, ?)",
            [("c", "x", cold("c", logs["c"])), ("d", "d.jsonl.zst", None), ("e", "gone.jsonl.zst", None)],
        )
        db.execute("UPDATE transcript_events SET event_zstd = x'28b52ffd' WHERE (session_id, seq) = ('f', 1)")
    done = ma.import_logs(DATABASE, "s")
    assert [problem.message[:22] for problem in done.problems] == [
        "session e: its events ",
        "session f: a compresse",
    ]
    assert rows("s", RUNS) == [(name, "openclaw/main", 1, name == "f") for name in "abcdf"]
    assert ma.import_logs(AGENT / "sessions/cold", "s").spans == 0


@pytest.mark.parametrize("order", [None, 1, -1])
def test_a_session_in_many_places_counts_once_and_a_reused_id_loses_nothing(order):
    before, after = Claw("a").call("one").call("two"), Claw("a").call("three")
    claw_database(DATABASE, {"a": after.records}).close()
    paths = [
        save("a.checkpoint.1.jsonl", before.records[:4]),
        save("a.jsonl.reset.2026-03-01T10-00-00.000Z", before.records),
        save("a.jsonl.migrated", after.records[:2]),
        DATABASE,
    ]
    for given in ["agents"] if order is None else paths[::order]:
        ma.import_logs(given, "s")
    assert rows("s", RUNS) == [("a", "openclaw/main", 3, False)]
    assert rows("s", "select count(*) from spans where name like 'turn%'") == [(2,)]


def test_entries_that_a_repair_changed_or_a_rewrite_appended_again_count_once():
    log = Claw("a").call("one", "long").call("two")
    for number, entry in enumerate(log.records[1:], 1):
        entry["message"]["timestamp"] = number
    backup = copy.deepcopy(log.records)
    backup[2]["message"]["provider"] = "old"
    log.records += [entry | {"id": f"new{entry['id']}", "timestamp": stamp()} for entry in log.records[3:]]
    found = spans_in(save("a.jsonl.bak-1", backup), save("a.jsonl", log.records))
    assert column(found, "name", "tool") == ["one", "two"]


def test_a_running_agents_database_is_followed():
    with closing(claw_database(DATABASE, {"a": Claw("a").records})) as db:
        db.execute("PRAGMA journal_mode = WAL")
        follower = Follower([AGENT], lambda files: ma.import_logs(files, "s"))
        assert follower.look().runs == 1
        for seq, record in enumerate(Claw("b").call("ls").records):
            db.execute("INSERT INTO transcript_events VALUES ('b', ?, ?, 0, NULL)", (seq, json.dumps(record)))
        assert (follower.look().tool_calls, follower.totals()["skipped"]) == (1, [])


def test_a_database_that_is_damaged_is_named():
    DATABASE.write_bytes(b"SQLite format 3\0" + b"x" * 200)
    job = Job()
    assert spans_in(DATABASE, job=job) == []
    assert "not a readable OpenClaw database" in job.problems[0].message


def failing(log):
    log.records[-1]["message"]["isError"] = True
    return log


def test_what_the_file_tools_wrote():
    log = Claw("a").call("write", path="MEMORY.md", content=[{"type": "text", "text": "a b c"}])
    log.call("edit", path="MEMORY.md", edits=json.dumps([{"oldText": "a", "newText": "1"}]))
    log.call("edit", path="MEMORY.md", edits=[{"oldText": "b", "newText": "2"}], oldText="c", newText="3")
    failing(log.call("edit", "No changes made to MEMORY.md.", path="MEMORY.md", oldText="1", newText="1"))
    failing(log.call("write", "Skipped due to queued user message.", path="MEMORY.md", content="x"))
    log.call("write", "Appended content to memory/d.md.", path="memory/d.md", content="More")
    failing(log.call("write", "[openclaw] missing tool result in session", path="memory/e.md", content="x"))
    found = spans(log)
    assert [items for _, items in state(found)[1:]] == [
        *({"MEMORY.md": text} for text in ("a b c", "1 b c", "1 2 3")),
        *({"memory/d.md": None}, {"memory/e.md": None}),
    ]
    assert set(column(found, "status_code", "memory_write")) == {0}


def cuts(found):
    return [json.loads(span.get("attributes", "{}")).get(names.CUT) for span in found if span.get("key")]


@pytest.mark.parametrize(
    ("cut", "advice"),
    [
        ("Showing lines 1-9 of 20 (50.0KB limit)", ". Use offset=10 to continue."),
        ("Showing part of line 1 (50KB limit)", ". Use read with offset=1, cursor=9 to continue."),
        ("Read output capped at 32KB for this call", ". Use offset=9 to continue."),
        ("90 more characters truncated; rerun with narrower args", ""),
        ("Content truncated — original was too large", ". Ask for less."),
        ("", "Content truncated during persistence — original exceeded size limit."),
    ],
)
def test_a_read_that_was_cut_says_so_and_shows_no_version(cut, advice):
    opening = "[... " if cut[:1].isdigit() else "⚠️ [" if "Content" in cut + advice else "["
    found = spans(Claw("a").call("read", f"Start\n\n{opening}{cut}{advice}]", path="MEMORY.md"))
    assert (state(found)[1], cuts(found)) == (("memory_read", {"MEMORY.md": None}), [cut or None])


def test_paging_is_no_cut_also_if_the_first_page_was_imported_before():
    page = {"text": "Start\n\n[More content available. Use from=121 to continue.]", "truncated": True}
    log = Claw("a").call("read", "Start\n\n[1 more line in file. Use offset=2.]", path="memory/a.md", limit=1)
    log.call("memory_get", page, path="memory/b.md", lines=120).call("memory_get", page, path="MEMORY.md")
    query = f"select key, attributes ->> '$.\"{names.CUT}\"' as cut from spans where cut is not null"
    ma.import_logs(save("a.jsonl", log.records), "s")
    assert rows("s", query) == [("MEMORY.md", "More content available")]
    log.call("memory_get", {"text": "End"}, path="MEMORY.md", **{"from": 121})
    ma.import_logs(save("a.jsonl", log.records), "s")
    assert rows("s", query) == []


@pytest.mark.parametrize(
    ("tool", "result", "items"),
    [
        ("read", "File is empty (0 bytes).", {"MEMORY.md": ""}),
        ("read", "Optional file not found: MEMORY.md.", {"MEMORY.md": None}),
        ("read", "[compacted: tool output removed to free context]", {"MEMORY.md": None}),
        ("read", "Seen:\n[3 more lines in file]\nEnd", {"MEMORY.md": "Seen:\n[3 more lines in file]\nEnd"}),
        ("memory_get", {"status": "ok", "text": ""}, {"MEMORY.md": ""}),
        ("memory_get", {"status": "not_found", "text": ""}, {}),
        ("sessions_search", {"results": [{"sessionKey": "k", "snippet": "Hi"}]}, {"k": "Hi"}),
    ],
)
def test_a_tools_own_words_are_not_the_file(tool, result, items):
    assert state(spans(Claw("a").call(tool, result, path="MEMORY.md")))[1][1] == items


@pytest.mark.parametrize(
    "text",
    [
        "[Mon 2026-03-02 10:00 UTC] Book desk 4",
        "Sender (untrusted metadata):\n```json\n{}\n```\n\n[Mon 2026-03-02 10:00 UTC] Book desk 4",
        "Sender: ⟦openclaw:ctx⟧\n```json\n{}\n```\n\nBook desk 4\n\nContext: ⟦openclaw:ctx⟧\nA\n\nB",
        "System: [2026-03-02 10:00:00 UTC] Exec finished\nSystem: desk 6\n\nBook desk 4",
        "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nA\n\nB\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>\nBook desk 4",
    ],
)
def test_the_input_is_the_users_own_words(text):
    log = Claw("a", "Read HEARTBEAT.md if it exists (workspace context).").call("ls")
    log.say("user", "Resume", provenance={"kind": "internal_system"}).say("user", text)
    found = spans(log.say("user", "[Mon 2026-03-02 11:00 UTC] Pre-compaction memory flush. Store it."))
    assert column(found, "input", "step") == [None, None, "Book desk 4", None]
    assert column(found, "input", "run") == ["Book desk 4"]


def test_a_message_that_says_what_the_prompt_was_given_is_a_read():
    notes = "[Untrusted daily memory: {}]\nBEGIN_QUOTED_NOTES\n```text\n{}\n```\nEND_QUOTED_NOTES\n".format
    text = (
        "[Startup context loaded by runtime]\nNotes follow.\n\n"
        + notes("memory/a.md", "Desk 6")
        + notes("memory/b.md", "Long\n...[truncated]...")
        + "\nHello\n\n[Bootstrap truncation warning]\nSome files were truncated.\n"
        + "- AGENTS.md: 9 raw -> 5 injected (~44% removed).\n- MEMORY.md: 25000 raw -> 18000 injected (~28%)."
    )
    found = spans(Claw("a", text))
    assert column(found, "input", "run") == ["Hello"]
    assert dict(zip(column(found, "key", "memory_read")[1:], cuts(found), strict=True)) == {
        "memory/a.md": None,
        "memory/b.md": "Truncated in the startup context",
        "MEMORY.md": "Only 18,000 of its 25,000 characters were put in the prompt",
    }


def test_a_value_that_the_harness_told_the_run_is_no_stale_use():
    for name, form in (("a", "A-17"), ("b", "B-42")):
        save(f"{name}.jsonl", Claw(name).call("write", path="MEMORY.md", content=f"Use form {form}").records)
    event = "System: [2026-03-01 10:00:00] The office asks about A-17\n\nGo on"
    for name, text in (("c", event), ("d", "Go on")):
        save(f"{name}.jsonl", Claw(name, text).call("submit", form="A-17").records)
    ma.import_logs("agents", "s")
    assert rows("s", "select run_ids from findings where kind = 'stale_use'") == [(["d"],)]
