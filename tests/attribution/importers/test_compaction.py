"""Each compaction is a write of its summary, with the user's messages that stayed in the context."""

import json
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace import _conventions as names
from mechtrace_attribution._importers import codex, dialogue
from mechtrace_attribution._importers.hermes import conversation, stored
from tests.attribution.importers.logs import Home, Transcript
from tests.attribution.importers.other_logs import Claw, Events, Rollout, stamp, step, trajectory
from tests.attribution.importers.test_hermes_copies import SESSIONS, id_at, in_database, snapshot, turn
from tests.helpers import rows, write_lines

WRITES = f"""
    select w.key, w.content, s.attributes ->> '$."{names.CONTEXT}"'
    from spans s join writes w using (trace_id, span_id)
    where s.name = 'context compacted' and s.kind = 'memory_write' and w.source = '{names.COMPACTION}'
    order by s.start_ns
"""
CLAUDE = (
    "This session is being continued from a previous conversation that ran out of context."
    "\n\nSummary:\nShort."
    "\n\nIf you need specific details from before compaction, read: a.jsonl"
    "\nContinue the conversation from where it left off."
)
CODEX = "Another language model started to solve this problem. Here is the summary:\nShort."
HERMES = "[CONTEXT COMPACTION — REFERENCE ONLY] Earlier turns were compacted. Avoid repeating it:\n"
END = "\n\n--- END OF CONTEXT SUMMARY — respond to the message below ---"


def log_of(records):
    return write_lines(Path("log.jsonl"), records)


def compactions(path):
    assert ma.import_logs(path, "s").problems == []
    return [(key, content, json.loads(kept or "[]")) for key, content, kept in rows("s", WRITES)]


def inputs():
    return [
        text for (text,) in rows("s", "select input from spans where name like 'turn %' order by start_ns")
    ]


def user(text):
    return {"role": "user", "content": text}


def test_codex():
    log = Rollout("a").say("user", "One").say("user", "Two").add("compacted", message=CODEX)
    history = [user("<environment_context>x</environment_context>"), user("Two"), user(CODEX)]
    log.add("compacted", message=CODEX, replacement_history=history).say("user", CODEX)
    log.add("compacted", message="", replacement_history=[{"type": "compaction", "encrypted_content": "gA"}])
    assert compactions(log_of(log.records)) == [
        *[("a", "Short.", ["One", "Two"]), ("a", "Short.", ["Two"]), ("a", None, [])]
    ]
    assert inputs() == ["One", "Two"]
    assert rows("s", "select content_hash is null from writes order by end_time") == [
        (False,),
        (False,),
        (True,),
    ]


def test_the_write_replaces_the_step_that_an_older_importer_stored(monkeypatch):
    path = log_of(Rollout("a").say("user", "One").add("compacted", message=CODEX).records)
    query = "select span_id from spans where name = 'context compacted'"
    with monkeypatch.context() as older:
        older.setattr(codex, "_REVISION", 2)
        older.setattr(dialogue.Dialogue, "compacted", lambda talk, *_: talk.note("context compacted"))
        assert compactions(path) == []
    before = rows("s", query)
    assert (compactions(path), rows("s", query)) == ([("a", "Short.", ["One"])], before)


def test_deepseek():
    log = Events("a").user("One").user("Two").user("Three")
    log.add("compaction/summary", summary=[{"type": "text", "text": "Short."}], shadowedSeqs=[0])
    log.user("<compacted-summary>Short.</compacted-summary>", "plugin")
    log.add("compaction/summary", summary=[], shadowedRange={"start": 4, "end": 1}, shadowedSeqs=[4, 1])
    assert compactions(log_of(log.records)) == [("a", "Short.", ["Two", "Three"]), ("a", None, ["Three"])]
    assert inputs() == ["One", "Two", "Three"]


def test_openclaw():
    log = Claw("a", "One").call("read").say("user", "[Mon 2026-03-02 11:00 UTC] Two")
    log.say("user", "Pre-compaction memory flush. Store it.")
    first = {"firstKeptEntryId": log.records[2]["id"], "tokensBefore": 9}
    given = [
        first,
        first,
        {"firstKeptEntryId": "c2"},
        {"firstKeptEntryId": "lost"},
        {"retainedTail": [user("One")]},
    ]
    for number, fields in enumerate(given):  # the second is the first, appended again
        entry = {"type": "compaction", "id": f"c{number}", "timestamp": stamp(), "summary": "Short."}
        log.records.append(entry | fields)
    assert compactions(log_of(log.records)) == [
        ("a", "Short.", kept) for kept in (["Two"], [], ["One", "Two"], ["One"])
    ]


@pytest.mark.parametrize(
    ("metadata", "kept"),
    [
        ({"trigger": "auto"}, []),
        ({"preservedSegment": {"headUuid": "2", "tailUuid": "3"}}, ["Two", "Three"]),
        ({"preservedMessages": {"uuids": ["1", "3"]}}, ["One", "Three"]),
        ({"preservedSegment": {"headUuid": "lost", "tailUuid": "3"}}, ["One", "Two", "Three"]),
        (None, ["One", "Two", "Three"]),
    ],
)
def test_claude_code(metadata, kept):
    log = Transcript("a").user("One", uuid="1").user("Two", uuid="2").reply().user("Three", uuid="3")
    if metadata:
        log.add("system", subtype="compact_boundary", compactMetadata=metadata)
    assert compactions(log_of(log.user(CLAUDE, isCompactSummary=True).records)) == [("a", "Short.", kept)]
    assert inputs() == ["One", "Two", "Three"]


def test_a_claude_code_sub_agent_whose_summary_comes_after_an_import():
    Transcript("a").user().save(Path("logs"))
    log = Transcript("a").user("Search").add("system", subtype="compact_boundary")
    log.save(Path("logs"), "a/subagents/agent-x.jsonl")
    assert compactions("logs") == [("a/x", None, [])]
    log.user(CLAUDE, isCompactSummary=True).save(Path("logs"), "a/subagents/agent-x.jsonl")
    assert compactions("logs") == [("a/x", "Short.", [])]


def marker(message="Compacted.", summary=None, kind="compaction"):
    return {
        "source": "system",
        "message": message,
        "observation": {"results": [{"content": summary}]},
        "extra": {"context_management": {"type": kind, "boundary": "replace"}},
    }


def said(text, source="user", **fields):
    return {"source": source, "message": text, **fields}


@pytest.mark.parametrize(
    ("agent", "steps", "summary", "kept"),
    [
        ("any", [marker(summary="Short."), marker(summary="A hint.", kind="injection")], "Short.", []),
        ("any", [marker()], None, ["Hello"]),
        (
            "terminus-2",
            [marker(), said("Here are the answers the other agent provided.\n1.")],
            None,
            ["Hello"],
        ),
        (
            "vibe",
            [marker("Compacted; the next user message carries the compaction summary."), said("Short.")],
            "Short.",
            ["Hello"],
        ),
        ("pi", [said("Short.", "agent", extra={"pi_event_type": "compaction"})], "Short.", ["Hello"]),
        ("claude-code", [said(CLAUDE)], "Short.", ["Hello"]),
    ],
)
def test_atif(agent, steps, summary, kept):
    assert compactions(log_of([trajectory("a", agent, *steps, said("Next"))])) == [("a", summary, kept)]
    assert inputs() == ["Hello", "Next"]


def test_an_atif_sub_agent_and_a_continuation():
    inner = trajectory(None, "helper", marker(summary="Inner."), trajectory_id="t")
    asks = step("ask", refs=[{"trajectory_id": "t"}])
    first = trajectory("a", "terminus-2", asks, marker(), subagent_trajectories=[inner])
    handoff = (
        "You are picking up work from a previous AI agent.\n**Summary from Previous Agent:**\nShort.\n\n"
        "**Current Terminal Screen:**\n$"
    )
    second = trajectory("a-cont-1", "terminus-2", said(handoff, is_copied_context=True), step("ls"))
    second["steps"][0]["is_copied_context"] = True
    assert compactions(log_of([first, second])) == [("a/t", "Inner.", []), ("a", "Short.", ["Hello"])]


@pytest.fixture
def home():
    made = Home(Path("home"))
    yield made
    made.db.close()


TAILS = {
    "user": [user(f"{HERMES}Short.{END}"), user("Three")],
    "assistant": [{"role": "assistant", "content": "[CONTEXT SUMMARY]: Short."}, user("Three")],
    "before a message": [user(f"{HERMES}Short.{END}\n\nThree")],
    "after a message": [user(f"[PRIOR CONTEXT]\nThree\n\n[END OF PRIOR CONTEXT]\n\n{HERMES}Short.{END}")],
}
EARLIER = turn("One") + turn("Two") + turn("Three")


def compacted(tail):
    return [*turn("One"), *tail, EARLIER[-1], user("[Your active task list was preserved]\n- Test")]


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_hermes_in_a_child_session(home, tail):
    in_database(home, 0, EARLIER)
    child = compacted(tail) + turn("Four") + turn("Two")
    in_database(home, 10, child, parent=id_at(0))
    in_database(home, 20, child + turn("Branch"), parent=id_at(10))
    assert compactions("home") == [(id_at(10), "Short.", ["One", "Three"])]
    assert inputs() == ["One", "Two", "Three", "Four", "Two", "Branch"]
    assert rows("s", "select run_id from writes") == [(id_at(10),)]


def compact_in_place(home, messages, time):
    home.db.execute("UPDATE messages SET active = 0, compacted = 1")
    for number, m in enumerate(messages):
        values = (m["role"], m["content"], time + number * 1e-6)
        home.db.execute("INSERT INTO messages VALUES (NULL, 'a', ?, ?, NULL, NULL, ?, 1, 0)", values)


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_hermes_in_place(home, tail):
    def now():
        return home.db.execute("SELECT max(timestamp) FROM messages").fetchone()[0] + 0.5

    home.session("a").turn("a", "One").turn("a", "Two").turn("a", "Three")
    compact_in_place(home, [user("Hello"), *tail], now())
    home.turn("a", "Four")
    compact_in_place(home, [user(f"{HERMES}Shorter.{END}"), user("Four")], now())
    home.turn("a", "Five")
    assert compactions("home") == [("a", "Short.", ["Hello", "Three"]), ("a", "Shorter.", ["Four"])]
    assert inputs() == ["Hello", "One", "Two", "Three", "Four", "Five"]


def test_without_its_origin_all_of_a_hermes_snapshot_may_have_stayed():
    path = snapshot(0, compacted([user(HERMES), user("Three")]) + turn("Four"))
    assert compactions(path) == [(id_at(0), None, ["One", "Three", "Four"])]


def test_a_hermes_snapshot_does_not_replace_what_an_older_importer_had_with_exact_times(home, monkeypatch):
    messages = compacted(TAILS["user"])
    in_database(home, 0, messages, hours_ahead=9)
    export, query = home.export(Path("export.jsonl")), "from spans order by span_id"
    with monkeypatch.context() as older:
        older.setattr(conversation, "EXACT", 3)
        older.setattr(stored, "EXACT", 3)
        ma.import_logs(export, "s")
    before = rows("s", query)
    ma.import_logs(snapshot(0, messages, folder=Path("copy") / SESSIONS), "s")
    assert rows("s", query) == before
