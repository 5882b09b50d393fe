"""Claude Code's memory: how it is saved and loaded, whose it is, and what the disk holds."""

import os
from datetime import datetime
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace import _conventions as names
from tests.attribution.importers.logs import MEMORY, PROJECT, Transcript
from tests.helpers import rows, write_lines

LOGS = Path("projects")
NOTE, INDEX = f"{MEMORY}/a.md", f"{MEMORY}/MEMORY.md"
OLD, NEW = "Staging listens on port 8081", "Staging listens on port 9090"
LINKS = "select run_id, write_run_id from reads where found order by start_time"
CURRENT = "select key, content, run_id from versions where is_current order by 1"
CUTS = f"""select distinct attributes ->> '$."{names.CUT}"' as notice from spans where notice > ''"""


def imported(*transcripts, **options):
    for transcript in transcripts:
        transcript.save(LOGS)
    done = ma.import_logs(LOGS, "s", **options)
    assert done.problems == []
    return done


def findings():
    return rows("s", "select kind, key from findings where kind <> 'never_used' order by all")


def stamped(body, second):
    stamps = (
        f"  node_type: memory\n  type: user\n  originSessionId: a\n  modified: 2027-01-15T08:00:0{second}Z"
    )
    return f"---\nname: port\ndescription: The port\nmetadata:\n{stamps}\n---\n\n{body}\n"


def reads(session, content, path=NOTE):
    file = {"content": content, "startLine": 1, "numLines": 9, "totalLines": 9}
    return Transcript(session).user().call("Read", details={"file": file}, file_path=path)


def on_disk(name, text, after):
    """Saves or removes a file half a second after a transcript's last record."""
    path = LOGS / PROJECT / "memory" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    time = datetime.fromisoformat(after.records[-1]["timestamp"]).timestamp() + 0.5
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        os.utime(path, (time, time))
    os.utime(path.parent, (time, time))


@pytest.fixture(autouse=True)
def _no_wait_for_the_log(monkeypatch):
    """The transcripts' records are only a second apart."""
    monkeypatch.setattr("mechtrace_attribution._importers.claude_code.disk._LOGGING_NS", 0)


@pytest.mark.parametrize("has_details", [True, False])  # a sub-agent's results have none
def test_a_read_links_to_its_write_though_the_front_matter_was_rewritten(has_details):
    given = f'---\nname: port\ndescription: "The port"\ntype: user\n---\n{OLD}'
    saved = {"content": stamped(OLD, 1)} if has_details else None
    writer = Transcript("a").user().call("Write", details=saved, file_path=NOTE, content=given)
    editor = reads("b", stamped(OLD, 1))
    before = {"originalFile": stamped(OLD, 1)} if has_details else None
    editor.call("Edit", details=before, file_path=NOTE, old_string="8081", new_string="9090")
    imported(writer, editor, reads("c", stamped(NEW, 2).replace("\n", "\r\n")))
    assert (rows("s", LINKS), findings()) == ([("b", "a"), ("c", "b")], [])


def test_what_was_saved_counts_and_not_what_the_model_asked_for():
    imported(Transcript("a").user().call("Write", details={"content": NEW}, file_path=NOTE, content=OLD))
    assert rows("s", CURRENT) == [("a.md", NEW, "a")]


def test_the_index_is_loaded_without_its_front_matter_and_comments():
    plain = "# Notes\n- one <!-- kept -->\n\n- two"
    first = Transcript("a").user().call("Write", file_path=INDEX, content="- none")
    whole = stamped(plain.replace("- two", "<!-- left\nout -->\n\n- two"), 1)
    imported(
        first.call("Write", file_path=INDEX, content=whole),
        Transcript("b").loads(plain),
        reads("c", whole, INDEX),
    )
    assert rows("s", LINKS) == [("b", "a"), ("c", "a")]


def test_a_sub_agent_is_given_the_index_as_it_was_when_its_session_began():
    log = Transcript("a").loads(OLD).user().call("Write", file_path=INDEX, content=NEW).call("Agent")
    Transcript("a").user().loads(OLD).save(LOGS, "a/subagents/agent-x.jsonl")
    imported(log)
    assert findings() == []


@pytest.mark.parametrize(
    ("warning", "notice"),
    [
        (
            "250 lines (limit: 200). Only part of it was loaded. Keep entries short.",
            "250 lines (limit: 200). Only part of it was loaded.",
        ),
        (
            '39.4KB (limit: 24.4KB). Only part of it was loaded: 3 of 9 lines were cut off, from "x".',
            "39.4KB (limit: 24.4KB). Only part of it was loaded: 3 of 9 lines were cut off.",
        ),
        ("250 lines (limit: 200).", "250 lines (limit: 200)."),
    ],
)
def test_a_cut_index_carries_the_notice_and_is_not_stale_when_its_end_grows(warning, notice):
    loaded = f"- one\n\n> WARNING: MEMORY.md is {warning}"
    first = Transcript("a").loads(loaded).user()
    imported(first)
    assert rows("s", CUTS) == [(f"MEMORY.md is {notice}",)]
    assert rows("s", "select kind, severity from findings") == [("truncated_read", "warning")]
    imported(
        first.call("Write", file_path=INDEX, content="- one\n- two"), Transcript("b").loads(loaded).user()
    )
    assert rows("s", LINKS) == [("a", None), ("b", "a")]
    assert findings() == [("truncated_read", "MEMORY.md")]


def test_a_first_page_is_cut_but_a_quoted_warning_an_excerpt_or_a_chosen_part_is_not():
    log = Transcript("a").loads("> WARNING: MEMORY.md is 250 lines, it once said.\n- one").user()
    excerpt = {"path": NOTE, "content": "Staging\n\n> This memory file was truncated (first 200 lines)."}
    log.add("attachment", attachment={"type": "relevant_memories", "memories": [excerpt]})
    page = {"file": {"content": "Staging", "startLine": 1, "numLines": 1, "totalLines": 2000}}
    imported(log.call("Read", details=page, file_path=NOTE, limit=1))
    assert rows("s", CUTS) == []
    imported(log.call("Read", details=page, file_path=NOTE))
    assert rows("s", CUTS) == [("Only 1 of its 2,000 lines were read.",)]
    assert rows("s", "select cause, severity from findings") == [("excerpt", "hint")]


def test_a_file_that_the_user_attached_is_read():
    attached = {"type": "file", "filename": NOTE, "content": {"file": {"content": stamped(OLD, 1)}}}
    writer = Transcript("a").user().call("Write", file_path=NOTE, content=OLD)
    imported(writer, Transcript("b").user().add("attachment", attachment=attached))
    assert rows("s", LINKS) == [("b", "a")]


def prompt(folder, index=""):
    text = f"You have a file-based memory at `{folder}/`.\n\n## MEMORY.md\n\n{index}"
    return {"type": "prompt_snapshot", "systemPrompt": ["You review.", text]}


@pytest.mark.parametrize("scope", [None, "mine"])
def test_each_folder_of_a_sub_agents_memory_is_a_store_of_its_own(scope):
    folders = [
        "/home/ann/.claude/agent-memory/critic",
        "/home/ann/shop/.claude/agent-memory/critic",
        "/home/ann/shop/.claude/agent-memory/tester",
        "/home/ann/shop/.claude/agent-memory-local/critic",
        "/home/ann/shop/.claude/worktrees/fix/.claude/agent-memory/critic",
    ]
    writer = (
        Transcript("w").user().call("Write", file_path="/home/ann/shop/docs/agent-memory/x/a.md", content="c")
    )
    for number, folder in enumerate(folders):
        writer.call("Write", file_path=f"{folder}/a.md", content=f"Rule {number}")
    elsewhere = (
        Transcript("r", cwd="/home/ann/blog").user().call("Read", "1\tRule 0", file_path=f"{folders[0]}/a.md")
    )
    write_lines(LOGS / "-home-ann-blog/r.jsonl", elsewhere.records)
    imported(writer, *(Transcript(name).loads("").user() for name in "abc"), scope=scope)
    assert ([key for key, *_ in rows("s", CURRENT)].count("a.md"), findings()) == (5, [])
    assert rows("s", LINKS + " limit 1") == [("r", "w")]


def test_a_sub_agents_own_index_is_read_from_its_prompt():
    snapshot = prompt(
        "/config/agent-memory/critic", "- one\n\n> WARNING: MEMORY.md is 230 lines (limit: 200)."
    )
    log = Transcript("a").user().add("attachment", attachment=snapshot).add("attachment", attachment=snapshot)
    imported(log)
    assert rows("s", "select source, key from reads where found") == [
        ("config/agent-memory/critic", "MEMORY.md")
    ]
    assert rows("s", CUTS) == [("MEMORY.md is 230 lines (limit: 200).",)]


def test_a_session_in_a_worktree_is_in_its_repositorys_scope():
    told = Transcript("c").user().add("attachment", attachment=prompt(MEMORY))
    logs = {
        "--claude-worktrees-fix": Transcript("a").user(),
        "-b": Transcript("b").loads(OLD).user(),
        "-c": told,
    }
    for suffix, log in logs.items():
        write_lines(LOGS / (PROJECT + suffix) / f"{log.session}.jsonl", log.records)
    on_disk("a.md", NEW, told)
    imported()
    assert rows("s", "select scope from runs union select scope from reads") == [(PROJECT,)]
    assert ("a.md", NEW, None) in rows("s", CURRENT)


@pytest.mark.parametrize("scope", [None, "mine"])
def test_the_disk_adds_only_what_the_logs_do_not_say(scope):
    log = Transcript("a").user()
    for name in ("same", "edited", "gone", "unreadable"):
        log.call("Write", file_path=f"{MEMORY}/{name}.md", content=f"The {name} note")
    held = {"same": stamped("The same note", 1), "edited": NEW, "sub/new": "Use pnpm", "unreadable": b"\xff"}
    for name, text in held.items():
        on_disk(f"{name}.md", text, log)
    assert imported(log, scope=scope).runs == 1
    imported(Transcript("b").user(), scope=scope)
    assert (imported().spans, findings()) == (0, [])
    assert rows("s", CURRENT) == [
        *[("edited.md", NEW, None), ("same.md", "The same note", "a")],
        *[("sub/new.md", "Use pnpm", None), ("unreadable.md", "The unreadable note", "a")],
    ]
    assert rows("s", "select distinct scope from versions") == [(scope or PROJECT,)]


def test_the_disk_neither_hides_an_unread_note_nor_makes_one():
    writer = Transcript("w").loads("").user().call("Write", file_path=NOTE, content=OLD)
    on_disk("a.md", stamped(OLD, 1), writer)
    on_disk("older.md", "Use pnpm", writer)
    imported(writer, *(Transcript(name).loads("").user() for name in "abc"))
    assert findings() == [("never_read", "a.md")]


def test_a_note_that_was_put_back_or_renamed_by_hand_is_no_fault():
    log = Transcript("a").user().call("Write", file_path=f"{MEMORY}/b.md", content="The team uses pnpm")
    on_disk("c.md", "The team uses pnpm", log)
    log.call("Write", file_path=NOTE, content=OLD).call("Write", file_path=NOTE, content=NEW)
    on_disk("a.md", OLD, log)
    imported(log, reads("b", OLD))
    assert findings() == []


def test_an_old_copy_of_the_folder_changes_nothing():
    log = Transcript("a").user().call("Write", file_path=NOTE, content=OLD)
    on_disk("a.md", OLD, log)
    log.call("Write", file_path=NOTE, content=NEW).call("Write", file_path=f"{MEMORY}/b.md", content="B")
    imported(log, reads("b", NEW))
    assert (rows("s", CURRENT), findings()) == ([("a.md", NEW, "a"), ("b.md", "B", "a")], [])


@pytest.mark.parametrize("order", ["abc", "cba"])
def test_sessions_imported_one_by_one_keep_their_versions(order):
    first = Transcript("a").user().call("Write", file_path=NOTE, content=OLD)
    second = Transcript("b").user().call("Write", file_path=NOTE, content=NEW)
    on_disk("a.md", NEW, second)
    paths = {log.session: log.save(LOGS) for log in (first, second, reads("c", NEW))}
    for name in order:
        ma.import_logs(paths[name], "s")
    assert (rows("s", CURRENT), rows("s", LINKS), findings()) == ([("a.md", NEW, "b")], [("c", "b")], [])


def test_a_folder_that_is_not_the_sessions_memory_is_left_alone():
    moved = Transcript("a").loads("", "/notes").user()
    on_disk("a.md", OLD, moved)
    stray = write_lines(LOGS / "downloads/b.jsonl", Transcript("b").user().records)
    write_lines(stray.parent / "memory/b.md", ["Not Claude Code's"])
    imported(moved)
    assert rows("s", "select count(*) from writes") == [(0,)]
