"""`mechtrace import --watch`."""

import json
import os
import signal
import subprocess
import sys

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers import follow, watch
from mechtrace_attribution._importers.follow import Follower
from tests.attribution.importers.logs import Home, Transcript
from tests.attribution.importers.other_logs import Claw, exchange
from tests.helpers import cli, write_lines


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def follower(logs):
    return Follower([logs], lambda files: ma.import_logs(files, "s"))


def test_only_the_files_of_a_changed_session_are_opened(logs, follower, monkeypatch):
    assert follower.look().spans == 0
    log = Transcript("a").user().call("Agent")
    main, inner = log.save(logs), Transcript("a").user().save(logs, "a/subagents/agent-1.jsonl")
    write_lines(logs / "other.jsonl", Claw("b").records)
    assert follower.look().runs == 2

    opened, examine = [], watch.examine
    monkeypatch.setattr(watch, "examine", lambda entry: opened.append(entry.path) or examine(entry))
    assert (follower.look().files, opened) == ([], [])
    log.call("Bash").save(logs)
    done = follower.look()
    assert (done.runs, done.tool_calls, set(done.files), opened) == (0, 1, {main, inner}, [main])


def test_a_hermes_database_is_followed_through_its_wal(logs, follower):
    home = Home(logs).session("a")
    assert follower.look().runs == 1
    assert follower.look().files == []
    before = (logs / "state.db").stat().st_mtime_ns
    home.session("b").call("memory", action="add", content="x")
    assert (follower.look().tool_calls, (logs / "state.db").stat().st_mtime_ns) == (1, before)
    home.db.close()


def test_half_written_files_wait_and_each_bad_line_is_reported_once(logs, follower):
    text, log = json.dumps(exchange(), indent=1), Claw("a")
    (logs / "chat.json").write_text(text[:-20])
    (logs / "broken.json").write_text("{\n oops")
    os.utime(logs / "broken.json", (1, 1))
    path = write_lines(logs / "a.jsonl", log.records)
    path.write_text(path.read_text() + 'oops\n{"type": "mess')
    assert [(problem.file, problem.line) for problem in follower.look().problems] == [
        (str(path), 3),
        (str(logs / "broken.json"), 2),
    ]
    (logs / "chat.json").write_text(text)
    path.write_text(path.read_text() + 'age"}\n' + json.dumps(log.call("ls").records[-2]) + "\n")
    done = follower.look()
    assert (done.tool_calls, done.problems, len(follower.totals()["problems"])) == (2, [], 2)


def test_a_file_that_vanishes_during_an_import_costs_no_other(logs):
    gone = write_lines(logs / "a.jsonl", Claw("a").records)
    write_lines(logs / "b.jsonl", Claw("b").records)
    follower = Follower([logs], lambda files: gone.unlink(missing_ok=True) or ma.import_logs(files, "s"))
    done = follower.look()
    assert (done.runs, done.problems, follower.look().files) == (1, [], [])


def test_an_import_that_the_store_refused_is_tried_again(logs, follower, tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "_RETRY_SECONDS", 0)
    write_lines(logs / "a.jsonl", Claw("a").records)
    (tmp_path / "s").write_text("in the way")
    assert "cannot use the store" in follower.look().problems[0].message
    (tmp_path / "s").unlink()
    assert follower.look().runs == 1


def test_a_path_that_is_not_there_is_an_error():
    assert "no such file" in cli("import", "--watch", "nowhere", status=2).output


def test_ctrl_c_imports_the_rest_and_prints_one_object_of_totals(logs):
    words = [sys.executable, "-m", "mechtrace_cli", "import", "--watch", logs, "--store", "s", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Watching" in process.stderr.readline()
            write_lines(logs.parent / "a.jsonl", Claw("a").call("ls").records).rename(logs / "a.jsonl")
            assert "New: 1 run, 5 spans, 1 tool call" in process.stderr.readline()
            write_lines(logs / "b.jsonl", exchange())
            process.send_signal(signal.SIGINT)
            totals = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert (process.returncode, totals["runs"], totals["tool_calls"]) == (0, 2, 2)
    assert totals["files"] == {"OpenClaw": 1, "message list": 1}
