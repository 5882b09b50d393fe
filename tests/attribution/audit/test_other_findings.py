import contextlib
import contextvars

import pytest

import mechtrace as mt
from tests.helpers import Story


def fail_to_write(key, content):
    with contextlib.suppress(OSError), mt.memory_write(key=key, content=content):
        raise OSError("disk quota")


def beside(function, *args, **kwargs):
    """As another request would, while this one's run is open."""
    return contextvars.Context().run(function, *args, **kwargs)


def test_lost_write_and_its_fixing(story):
    story.write("k", "v")
    reader = story.read("k", None)
    assert [(f["kind"], f["run_ids"], f["active"]) for f in story.findings()] == [
        ("lost_write", [reader], True)
    ]
    story.read("k", "v")
    assert [f["active"] for f in story.findings()] == [False]


def test_no_lost_write_for_a_missed_search_a_failed_read_an_empty_value_or_a_delete_under_way(story):
    story.write("k", "v")
    story.write("empty", [])
    with mt.run(scope="u"):
        story.search([])
        story.read("empty", [])
        with contextlib.suppress(OSError), mt.memory_read(key="k") as read:
            read.returned(None)
            raise OSError
        with mt.memory_delete(key="k"):
            story.read("k", None)
    assert story.findings() == []


def test_failed_write_unless_the_run_retried(story):
    with mt.run(scope="u") as run:
        fail_to_write("lost", "v")
        fail_to_write("retried", "v")
        story.write("retried", "w")
        fail_to_write(None, "keyless")
        story.write("m1", "keyless")
    [finding] = story.findings()
    assert (finding["kind"], finding["key"], finding["run_ids"]) == ("failed_write", "lost", [run.id])
    assert "disk quota" in finding["message"]
    story.write("lost", "v")
    assert [f["active"] for f in story.findings()] == [False]


INDEX = "\n".join(f"line {n}" for n in range(1, 301))


@pytest.mark.parametrize("ending", ["", "\n", "..."])
def test_truncated_read_names_what_was_cut_and_counts_as_a_read(story, ending):
    story.write("index", INDEX)
    story.read("index", INDEX.partition("\nline 201")[0] + ending)
    story.idle()
    [finding] = story.findings()
    assert (finding["kind"], '"line 201 line 202' in finding["message"]) == ("truncated_read", True)


@pytest.mark.parametrize("traced", [True, False])
def test_a_start_that_equals_an_older_version_is_stale_instead(story, traced):
    (story.write if traced else story.read)("index", "line 1")
    story.write("index", INDEX)
    story.read("index", "line 1")
    assert [finding["kind"] for finding in story.findings()] == ["stale_read"]


def test_truncation_needs_content(tmp_path):
    story = Story(tmp_path / "s", capture="hash")
    story.write("index", INDEX)
    story.read("index", INDEX[:50])
    assert story.findings() == []


@pytest.mark.parametrize(
    ("reads_again", "saved", "lost"), [(False, "mine", 1), (True, "mine", 0), (False, "theirs", 0)]
)
def test_lost_update(story, reads_again, saved, lost):
    story.write("file", "start")
    with mt.run(scope="u") as slow:
        story.read("file", "start")
        fast = beside(story.write, "file", "theirs")
        if reads_again:
            story.read("file", "theirs")
        story.write("file", saved)
    assert [(f["kind"], f["run_ids"]) for f in story.findings()] == [("lost_update", [slow.id, fast])] * lost


def test_saving_the_old_copy_back_is_a_lost_update_and_a_blind_write_is_not(story):
    story.write("file", "start")
    with mt.run(scope="u"):
        story.read("file", "start")
        beside(story.write, "file", "theirs")
        beside(story.write, "other", "theirs")
        story.write("file", "start")
        story.write("other", "mine")
    assert [(f["kind"], f["key"]) for f in story.findings()] == [("lost_update", "file")]


def test_a_hit_of_another_scope_is_an_observed_leak_in_the_readers_scope(story):
    hit = [{"id": "plan", "text": "v", "scope": "acme-corp"}]
    story.search(hit, user="acme", scope="acme-corp")
    story.search(hit, user="acme-corp")
    assert story.findings() == []
    reader = story.search(hit, user="acme")
    [finding] = story.findings()
    assert [finding[name] for name in ("kind", "evidence", "scope", "run_ids", "active")] == [
        *("scope_leak", "observed", "acme", [reader], True)
    ]
    story.search([], user="acme")
    assert [f["active"] for f in story.findings()] == [False]


@pytest.mark.parametrize(
    ("content", "writers", "leaks"),
    [
        ("The passport number is X1234567", ["alice"], 1),
        ("Alice takes warfarin daily", ["alice"], 1),
        ("The passport number is X1234567", ["alice", "carol"], 0),
        ("Prefers short answers.", ["alice"], 0),
        ("Europe/Berlin", ["alice"], 0),
    ],
)
def test_a_leak_is_inferred_only_from_particular_content_with_one_owner(story, content, writers, leaks):
    for user in writers:
        story.write("k", content, user=user)
    story.read("k", content, user="bob")
    assert [(f["kind"], f["evidence"], f["scope"]) for f in story.findings()] == [
        ("scope_leak", "inferred", "bob")
    ] * leaks


@pytest.mark.parametrize("content", ["Works at Acme", "用户喜欢喝绿茶"])
def test_duplicate_says_when_it_is_an_echo(story, content):
    story.write("m1", content)
    story.write("m2", content)
    with mt.run(scope="u"):
        story.search({"m1": content})
        story.write("m3", content)
    assert {f["key"]: f["cause"] for f in story.findings("duplicate")} == {"m2": "copy", "m3": "echo"}


def test_no_duplicate_for_short_values_a_rename_or_another_scope(story):
    for key in ("a", "b"):
        story.write(key, "New York City", user="short")
        story.write("k", "Works at Acme", user=key)
    story.write("old", "Works at Acme")
    story.write("new", "Works at Acme", retires=["old"])
    assert story.findings() == []
