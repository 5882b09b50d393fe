"""Whatever could be a log is read, or else named."""

import errno
import gzip
import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers import json_files, watch
from mechtrace_attribution._importers.follow import Follower
from tests.attribution.importers.logs import Home
from tests.attribution.importers.other_logs import Claw
from tests.faults.inputs import LOGS, imported
from tests.faults.mutation import as_lines
from tests.helpers import cli, rows, write_lines


def put(name, data=b""):
    path = Path("logs", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def log(name):
    return as_lines(Claw(name).call("ls").records)


def names(paths):
    return sorted(str(Path(path).relative_to("logs")) for path in paths)


@pytest.mark.parametrize("format", LOGS)
@pytest.mark.parametrize("name", ["log", ".log.old", "log.jsonl.1"])
def test_each_format_is_found_under_any_name(format, name):
    given = LOGS[format]
    if format == "Hermes Agent, SQLite":
        with closing(Home(Path("home")).session("a").db) as db:
            db.execute("VACUUM INTO ?", [str(put(name))])
    else:
        put(name, given.encode(given.value))
    done = Follower([Path("logs")], lambda files: ma.Imported(0, 0, 0, {}, [], []))
    done.look()
    assert (done.totals()["files"], done.totals()["skipped"]) == ({format.partition(",")[0]: 1}, [])


def mixed_folder():
    """Returns how many logs it has, and what is to be named as skipped."""
    read = [
        "a.jsonl.reset.2026-03-01T10-00-00.000Z",
        "a.jsonl.deleted.2026-03-02T10-00-00.000Z",
        ".h/.b",
        "c.md",
    ]
    for number, name in enumerate(read):
        put(name, log(f"r{number}"))
    put("d.jsonl.2.gz", gzip.compress(log("d")))
    put("captured.txt", b"Starting up\n" + log("e"))
    trace = {"traceSchema": "openclaw-trajectory", "type": "session.started", "sessionId": "a"}
    skipped = {
        "empty.jsonl": b"",
        "gateway.log": b"10:00 started\n",
        "settings": b'{"token": "hunter2hunter2"}',
        "._a.jsonl": b"\0\5\x16\7\xff",
        "old.zip": b"PK\3\4\n" + log("zipped"),
        "a.trajectory.jsonl": as_lines([trace]),
    }
    for name, data in skipped.items():
        put(name, data)
    with closing(sqlite3.connect("logs/state_5.sqlite")) as db:
        db.execute("CREATE TABLE threads (id)")
    with tarfile.open("logs/backup.tgz", "w:gz") as archive:
        archive.add("logs/c.md")
    put("node_modules/x/a.jsonl", log("package"))
    write_lines(Path("elsewhere/a.jsonl"), Claw("linked").records)
    for name, target in {
        "link": "../elsewhere",
        "loop": ".",
        "gone.jsonl": "nowhere",
        "self": "self",
    }.items():
        Path("logs", name).symlink_to(target)
    os.mkfifo("logs/pipe.jsonl")
    for name in ("notes.md", "a.py", "a.png", "LICENSE", ".git/a.json", ".env"):
        put(name, b'# Notes\n{"role": "user", "content": "an example"}' if "." in name[1:] else b"KEY=1")
    others = ["state_5.sqlite", "backup.tgz", "node_modules", "link", "gone.jsonl", "pipe.jsonl"]
    return len(read) + 2, sorted([*skipped, *others])


def test_what_is_not_read_is_named_and_prose_code_and_pictures_are_not():
    count, skipped = mixed_folder()
    done = ma.import_logs("logs", "s")
    assert (done.files, done.runs, names(done.skipped)) == ({"OpenClaw": count}, count, skipped)
    assert [(problem.file, problem.line) for problem in done.problems] == [("logs/captured.txt", 1)]
    said = " ".join(cli("import", "logs", "--store", "s").output.split())
    assert "Skipped 10 files" in said
    assert "logs/link, logs/node_modules" in said


def test_watching_names_the_same_once_and_also_what_has_not_settled(monkeypatch):
    count, skipped = mixed_folder()
    follower = Follower([Path("logs")], lambda files: ma.import_logs(files, "s"))
    put("half.json", b'{\n"messages": [')
    monkeypatch.setattr(watch, "_SETTLE_SECONDS", 1000)
    first = follower.look()
    assert (first.runs, first.skipped) == (count, [])
    assert names(follower.totals()["skipped"]) == sorted([*skipped, "half.json"])
    monkeypatch.setattr(watch, "_SETTLE_SECONDS", -1)
    assert (names(follower.look().skipped), follower.look().skipped) == (skipped, [])


def test_a_folder_that_cannot_be_listed_is_a_problem(monkeypatch):
    put("a.jsonl", log("a"))
    put("locked/b.jsonl", log("b"))
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):  # root would be let in whatever the mode
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    expected = ["logs/locked: the folder cannot be read: Permission denied"]
    assert [*map(str, ma.import_logs("logs", "s").problems)] == expected
    monkeypatch.setattr(watch, "_SETTLE_SECONDS", -1)
    follower = Follower([Path("logs")], lambda files: ma.import_logs(files, "s"))
    assert [*map(str, follower.look().problems)] == expected


def test_a_folder_with_no_log_names_what_it_has():
    put("a.sqlite3")
    with pytest.raises(ma.MechtraceError, match=r"a\.sqlite3: skipped\n.*no logs were found"):
        ma.import_logs("logs", "s")


def test_the_rest_of_a_hermes_home_is_named_but_not_imported():
    home = Home(Path("logs")).session("a")
    home.db.close()
    put("state-snapshots/before-update/x.md")
    shutil.copy("logs/state.db", "logs/state-snapshots/before-update")
    put("auth.json", json.dumps({"providers": {"x": {"key": "hunter2hunter2"}}}).encode())
    put("skills/s/example.jsonl", log("example"))
    put("skills/.usage.json", b"{}")
    put("hermes-agent/tests/a.jsonl", log("fixture"))
    done = ma.import_logs("logs", "s")
    assert (names(done.skipped), done.problems) == (
        ["auth.json", "hermes-agent", "skills/s/example.jsonl"],
        [],
    )
    assert rows("s", "select run_id, scope from runs") == [("a", "logs")]


def test_a_gzipped_log_is_read_as_far_as_it_is_whole_and_within_the_limit(monkeypatch):
    long = Claw("a")
    for _ in range(200):
        long.call("ls", os.urandom(100).hex())
    _, batches, [problem] = imported(put("a.jsonl.gz", gzip.compress(as_lines(long.records))[:-100]))
    assert (bool(batches), "gzip data is damaged" in problem.message) == (True, True)
    monkeypatch.setattr(json_files, "MAX_DOCUMENT", 1000)
    _, _, [problem] = imported(put("a.json.gz", gzip.compress(b"[" + b" " * 5000)))
    assert "over the limit" in problem.message


@pytest.mark.parametrize(
    ("name", "problems"), [("a.jsonl", 0), ("a.jsonl.reset.2026-03-01T10-00-00.000Z", 1)]
)
def test_only_a_log_that_may_still_grow_can_end_inside_a_line(name, problems):
    path = put(name, log("a") + b'{"type": "mess')
    assert len(ma.import_logs([path], "store").problems) == problems
