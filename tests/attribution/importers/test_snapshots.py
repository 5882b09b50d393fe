"""A memory store is imported as it stands, and later imports add only what changed."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.snapshots import markdown, snapshot, snapshots_at, times
from mechtrace_attribution._importers.walk import entries_of
from tests.attribution.importers.other_logs import Claw
from tests.helpers import rows, write_lines

DAY, START = 86_400, 1_700_000_000
WRITES = "select kind, key, content from writes order by end_time"
CURRENT = "select scope, key, content from versions where is_current order by since"


def put(name, content, day=0):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    os.utime(path, (START + day * DAY,) * 2)
    return path


def add(path, **options):
    """Imports it twice, since the second import must never add anything."""
    done = ma.import_logs(path, "s", **options)
    assert ma.import_logs(path, "s", **options).spans == 0
    return done


def read(path):
    """Gives what the readers make of it, without the cost of a store."""
    job = Job()
    return snapshots_at(Path(path), list(entries_of(Path(path))), Path("s"), job), job.problems


def git(*words, day=0):
    date = f"{START + day * DAY} +0000"
    env = {"PATH": os.environ["PATH"], "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    who = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    return subprocess.run(
        ["git", "-C", "repo", *who, *words], check=True, capture_output=True, env=env
    ).stdout


def commit(day):
    git("init")
    git("add", "--all")
    git("commit", "-m", "Save", day=day)


def mem0(key, text, day, user="ann"):
    time = f"2026-03-{day:02}T10:00:00-08:00"
    return {"id": key, "memory": text, "hash": "h", "created_at": time, "updated_at": None, "user_id": user}


def test_markdown_without_git_is_edited_moved_deleted_and_emptied():
    put("notes/b.md", "Lives in Oslo\n", day=1)
    put("notes/a.md", "Likes tea\n", day=2)
    put("notes/skills/pay/SKILL.md", "---\ndescription: Pays\n---\nUse A-17\n", day=3)
    for name in (".trash/old.md", "node_modules/x/README.md", "words.json"):
        put(f"notes/{name}", '["not a memory"]')
    assert add("notes").files == {"Markdown": 3}
    put("notes/a.md", "Likes coffee\n", day=0)
    Path("notes/b.md").rename("notes/home.md")
    Path("notes/skills/pay/SKILL.md").unlink()
    add("notes")
    put("notes/a.md", b"\xef\xbb\xbfLikes coffee\r\n", day=9)
    assert add("notes").spans == 0
    for name in ("a.md", "home.md"):
        Path("notes", name).unlink()
    add("notes")
    assert rows("s", "select key, list(kind order by end_time) from writes group by key order by key") == [
        ("a.md", ["memory_write", "memory_write", "memory_delete"]),
        ("b.md", ["memory_write"]),
        ("home.md", ["memory_write", "memory_delete"]),
        ("pay", ["skill_write", "skill_delete"]),
    ]
    assert rows("s", CURRENT) == []
    assert rows("s", "select distinct scope, labels->>'snapshot', reads from runs") == [
        ("notes", "Markdown", 0)
    ]


def test_git_history_of_a_subfolder_with_a_move_and_uncommitted_edits():
    put("repo/README.md", "Not in the folder")
    put("repo/memory/city.md", "Oslo")
    put("repo/memory/drink.MD", "Tea")
    commit(day=2)
    put("repo/memory/city.md", "Bergen")
    commit(day=1)  # The clock was wrong, and the order of commits counts.
    git("mv", "memory/city.md", "memory/hjem ø.md")
    git("rm", "memory/drink.MD")
    commit(day=3)
    put("repo/memory/hjem ø.md", "Bodø", day=4)
    assert add("repo/memory").runs == 4
    commit(day=5)
    assert add("repo/memory").spans == 0
    put("repo/memory/hjem ø.md", "Alta", day=4)
    assert add("repo/memory").runs == 1
    assert [row[1:] for row in rows("s", WRITES)] == [
        *[("city.md", "Oslo"), ("drink.MD", "Tea"), ("city.md", "Bergen"), ("drink.MD", None)],
        *[("hjem ø.md", city) for city in ("Bergen", "Bodø", "Alta")],
    ]
    assert rows("s", CURRENT) == [("memory", "hjem ø.md", "Alta")]
    assert rows("s", "select key, retires from writes where len(retires)") == [("hjem ø.md", ["city.md"])]


def test_one_named_file_and_a_merge():
    put("repo/MEMORY.md", "One")
    put("repo/other.md", "Other")
    git("init")
    assert read("repo")[1] == []
    commit(day=1)
    git("switch", "-c", "side")
    put("repo/MEMORY.md", 'Two\n{"role": "user", "content": "an example"}\n')
    commit(day=2)
    git("switch", "-")
    git("merge", "--no-ff", "side", "-m", "Merge", day=3)
    [found], _ = read("repo/MEMORY.md")
    assert [(entry.content[:3], entry.time // 10**9 - START) for entry in found.past] == [
        ("One", DAY),
        ("Two", 3 * DAY),
    ]
    assert add("repo/MEMORY.md").files == {"Markdown": 1}


def test_git_runs_nothing_that_the_repository_configures(tmp_path):
    put("repo/a.md", "One")
    put("repo/.gitattributes", "*.md diff=x filter=x")
    commit(day=1)
    head, _, message = git("cat-file", "commit", "HEAD").partition(b"\n\n")
    put(
        "signed", head + b"\ngpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\n" + message
    )
    git("update-ref", "HEAD", git("hash-object", "-w", "-t", "commit", "../signed").decode().strip())
    program = put(tmp_path / "program", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    for name in ("core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv", "filter.x.clean"):
        git("config", name, program)
    git("config", "gpg.program", program)
    git("config", "log.showSignature", "true")
    [found], problems = read("repo")
    assert ([entry.content for entry in found.past], problems, Path("ran").exists()) == (["One"], [], False)


def test_two_folders_of_one_name_stay_apart_and_a_given_scope_is_kept():
    put("a/memory/x.md", "One")
    put("b/memory/x.md", "Two")
    put("c/memory/x.md", "Three")
    add(["a/memory", "b/memory"])
    add("c/memory", scope="ann")
    put("c/memory/x.md", "Four", day=1)
    add("c/memory")
    scopes = {content: scope for scope, _, content in rows("s", CURRENT)}
    assert (scopes.pop("One"), scopes.pop("Two")[:7], scopes) == ("memory", "memory-", {"Four": "ann"})


def test_mem0_exports_under_several_names_and_in_pages():
    tea, oslo, bob = mem0("1", "Likes tea", 2), mem0("2", "Lives in Oslo", 1), mem0("3", "Cycles", 3, "bob")
    assert add(put("old.json", {"results": [tea, oslo, bob]}, day=900)).files == {"mem0": 1}
    page = {"count": 2, "next": "https://example.com/2", "previous": None, "results": [tea]}
    assert add(put("page.json", page, day=901)).spans == 0
    add(put("new.json", [tea | {"memory": "Likes coffee", "updated_at": "2026-03-05"}], day=902))
    assert add("old.json").spans == 0
    assert [row[1:] for row in rows("s", WRITES)] == [
        *[("2", "Lives in Oslo"), ("1", "Likes tea"), ("3", "Cycles")],
        *[("1", "Likes coffee"), ("2", None)],
    ]
    assert rows("s", CURRENT) == [("bob", "3", "Cycles"), ("ann", "1", "Likes coffee")]


def test_mem0_history_with_a_delete_that_has_no_time():
    def record(*rows):
        with closing(sqlite3.connect("home/history.db")) as db, db:
            columns = "memory_id, new_memory, event, created_at, updated_at"
            db.execute(f"CREATE TABLE IF NOT EXISTS history ({columns})")
            db.executemany("INSERT INTO history VALUES (?, ?, ?, ?, ?)", rows)

    put("home/config.json", {"user_id": "x"})
    record(("a", "Oslo", "ADD", "2026-03-01", None), ("b", "Tea", "add", "2026-03-02", None))
    assert add("home").files == {"mem0 history": 1}
    record(("a", "Bergen", "UPDATE", "2026-03-01", "2026-03-03"), ("b", None, "DELETE", None, None), "xxxxx")
    done = add("home/history.db")
    assert (done.runs, "row 5" in done.problems[0].message) == (2, True)
    assert [row[1:] for row in rows("s", WRITES)] == [
        ("a", "Oslo"),
        ("b", "Tea"),
        ("a", "Bergen"),
        ("b", None),
    ]


def test_both_layouts_of_a_letta_file():
    human = {"label": "human", "value": "Name: Ann", "updated_at": "2025-04-01T03:47:27.4"}
    talk = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    put("agents/old.af", {"name": "sam", "core_memory": [human], "messages": talk})
    agents = [{"name": "eve", "block_ids": ["b0"]}, {"name": "night", "block_ids": ["b0", "b1"]}]
    blocks = [{"id": "b0", "label": "human", "value": "Bob"}, {"id": "b1", "label": "job", "value": "Tidy"}]
    new = {"agents": agents, "blocks": blocks, "created_at": "2026-01-01T00:00:00Z"}
    put(
        "agents/new.af",
        json.dumps(json.dumps(new | {"skills": [{"name": "pay", "files": {"SKILL.md": "Pay"}}]})),
    )
    assert add("agents").files == {"Letta": 2}
    assert rows("s", CURRENT) == [
        *[("sam", "human", "Name: Ann"), ("eve", "human", "Bob")],
        *[("night", "job", "Tidy"), ("eve", "pay", "Pay")],
    ]


def test_a_list_of_strings_keeps_its_order_and_its_doubles_even_after_a_prune():
    texts = ["Lives in Oslo", "Likes tea", "Likes tea", "Lives in Bergen"]
    add(write_lines(Path("list.jsonl"), texts))
    assert [row[2] for row in rows("s", WRITES)] == texts
    assert rows("s", "select count(distinct since), year(max(since)) from versions") == [(4, 1970)]
    ma.prune("s", older_than=timedelta(days=1))
    assert add(write_lines(Path("list.jsonl"), ["Has a cat", *texts[1:]])).spans == 3
    assert [row[2] for row in rows("s", CURRENT)] == [*texts[1:], "Has a cat"]
    add(put("list.jsonl", "[]"))
    assert rows("s", CURRENT) == []


def test_objects_with_secrets_and_one_id_for_two_users():
    secret = "sk-ant-api03-" + "aB3dE6gH9j" * 5
    items = [
        {"ID": 1, "Text": f"The key is {secret}", "userId": "ann", "createdAt": "2 March 2026"},
        {"ID": 1, "Text": "Likes tea", "userId": "bob", "createdAt": 1_772_000_000},
        {"ID": 1, "Text": "Likes coffee", "userId": "bob", "createdAt": "2026/03/09"},
        {"ID": f"password={secret}", "Text": "Has a cat"},
        {"ID": "k" * 2000, "Text": "Has a dog"},
    ]
    add(put("dump.json", items), scope="all")
    add(put("dump.json", items[:3], day=1000), scope="all")
    assert rows("s", CURRENT) == [("all", "1", "The key is [secret]"), ("all", "1", "Likes coffee")]
    assert not any(secret.encode() in file.read_bytes() for file in Path("s").rglob("*") if file.is_file())


def test_langgraph_items():
    item = {"namespace": ["notes", "ann"], "key": "k", "value": {"city": "Oslo"}, "updated_at": "2026-03-01"}
    [found], _ = read(put("dump.json", {"items": [item]}))
    assert (found.format, found.present[0].name[:2]) == ("LangGraph store", ("k", "notes/ann"))


@pytest.mark.parametrize(
    "value",
    [
        *([], [1, 2], ["numpy", "pandas"], {"text": "Hello there"}, {"results": []}),
        [{"id": 1, "text": "Buy milk", "done": False}],
        [{"id": 1, "title": "News", "content": "It rained today"}],
        [{"name": "web", "memory": "512Mi"}],
        {"agents": 1, "blocks": 2},
    ],
)
def test_other_json_is_not_taken_for_memories(value):
    with pytest.raises(ma.MechtraceError):
        ma.import_logs(put("data.json", value), "s")


def test_beside_logs_nothing_is_a_memory_store():
    put("logs/notes.md", "Likes tea")
    put("logs/export.json", [mem0("1", "Likes tea", 1)])
    put("logs/a.jsonl", "oops\n")
    with pytest.raises(ma.MechtraceError, match=r"a\.jsonl:1"):
        ma.import_logs("logs", "s")
    write_lines(Path("logs/a.jsonl"), Claw("a").records)
    done = ma.import_logs("logs", "s")
    assert (done.files, done.skipped) == ({"OpenClaw": 1}, ["logs/export.json"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.json", '[\n"Likes tea",\n"Has a cat",\n7]', "m.json:4: memory 3: it has no text"),
        ("m.json", '{"memories": [\n "A b",\n {"text": "C d", "date": "01/02/2026"}]}', "m.json:3: memory 2"),
        ("m.jsonl", '{"text": "Likes tea"}\n{"text": "Has a', "m.jsonl:2: not valid JSON"),
        ("m.af", '{"name": "a", "core_memory": [\n\n {"label": "x"}]}', "m.af:3: a memory block needs"),
        ("m.md", b"One\nTw\xf8", "m.md:2: not UTF-8"),
    ],
)
def test_a_bad_part_is_named_with_its_line_and_nothing_counts_as_deleted(name, content, message):
    [found], [problem] = read(put(name, content))
    assert (str(problem)[: len(message)], found.is_full) == (message, False)


def test_limits(monkeypatch):
    put("repo/a.md", "x" * 60)
    commit(day=1)
    put("repo/a.md", "y" * 61)
    commit(day=2)
    monkeypatch.setattr(markdown, "MAX_TOTAL", 100)
    [found], [problem] = read("repo")
    assert (found.past, len(found.present), "over the limit" in problem.message) == ([], 1, True)
    monkeypatch.setattr(snapshot, "MAX_MEMORIES", 1)
    put("repo/b.md", "z")
    for path in ("repo", put("m.json", ["Likes tea", "Has a cat"])):
        with pytest.raises(ma.MechtraceError, match="over the limit of 1 memories"):
            ma.import_logs(path, "s")


@pytest.mark.parametrize(
    "spelling",
    [
        *("2026-03-25t15:04:00z", "2026/3/25 15:04", "25.03.2026 15:04:00 UTC", "3/25/2026 3:04 pm"),
        *("Wed, 25 Mar 2026 16:04:00 +0100", "March 25th, 2026 at 3:04 PM", "2026年3月25日 15:04"),
        *(1774451040, 1774451040000, "1774451040000000000"),
    ],
)
def test_a_time_however_it_is_spelt(spelling):
    assert times.time_of(spelling) == 1774451040 * 10**9
