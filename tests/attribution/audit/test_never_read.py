import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import deliver, inbox_batches


def causes(story, **rules):
    return {f["key"]: (f["cause"], f["severity"]) for f in story.findings("never_read", **rules)}


def test_it_waits_for_grace_runs_of_its_own_scope(story):
    writer = story.write("k", "v")
    story.idle(2)
    story.idle(5, user="other")
    assert (causes(story), list(causes(story, grace=2)), list(causes(story, grace=0))) == ({}, ["k"], ["k"])
    story.idle(1)
    [finding] = story.findings()
    assert (finding["cause"], finding["run_ids"], finding["active"]) == ("not_consulted", [writer], True)


def test_a_read_in_the_run_that_wrote_it_is_not_reuse(story):
    with mt.run(scope="u"):
        story.write("k", "v")
        story.read("k", "v")
    story.idle()
    assert causes(story) == {"k": ("not_consulted", "warning")}
    story.read("k", "v")
    assert causes(story) == {}


def test_it_says_why(story):
    story.write("elsewhere", "v", source="notes", user="a")
    story.write("missed", "v", user="b")
    story.write("outranked", "v", user="c")
    story.write("popular", "w", user="c")
    story.write("edited", "v", user="d")
    with mt.run(scope="e"), mt.skill_write(key="skill", content="v"):
        pass
    for _ in range(3):
        story.search([], user="a")
        story.search({"untraced": "w"}, user="b")
        story.search({"popular": "w"}, user="c")
        story.read("edited", "changed outside", user="d")
        with mt.run(scope="e"), mt.skill_list() as offer:
            offer.returned(["skill"])
    assert causes(story) == {
        "elsewhere": ("other_source", "warning"),
        "missed": ("passed_over", "warning"),
        "outranked": ("outranked", "hint"),
        "edited": ("other_content", "hint"),
        "skill": ("offered", "warning"),
    }


@pytest.mark.parametrize(
    "found", [object(), ["the fact"], "Known:\n- the fact\n- more", [{"id": "k"}], {"k": "the fact\n"}]
)
def test_not_when_a_read_returned_it_in_any_form_or_may_have(story, found):
    story.write("k", "the fact")
    story.search(found)
    story.idle()
    assert story.findings() == []


def test_not_when_it_was_read_outside_any_run(story):
    story.write("k", "v")
    with mt.memory_read(key="k") as read:
        read.returned("v")
    story.idle()
    assert story.findings() == []


def test_not_when_a_later_run_lost_a_read(story, tmp_path):
    story.write("k", "v")
    story.read("k", "v")
    story.idle()
    batches = inbox_batches(story.store)
    deliver(tmp_path / "gap", batches[:2] + batches[3:])
    audit = ma.open(tmp_path / "gap").audit()
    assert (len(audit.findings), audit.scores["read_rate"]) == (0, None)
    assert "missing spans" in audit.limits()[0]


def test_shared_memory_counts_the_runs_that_touch_its_scope(story):
    story.write("k", "v", scope="team")
    story.idle()
    assert causes(story) == {}
    for user in "abc":
        story.search([], scope="team", user=user)
    assert [finding["scope"] for finding in story.findings()] == ["team"]


def test_it_is_fixed_once_the_version_is_gone(story):
    story.write("k", "v")
    story.idle()
    story.delete(key="k")
    assert [finding["active"] for finding in story.findings()] == [False]


def test_a_diary_is_a_hint_and_a_key_with_a_time_is_no_diary(story):
    diaries = ["memory/2026-03-01.md", "2026-03-01-garden.md", "notes/2026/03/01", "journal/spring.md"]
    for key in [*diaries, "2026-03-01T10:00:00"]:
        story.write(key, "Talked")
    story.idle()
    assert causes(story) == dict.fromkeys(diaries, ("diary", "hint")) | {
        "2026-03-01T10:00:00": ("not_consulted", "warning")
    }


def test_an_unread_edit_of_what_was_read_is_a_hint_that_quotes_it(story):
    body = "# Deploy\n- Build\n- Push"
    for write, read in ((mt.skill_write, mt.skill_read), (mt.memory_write, mt.memory_read)):
        with mt.run(scope="u"), write(key="deploy", content=body):
            pass
        for _ in range(2):
            with mt.run(scope="u"), read(key="deploy") as found:
                found.returned(body)
        with mt.run(scope="u"), write(key="deploy", content=f"{body}\n- Tell Bo\n- Rest"):
            pass
    story.idle()
    found = story.findings("never_read")
    assert [(f["cause"], f["severity"]) for f in found] == [("last_edit", "hint")] * 2
    assert all(
        'was read 2 times, but not since an edit that wrote "Tell Bo" and 1 more.' in f["message"]
        for f in found
    )
