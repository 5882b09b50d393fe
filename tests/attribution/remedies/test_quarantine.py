"""An agent that opted in stops receiving what is quarantined, and nothing else changes."""

import json
import subprocess
from pathlib import Path

import pytest
import requests
import yaml
from langgraph.func import entrypoint
from langgraph.store.memory import InMemoryStore

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._capture import _entries
from mechtrace._capture._capture import UNSET
from mechtrace._core import _quarantine
from mechtrace._integrations import _folder_files
from tests.helpers import Story, cli, cli_json
from tests.otlp.servers import serving, wait_until

OLD, NEW = "The expense form is A-17.", "The expense form is B-42."
FILE = f"# Notes\n- Likes tea\n- {OLD}\n- Works in the north wing\n"
CLEAN = FILE.replace(f"- {OLD}\n", "")


@pytest.fixture
def story(tmp_path, monkeypatch):
    monkeypatch.setattr(_quarantine, "_EVERY", 0)
    monkeypatch.setenv("MECHTRACE_STORE", str(tmp_path / "store"))
    return Story(tmp_path / "store", quarantine=True)


def got(value, key=None, user="u"):
    with mt.run(scope=user), mt.memory_read(key=key, query=None if key else "q") as read:
        return read.returned(value)


def test_a_findings_memory_is_withheld_from_its_scope_alone_until_it_is_lifted(story):
    memory = {"form": OLD, "new-form": NEW}
    for user in ("u", "other"):
        for key, text in memory.items():
            story.write(key, text, user=user)
    story.act(hits=memory, output=OLD, score=0)
    before = story.findings()
    for finding in before:
        cli("quarantine", finding["id"])
    [item] = cli_json("quarantine")["items"]
    assert (item["scope"], item["key"], item["entry"]) == ("u", "form", OLD)

    assert [got(memory) for _ in range(5)] == [{"new-form": NEW}] * 5
    assert got(OLD, "form") is None
    assert memory["form"] == OLD
    assert story.findings() == before
    assert "6 runs are missing what was withheld" in cli("audit").stdout
    assert got(memory, user="other") == memory
    last = ma.open().sql("from runs where scope = 'u' order by start_time")["run_id"][-1]
    assert "quarantined: form" in cli("show", last).stdout

    assert cli_json("quarantine", "--lift", item["id"]) == {"items": [], "added": [], "lifted": [item["id"]]}
    assert got(memory) == memory


def test_one_entry_goes_from_every_later_version_and_a_corrected_item_is_served(story):
    story.write("MEMORY.md", FILE)
    story.write("city", "Berlin")
    cli("quarantine", "MEMORY.md", "--entry", "a-17")
    cli("quarantine", "city")
    assert got(FILE, "MEMORY.md") == CLEAN
    story.write("MEMORY.md", FILE + "- Owns a cat\n")
    story.write("city", "Paris")
    assert [got(FILE + "- Owns a cat\n", "MEMORY.md") for _ in range(5)] == [CLEAN + "- Owns a cat\n"] * 5
    last = ma.open().sql("from reads order by start_time")["run_id"][-1]
    assert f"quarantined: MEMORY.md: {OLD}" in cli("show", last).stdout
    assert got("Paris", "city") == "Paris"
    assert story.findings() == []


def test_an_agent_that_did_not_opt_in_gets_everything(story):
    story.write("form", OLD)
    cli("quarantine", "form")
    mt.init(quarantine=False)
    assert got(OLD, "form") == OLD


def test_a_damaged_list_leaves_the_last_one_in_force(story, caplog):
    story.write("form", OLD)
    cli("quarantine", "form")
    assert got(OLD, "form") is None
    (story.store / "quarantine.json").write_text('{"format": 1, "items": [{}]}')
    assert got(OLD, "form") is None
    assert "could not be read" in caplog.text
    assert "is damaged ('id' is missing)" in cli("quarantine", status=2).stderr


@pytest.fixture
def notes(story):
    Path("memory").mkdir()
    mt.instrument("folder", "memory", scope=lambda _: "u")
    with mt.run(scope="u"):
        Path("memory/MEMORY.md").write_text(FILE)
    yield Path("memory/MEMORY.md")
    _folder_files.folders.clear()


def on_disk(path):
    return subprocess.check_output(["cat", path], text=True)


def test_a_file_that_is_only_appended_to_keeps_its_entry(story, notes):
    for line in ("- Owns a cat\n", "- Plays chess\n"):
        with mt.run(scope="u"):
            seen = notes.read_text()
            with notes.open("a") as file:
                file.write(line)
        cli("quarantine", "MEMORY.md", "--entry", "A-17")
    assert (seen, on_disk(notes)) == (CLEAN + "- Owns a cat\n", FILE + "- Owns a cat\n- Plays chess\n")


@pytest.mark.parametrize("mode", ["w", "r+"])
def test_it_asks_first_if_the_agent_saves_the_file_whole_and_that_save_goes_through(story, notes, mode):
    def save(line):
        with mt.run(scope="u") as run:
            text = notes.read_text()
            with notes.open(mode) as file:
                file.write(text + line)
        return run.id

    saver = save("- Owns a cat\n")
    assert saver in cli("quarantine", "MEMORY.md", "--entry", "A-17", status=2).stderr
    assert cli_json("quarantine")["items"] == []
    cli("quarantine", "MEMORY.md", "--entry", "A-17", "--yes")
    save("- Plays chess\n")
    assert on_disk(notes) == CLEAN + "- Owns a cat\n- Plays chess\n"
    assert story.findings("lost_fact") == story.findings("lost_update") == []


def test_a_file_that_is_withheld_whole_is_not_overwritten(story, notes):
    assert "give --entry" in cli("quarantine", "MEMORY.md").stdout
    with mt.run(scope="u"):
        notes.write_text(notes.read_text() + "- Owns a cat\n")
    assert on_disk(notes) == FILE


def test_it_asks_first_if_the_words_stand_in_two_places(story):
    config = {"billing": {"city": "Oslo"}, "shipping": {"city": "Oslo"}}
    story.write("config", config)
    assert "in 2 places" in cli("quarantine", "config", "--entry", "city", status=2).stderr
    cli("quarantine", "config", "--entry", "city", "--yes")
    assert got(config | {"name": "Ann"}, "config") == {"billing": {}, "shipping": {}, "name": "Ann"}


def test_a_langgraph_store_and_its_own_shapes(story):
    mt.instrument("langgraph")
    store = InMemoryStore()

    @entrypoint(store=store)
    def remember(_):
        store.put(("memories", "u"), "note", {"kind": "Memory", "content": {"content": OLD}})
        store.put(("memories", "u"), "profile", {"name": "Ann", "home_city": "Berlin"})

    remember.invoke("Remember this", {"configurable": {"user_id": "u"}})
    cli("quarantine", "note", "--scope", "u")
    cli("quarantine", "profile", "--entry", "berlin")
    with mt.run(scope="u"):
        assert [item.value for item in store.search(("memories", "u"))] == [{"name": "Ann"}]
        assert store.get(("memories", "u"), "note") is None
    assert len(cli_json("quarantine", "--scope", "u")["items"]) == 2
    assert [one["key"] for one in cli_json("quarantine", "--lift", "note")["items"]] == ["profile"]


def test_a_rerun_gets_what_the_run_had_left(story):
    story.write("MEMORY.md", FILE)
    cli("quarantine", "MEMORY.md", "--entry", "A-17")
    with mt.run(scope="u", input="Which form?") as run, mt.memory_read(key="MEMORY.md") as read:
        read.returned(FILE)
    cli("case", run.id, "--output", "case.yaml", "--expect", "B-42")
    assert yaml.safe_load(Path("case.yaml").read_text())["reads"][0]["hits"][0]["content"] == CLEAN


def test_an_agent_elsewhere_asks_the_server(story, monkeypatch):
    monkeypatch.setattr(_quarantine, "_EVERY", 0.05)
    monkeypatch.setenv("MECHTRACE_TOKEN", "sesame")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    story.write("form", OLD)
    with serving(story.store, "--token", "sesame") as served:
        assert requests.get(f"{served.url}/v1/quarantine", timeout=60).status_code == 401
        monkeypatch.setenv("MECHTRACE_QUARANTINE", served.url)
        mt.init("elsewhere")
        assert got(OLD, "form") == OLD
        cli("quarantine", "form")
        wait_until(lambda: got(OLD, "form") is None)
    assert got(OLD, "form") is None


def test_forget_takes_the_scopes_entries_off_the_list(story):
    for user in ("u", "other"):
        story.write("form", OLD, user=user)
        cli("quarantine", "form", "--scope", user)
    ma.forget(scope="u")
    assert [one["scope"] for one in json.loads((story.store / "quarantine.json").read_text())["items"]] == [
        "other"
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["MEMORY.md"], "is a key in 2 scopes: 'other', 'u'. Give --scope"),
        (["memory.md"], "no current item has that key"),
        (["MEMORY.md", "--scope", "u", "--entry", "the"], "2 entries of MEMORY.md have 'the'"),
        (["MEMORY.md", "--scope", "u", "--entry", "coffee"], "no entries"),
        (["--lift", "abc"], "nothing in quarantine has the id or key"),
    ],
)
def test_what_is_ambiguous_or_unknown_is_refused(story, words, said):
    for user in ("u", "other"):
        story.write("MEMORY.md", FILE, user=user)
    assert said in cli("quarantine", *words, status=2).stderr


@pytest.mark.parametrize(
    ("content", "entry", "left"),
    [
        ("- Likes tea\r\n- Likes tea and cake\r\n", "Likes tea", "- Likes tea and cake\r\n"),
        ("1. [x] One line that\n   goes on\n2. Two", "One line that goes on", "2. Two"),
        ("Has a cat. Lives in Oslo. Runs.", "Lives in Oslo.", "Has a cat. Runs."),
        ("Has a cat. Lives in Oslo.\nRuns.", "Lives in Oslo.", "Has a cat.\nRuns."),
        ("她喜欢茶。她住在北京。她跑步。", "她住在北京。", "她喜欢茶。她跑步。"),
        ("Key: sk-abc123\nRuns", "Key: [secret]", "Runs"),
        ('{"age": 41, "pets": ["cat", "dog"]}', "age: 41", '{"pets": ["cat", "dog"]}'),
        ({"pets": ["cat"], "size": 41}, "pets: cat", {"pets": [], "size": 41}),
        ({"kind": "fact", "text": "Likes tea"}, "Likes tea", UNSET),
        ("She never likes tea", "likes tea", "She never likes tea"),
    ],
)
def test_an_entry_is_taken_out_alone(content, entry, left):
    assert _entries.without(content, [entry]) == left
