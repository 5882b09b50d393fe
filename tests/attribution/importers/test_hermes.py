import json
import os

import pytest

import mechtrace_attribution as ma
from tests.attribution.importers.logs import Home
from tests.helpers import cli, rows, script

OLD, NEW = "Staging is on port 8081.", "Staging is on port 9090."


@pytest.fixture
def home(tmp_path):
    made = Home(tmp_path / "home")
    yield made
    made.db.close()


def findings(source):
    assert ma.import_logs(source, "s").problems == []
    return ma.open("s").audit().findings.filter(evidence="observed").select("kind", "run_ids").rows()


def resumed_after_an_update(home):
    home.session("a").call("memory", action="add", content=OLD)
    home.session("b", [OLD])
    home.session("c", [OLD]).call("memory", action="replace", old_text="8081", content=NEW).turn("c")
    home.turn("b")
    home.session("d", [NEW])


def test_a_resumed_session_is_stale_and_the_one_that_made_the_update_is_not(home):
    resumed_after_an_update(home)
    assert findings(home.folder) == [("stale_read", ["b"])]


def test_an_export_and_its_database_are_the_same_runs_in_one_scope(home, tmp_path):
    resumed_after_an_update(home)
    assert findings(home.export(tmp_path / "sessions.jsonl")) == [("stale_read", ["b"])]
    home.session("e", [NEW])
    assert ma.import_logs(home.folder, "s").runs == 1
    assert rows("s", "select scope, count(*) from runs group by all") == [("home", 5)]
    assert findings(tmp_path / "sessions.jsonl") == [("stale_read", ["b"])]


@pytest.mark.parametrize("running", [True, False])
def test_the_home_is_only_read(home, running):
    resumed_after_an_update(home)
    if running:
        home.db.execute("BEGIN IMMEDIATE")
        home.session("uncommitted")
    else:
        home.db.close()
    # In other processes: closing a file in this one would drop SQLite's locks on it.
    contents = "import pathlib; print([(p, p.read_bytes()) for p in sorted(pathlib.Path('home').iterdir())])"
    before = script(contents).stdout
    assert "4 runs" in cli("import", home.folder, "--store", "s", process=True).stdout
    assert script(contents).stdout == before


def test_only_edits_that_took_effect_make_versions(home):
    home.session("a", ["kept", "dropped", "changed"])
    home.call("memory", {"staged": True}, action="add", content="staged")
    home.call(
        "memory", {"message": "Entry already exists (no duplicate added)."}, action="add", content="kept"
    )
    home.call("memory", {"success": False, "error": "No entry matched"}, action="remove", old_text="none")
    home.call("memory", {"success": False, "error": "Full"}, action="add", content="too long to fit")
    batch = [
        {"action": "remove", "old_text": "drop"},
        {"action": "replace", "old_text": "chan", "content": "shorter"},
    ]
    home.call("memory", operations=batch)
    assert findings(home.folder) == []
    assert dict(rows("s", "select content, ended_by from versions")) == {
        **{"kept": None, "dropped": "deleted", "changed": "replaced", "shorter": None}
    }


def test_a_refused_write_that_is_not_retried_is_a_failed_write(home):
    home.session("a").call("memory", {"success": False, "error": "Memory is full"}, action="add", content=OLD)
    assert findings(home.folder) == [("failed_write", ["a"])]


def test_a_prompt_rebuilt_later_says_nothing_of_earlier_turns(home):
    home.session("a").call("memory", action="add", content=OLD).turn("a")
    home.set_prompt("a", [OLD])
    findings(home.folder)
    assert rows(
        "s", "select observable, traced from reads where source = 'MEMORY.md' order by start_time"
    ) == [*[(False, None), (True, True)]]


def test_sub_agents_do_not_make_memory_look_unread_or_gone(home):
    home.session("a").call("memory", action="add", content=OLD)
    for name in "xyz":
        home.session(name, config={"_delegate_from": "a"})
    assert findings(home.folder) == []
    assert rows("s", "select is_current from versions") == [(True,)]


def test_messages_inserted_again_by_compaction_count_once(home):
    home.session("a").call("terminal")
    home.db.execute("UPDATE messages SET active = 0, compacted = 1")
    home.db.execute("""
        INSERT INTO messages (session_id, role, content, tool_calls, tool_call_id, timestamp)
        SELECT session_id, role, content, tool_calls, tool_call_id, 1900000000 + id * 1e-6 FROM messages
    """)
    assert ma.import_logs(home.folder, "s").tool_calls == 1
    assert rows("s", "select count(*) from spans where kind = 'step'") == [(1,)]


def test_newer_builds_keep_prompts_in_a_table_of_their_own(home):
    resumed_after_an_update(home)
    home.db.executescript("""
        CREATE TABLE system_prompts AS SELECT id AS hash, system_prompt AS prompt FROM sessions;
        ALTER TABLE sessions ADD system_prompt_hash;
        UPDATE sessions SET system_prompt_hash = id, system_prompt = NULL;
    """)
    assert findings(home.folder) == [("stale_read", ["b"])]


def test_skills_are_replayed_and_a_view_outside_the_log_is_respected(home):
    home.session("a")
    for name in ("viewed", "slash", "unused"):
        home.call("skill_manage", action="create", name=name, content=f"{name} 8081")
    skills = ["viewed", "slash", "unused"]
    home.session("b", skills=skills).call(
        "skill_manage", action="patch", name="viewed", old_string="8081", new_string="9"
    )
    home.session("c", skills=skills).call(
        "skill_view", {"name": "viewed", "content": "viewed 9"}, name="ops/viewed"
    )
    home.session("d", skills=skills).turn("d", '[IMPORTANT: The user has invoked the "slash" skill, ...]')
    assert findings(home.folder) == [("never_read", ["a"])]
    assert rows("s", "select key, write_run_id from reads where kind = 'skill_read' order by 1") == [
        *[("slash", "a"), ("viewed", "b")]
    ]
    (home.folder / "skills").mkdir()
    (home.folder / "skills" / ".usage.json").write_text(
        json.dumps({"unused": {"last_viewed_at": "2040-01-01"}})
    )
    assert findings(home.folder) == []


def test_an_entry_that_left_the_file_outside_the_log_is_no_longer_current(home):
    home.session("a", [OLD, "Still there."])
    path = home.folder / "memories" / "MEMORY.md"
    path.parent.mkdir()
    path.write_text("Still there.")
    os.utime(path, (2e9, 2e9))
    assert findings(home.folder) == []
    assert rows("s", "select content from versions where is_current") == [("Still there.",)]


def test_each_profile_is_a_scope(home):
    home.session("a")
    profile = Home(home.folder / "profiles" / "work")
    profile.session("b").db.close()
    findings(home.folder)
    assert rows("s", "select scope from runs order by 1") == [("home",), ("home/work",)]


def test_the_memory_tool_takes_new_text_for_content(home):
    home.session("a").call("memory", action="add", new_text=OLD)
    home.call("memory", operations=[{"action": "replace", "old_text": "8081", "new_text": NEW}])
    home.call("memory", action="add", content="Meant.", new_text="Ignored.")
    assert findings(home.folder) == []
    assert dict(rows("s", "select content, ended_by from versions")) == {
        OLD: "replaced",
        NEW: None,
        "Meant.": None,
    }
