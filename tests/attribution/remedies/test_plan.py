"""The plan says what to delete or reword, its diff applies, and following it fixes the findings."""

import subprocess
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution import _triage
from tests.helpers import cli, cli_json

OLD, NEW = "The expense form is A-17.", "The expense form is B-42."


@pytest.fixture(autouse=True)
def _store(story, monkeypatch):
    monkeypatch.setenv("MECHTRACE_STORE", str(story.store))


def steps():
    return [(one["action"], one["key"], one["entry"]) for one in cli_json("audit", "--plan")["steps"]]


def test_an_outdated_memory_is_one_step_for_both_its_findings_until_it_is_gone(story):
    story.write("form", OLD)
    story.write("new-form", NEW)
    story.act(hits={"form": OLD, "new-form": NEW}, output=OLD, score=0)
    plan = cli_json("audit", "--plan")
    [step] = plan["steps"]
    assert (step["action"], step["key"], step["text"], step["tokens_saved"]) == ("delete", "form", OLD, 7)
    assert sorted(step["findings"]) == sorted(one["id"] for one in story.findings())
    assert (plan["tokens_saved"], plan["diffs"], plan["unplanned"]) == (7, [], 0)
    story.delete(key="form")
    assert steps() == []


def test_a_copy_of_an_old_value_is_reworded_and_an_ignored_finding_is_left_alone(story):
    story.write("form", OLD)
    story.write("howto.md", "- Scan the receipt\n- Fill in expense form A-17 and sign it\n")
    story.write("form", NEW)
    assert steps() == [("reword", "howto.md", "Fill in expense form A-17 and sign it")]
    _triage.decide(story.store, {one["id"]: one["last_seen"] for one in story.findings()}, "ignored", None)
    assert steps() == []


@pytest.mark.parametrize(("end", "last"), [("\n", "\n"), ("\n", ""), ("\r\n", "\r\n")])
def test_the_diff_for_a_bloated_file_applies_and_keeps_one_copy(story, end, last):
    lines = ["# Notes", "-\tLikes tea"]
    for day in range(6):
        lines += ["- The user prefers short answers without any emoji"] * 20 + [f"- Visited shelf {day}"]
        story.write("my notes.md", text := end.join(lines) + last)
        story.read("my notes.md", text)
    [step] = cli_json("audit", "--plan")["steps"]
    assert step["action"] == "delete_repeats"
    assert step["tokens_saved"] > 1000
    Path("my notes.md").write_bytes(text.encode())
    subprocess.run(["git", "apply"], input=cli("audit", "--plan").stdout_bytes, check=True)
    assert Path("my notes.md").read_bytes().decode() == end.join(dict.fromkeys(lines)) + last


def test_a_proven_line_is_deleted_from_its_file_and_nothing_is_applied(story):
    text = f"# Notes\n- Likes tea\n- {OLD}\n- Owns a cat\n"
    story.write("MEMORY.md", text)

    def attempt():
        with mt.run(scope="u"), mt.memory_read(key="MEMORY.md") as read:
            return "A-17" not in (read.returned(text) or "")

    ma.blame(attempt)
    assert steps() == [("delete", "MEMORY.md", OLD)]
    assert f" - Likes tea\n-- {OLD}\n - Owns a cat\n" in cli("audit", "--plan").stdout
    assert ma.open().sql("from versions where is_current")["content"].to_list() == [text]
