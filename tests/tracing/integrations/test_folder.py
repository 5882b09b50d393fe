import gc
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from opentelemetry.sdk.trace import TracerProvider

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._integrations import _folder_files
from tests.helpers import ROOT, cli_json, rows, script

SKILL = "---\nname: travel\ndescription: Books trips.\n---\nUse the portal.\n"


@pytest.fixture
def home(store, tmp_path):
    home = tmp_path / "home"
    (home / "skills" / "travel").mkdir(parents=True)
    (home / "skills/travel/SKILL.md").write_text(SKILL)
    (home / "MEMORY.md").write_text("Likes tea\n")
    mt.instrument("folder", home)
    mt.instrument("folder", str(home))
    yield home
    _folder_files.folders.clear()


def accesses(opened):
    return opened.sql(
        """select kind, key, content from (select kind, key, content, start_time from reads
        union all select kind, key, content, start_time from writes) order by start_time, kind"""
    ).rows()


def contents(home):
    paths = [path for path in home.rglob("*") if path.is_file()]
    return {path: subprocess.check_output(["cat", path]) for path in paths}


def front_matter(path):
    with path.open() as file:
        assert file.readline() == "---\n"
        return yaml.safe_load("".join(iter(file.readline, "---\n")))


def test_each_way_to_touch_a_file_is_one_span(home, store):
    note = home / "note.md"
    with mt.run():
        note.write_text("one")
        with open(note, "a") as file:  # noqa: PTH123
            file.write(" two")
        assert note.read_bytes() == b"one two"
        with tempfile.NamedTemporaryFile("w", dir=home, delete=False) as draft:
            draft.write("three")
        os.replace(draft.name, note)  # noqa: PTH105
        with note.open("r+") as file:
            file.write(file.read().upper())
        note.rename(home / "new.md")
        (home / "new.md").unlink()
        with pytest.raises(FileNotFoundError):
            note.read_text()
    audited = ma.open(store)
    assert accesses(audited) == [
        ("memory_write", "note.md", "one"),
        ("memory_write", "note.md", "one two"),
        ("memory_read", "note.md", "one two"),
        ("memory_write", "note.md", "three"),
        ("memory_read", "note.md", "three"),
        ("memory_write", "note.md", "threeTHREE"),
        ("memory_write", "new.md", "threeTHREE"),
        ("memory_delete", "new.md", None),
        ("memory_read", "note.md", None),
    ]
    assert audited.sql("from versions where is_current").is_empty()
    assert audited.sql("from findings").is_empty()


def test_other_files_and_idle_opens_leave_no_span(home, store, tmp_path):
    (tmp_path / "home2").mkdir()
    with mt.run():
        for path in (
            tmp_path / "home2/a.md",
            home / "a.json",
            home / "skills/travel/more.md",
            home / ".a.md",
            home / ".trash/a.md",
            home / ".venv/.agents/skills/a/SKILL.md",
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("x")
            assert path.read_text() == "x"
            path.unlink()
        (home / "MEMORY.md").open("a").close()
        shutil.copy(home / "MEMORY.md", tmp_path / "backup.md")
        (home / "gone.md").unlink(missing_ok=True)
        with pytest.raises(FileExistsError):
            (home / "MEMORY.md").open("x")
    assert rows(store, "select kind from spans") == [("run",)]


def test_a_hidden_folder_is_traced_if_it_was_given_or_holds_skills(home, store):
    mt.instrument("folder", home / ".notes")
    for name in (".notes/a.md", ".claude/skills/b/SKILL.md", ".agents/skills/c/SKILL.md", ".claude/d.md"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        with mt.run():
            (home / name).write_text("x")
    assert rows(store, "select key from spans where key is not null order by 1") == [
        ("a.md",),
        ("b",),
        ("c",),
    ]


def test_shared_files_own_files_and_outside_changes_are_no_fault(home, store):
    team, skill = home / "team.md", home / "skills/travel/SKILL.md"
    with mt.run(scope="ann"):
        team.write_text("Standup is in room 1-000")
    for user, room in zip(["ann", "bob"] * 2, ["4-117", "6-020", "7-001", "4-117"], strict=True):
        with mt.run(scope=user):
            team.read_text()
            team.write_text(f"Standup is in room {room}")
            (home / f"{user}.md").write_text("Likes green tea with honey")
            (home / f"{user}.md").read_text()
    with mt.run(scope="bob"):
        front_matter(skill)
        shutil.copy(skill, "saved")
        skill.unlink()
    subprocess.run(["cp", "saved", skill], check=True)
    subprocess.run(["sh", "-c", 'printf "Standup is in room 7-001" > "$0"', team], check=True)
    script(f"""
        import pathlib, mechtrace as mt
        mt.init({str(store)!r})
        mt.instrument("folder", {str(home)!r})
        with mt.run(scope="cy"):
            pathlib.Path({str(team)!r}).read_text()
    """)
    subprocess.run(["rm", team], check=True)
    with mt.run(scope="bob"):
        front_matter(skill)
        with pytest.raises(FileNotFoundError):
            team.read_text()
    audited = ma.open(store, grace=9)
    assert audited.sql("select kind, key from findings").rows() == []
    assert audited.sql("select distinct key, scope from versions order by all").rows() == [
        ("ann.md", "ann"),
        ("bob.md", "bob"),
        ("team.md", "ann"),
        ("travel", "bob"),
    ]
    outside = audited.sql("select key, content from writes where run_id is null order by end_time")
    assert outside.rows() == [("team.md", "Standup is in room 7-001"), ("travel", SKILL), ("team.md", None)]


def test_files_and_open_behave_as_before(home):
    class Holder:
        opener = open

    gc.disable()
    try:
        open(home / "a.md", "w").write("dropped, not closed")  # noqa: PTH123, SIM115
        assert contents(home)[home / "a.md"] == b"dropped, not closed"
    finally:
        gc.enable()
    with Holder().opener(file=home / "a.md", encoding="ascii") as file:
        assert (type(file), file.name, file.encoding) == (io.TextIOWrapper, str(home / "a.md"), "ascii")
    assert pickle.loads(pickle.dumps(open)) is open
    assert os.unlink in os.supports_dir_fd
    for bad, error in ((("a\0.md",), ValueError), ((home / "a.md", "rw"), ValueError), ((None,), TypeError)):
        with pytest.raises(error):
            open(*bad)  # noqa: PTH123, SIM115
    with pytest.raises(ValueError, match="is a file"):
        mt.instrument("folder", home / "a.md")


def test_a_write_that_cannot_open_is_a_failed_write(home, store):
    with mt.run(), pytest.raises(FileNotFoundError):
        (home / "no" / "note.md").write_text("x")
    assert rows(store, "select kind, key from findings") == [("failed_write", "no/note.md")]


@pytest.mark.parametrize("saved", [SKILL, "\ufeff" + SKILL.replace("\n", "\r\n")])
def test_front_matter_alone_is_an_offer(home, store, saved):
    path = home / "skills/travel/SKILL.md"
    with mt.run():
        path.write_bytes(saved.encode())
        with path.open(encoding="utf-8", newline="") as file:
            assert [next(file).strip() for _ in range(4)][-1] == "---"
        with path.open() as file:
            assert list(file)[-1] == "Use the portal.\n"
        shutil.rmtree(path.parent)
    assert accesses(ma.open(store)) == [
        ("skill_write", "travel", SKILL),
        ("skill_list", "travel", "Books trips."),
        ("skill_read", "travel", SKILL),
        ("skill_delete", "travel", None),
    ]


@pytest.mark.parametrize(
    ("entry", "description"),
    [("Use when: you fly", "Use when: you fly"), (">\n  Books\n  trips.", "Books trips."), ("'no'", "no")],
)
def test_descriptions_as_people_write_them(home, store, entry, description):
    with mt.run():
        (home / "skills/travel/SKILL.md").write_text(f"---\ndescription: {entry}\nname: travel\n---\nGo.")
    query = """select attributes ->> '$."gen_ai.skill.description"' from spans where kind = 'skill_write'"""
    assert rows(store, query) == [(description,)]


def test_withhold_and_replace(home):
    memory, skill, before = home / "MEMORY.md", home / "skills/travel/SKILL.md", contents(home)
    with mt.withhold("memory", ["MEMORY.md"]):
        assert (memory.read_text(), memory.read_bytes(), skill.read_text()) == ("", b"", SKILL)
    with mt.replace("memory", {"MEMORY.md": "Likes café"}):
        assert memory.read_text(encoding="utf-16") == memory.read_bytes().decode() == "Likes café"
    with mt.withhold("skill"):
        assert skill.read_text() == skill.read_bytes().decode() == '---\nname: travel\ndescription: ""\n---\n'
    with mt.withhold("skill", part="body"):
        assert skill.read_text() == SKILL.removesuffix("Use the portal.\n")
    with mt.replace("skill", {"travel": "Walk."}):
        assert skill.read_text() == SKILL.replace("Use the portal.\n", "Walk.")
    with mt.replace("skill", {"travel": "Flies."}, part="description"):
        assert front_matter(skill) == {"name": "travel", "description": "Flies."}
    assert contents(home) == before


def test_an_append_under_withhold_keeps_what_was_withheld(home):
    with mt.withhold("memory"), (home / "MEMORY.md").open("a+") as file:
        file.write("Likes jazz\n")
        file.seek(0)
        assert file.read() == "Likes jazz\n"
    assert (home / "MEMORY.md").read_text() == "Likes tea\nLikes jazz\n"


def save_whole(path):
    path.write_text(path.read_text() + "new")


def save_in_place(path):
    with path.open("r+") as file:
        file.write(file.read() + "new")


def save_by_draft(path):
    path.with_suffix(".tmp").write_text(path.read_text() + "new")
    path.with_suffix(".tmp").replace(path)


@pytest.mark.parametrize("save", [save_whole, save_in_place, save_by_draft])
def test_a_file_is_not_overwritten_by_a_run_that_it_was_withheld_from(home, store, save, caplog):
    memory, before = home / "MEMORY.md", contents(home)
    with mt.withhold(), mt.run():
        save(memory)
        save(home / "skills/travel/SKILL.md")
    with mt.replace("memory", {"MEMORY.md": "Likes jazz"}), mt.run():
        save(memory)
    mt.init(store, holdout=1)
    with mt.run():
        save(memory)
    assert contents(home) == before
    assert caplog.text.count("not overwritten") == 1
    with mt.run():
        memory.write_text("never read, so meant")
    assert contents(home)[memory] == b"never read, so meant"


def test_blame_finds_the_file_and_changes_nothing(home):
    (home / "old.md").write_text("Use form A-17")
    before = contents(home)

    def attempt():
        prompt = "".join(path.read_text() for path in home.glob("*.md"))
        (home / "log.md").write_text(prompt)
        with (home / "MEMORY.md").open("a") as file:
            file.write("asked")
        (home / "MEMORY.tmp").write_text("rewritten")
        (home / "MEMORY.tmp").replace(home / "MEMORY.md")
        (home / "old.md").unlink()
        shutil.rmtree(home / "skills")
        return "A-17" not in prompt

    assert [culprit.key for culprit in ma.blame(attempt).culprits] == ["old.md"]
    assert contents(home) == before


def test_a_stored_run_is_blamed_on_what_the_file_held_then(home, store):
    Path("forms.py").write_text(
        "import pathlib, mechtrace as mt\n"
        f"home = pathlib.Path({str(home)!r})\n"
        "mt.instrument('folder', home)\n"
        "def agent(task):\n"
        "    return (home / 'form.md').read_text() or 'B-42'\n"
    )
    (home / "form.md").write_text("A-17")
    with mt.run(input="Which form?") as run:
        run.output = (home / "form.md").read_text()
    (home / "form.md").unlink()
    verdict = ma.blame_run(run.id, "forms:agent", expect="B-42", store=store)
    assert [culprit.key for culprit in verdict.culprits] == ["form.md"], verdict.explanation


def test_the_enclosing_trace_is_the_run_and_scope_is_chosen_by_path(home, store):
    provider = TracerProvider()
    mt.init(store, tracer_provider=provider)
    mt.instrument("folder", home, scope=lambda path: path.split("/")[0])
    (home / "bob").mkdir()
    Path("link").symlink_to(home)
    with provider.get_tracer("app").start_as_current_span("request"):
        Path("link/bob/a.md").write_text("x")
    assert rows(store, "select name, scope, writes from runs") == [("request", "bob", 1)]


def test_the_process_is_a_run_only_if_it_needs_one(tmp_path):
    code = """
        import sys, contextlib, pathlib, mechtrace as mt
        mt.instrument("folder", ".")
        with mt.run("own") if sys.argv[1] == "own" else contextlib.nullcontext():
            pathlib.Path("a.md").write_text("x")
            pathlib.Path("a.md").read_text()
    """
    assert not script(code, "own").stderr + script(code, "none").stderr
    query = "select name like 'script%', finished, incomplete, reads, writes from runs order by start_time"
    assert rows(tmp_path / ".mechtrace", query) == [(False, True, False, 1, 1), (True, True, False, 1, 1)]


def test_the_example_has_a_note_that_is_never_read():
    done = subprocess.run([sys.executable, ROOT / "examples/folder_agent.py"], capture_output=True, text=True)
    assert done.stdout.endswith("Which form for expenses? -> I don't know.\n"), done.stderr
    found = [(finding["kind"], finding["key"]) for finding in cli_json("audit")["findings"]]
    assert found == [("never_read", "notes/expenses.md")]
