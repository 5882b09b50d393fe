"""The artifact page, and a scope's memory at a run."""

import contextlib
import re
from collections import Counter
from types import SimpleNamespace
from urllib.parse import urlencode, urljoin

import pytest
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._views import artifact, memory
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_dashboards._pages import artifact as artifact_page
from mechtrace_dashboards._pages import memory as memory_page
from tests.helpers import Story

OLD, NEW = "Expenses go on form A-17.", "Expenses go on form B-42."
ODD = "<img src=x onerror=alert(1)> a&b=c #1/\u00e9"


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    story = Story(tmp_path_factory.mktemp("lived") / "store")
    story.read("form", None)
    first = story.write("form", OLD)
    story.write("desk", "The desk is 4-117.")
    story.act(hits={"form": OLD}, output="Use A-17.", score=1)
    second = story.write("form", NEW)
    stale = story.act(hits={"form": OLD}, output="Use A-17.", score=0)
    with contextlib.suppress(OSError), mt.run(scope="u"), mt.memory_write(key="form", content="Lost."):
        raise OSError
    deleted = story.delete(key="desk")
    seen = story.read("inherited", "Written before tracing began.")
    story.write("form", "Another scope's form.", user="v")
    story.write(ODD, ODD, user="v")
    story.write("draft", "To be retired.", user="v")
    story.write("final", "Takes its place.", user="v", retires=["draft"])
    story.delete(user="v")
    for number in range(50):
        story.write("counter", f"The count is {number}.", user="hot")
        for _ in range(4):
            story.read("counter", f"The count is {number}.", user="hot")
    runs = SimpleNamespace(first=first, second=second, stale=stale, deleted=deleted, seen=seen)
    return SimpleNamespace(path=story.store, store=Snapshot(ma.open(story.store)), runs=runs)


def life(lived, key, scope="u"):
    return artifact.life(lived.store, artifact.Name(scope, "memory", "", key))


def standings(lived, run_id):
    items = artifact.with_texts(lived.store, memory.moment(lived.store, "u", run_id, 1).items)
    return set(items.select("standing", "text").iter_rows())


@pytest.mark.parametrize(("scope", "key"), [("u", "form"), ("u", "desk"), ("v", "draft"), ("hot", "counter")])
def test_the_events_are_those_of_lineage(lived, scope, key):
    lineage = lived.store.lineage(key, scope=scope)
    assert life(lived, key, scope).events["kind"].to_list() == lineage["event"].to_list()[::-1]


def test_a_clear_ends_an_artifact_that_it_does_not_name(lived):
    assert life(lived, "final", "v").events["kind"].to_list() == ["delete", "write"]


def test_marks_count_every_event_of_a_hot_key(lived):
    hot = life(lived, "counter", "hot")
    start, end = hot.events["ns"][-1], hot.events["ns"][0]
    marks = hot.marks("reads", start, (end - start) // 10 + 1)
    assert len(marks) == 10
    assert marks["count"].sum() == 200
    assert marks["newer"].to_list() == [marks["count"][slot + 1 :].sum() for slot in range(10)]
    assert Counter(counts["reads"] for counts in hot.tally().values()) == {4: 50}


def test_memory_is_as_it_was_when_the_run_began(lived):
    desk = ("held", "The desk is 4-117.")
    assert standings(lived, lived.runs.first) == {("written", OLD)}
    assert standings(lived, lived.runs.second) == {desk, ("held", OLD), ("written", NEW)}
    assert standings(lived, lived.runs.stale) == {desk, ("held", NEW), ("outside", OLD)}
    assert standings(lived, lived.runs.deleted) == {desk, ("held", NEW)}
    assert standings(lived, lived.runs.seen) == {("held", NEW), ("held", "Written before tracing began.")}


def test_stepping_visits_each_run_of_the_scope_once(lived):
    moment, visited = memory.moment(lived.store, "u", None, 1), []
    assert moment.after == []
    while moment.before:
        visited.append(moment.run["run_id"])
        moment = memory.moment(lived.store, "u", moment.before[0]["run_id"], 1)
    assert [*visited, moment.run["run_id"]] == lived.store.runs().filter(scope="u")["run_id"].to_list()


@pytest.mark.parametrize("junk", ["-1", "x", "9" * 5000, "\u00b2", "1e3"])
def test_an_address_with_junk_for_numbers_still_shows_the_artifact(lived, junk):
    query = dict.fromkeys(("events", "versions", "version", "show", "findings"), junk)
    page = artifact_page.render(lived.store, {"scope": "u", "channel": "memory", "key": "form", **query})
    assert "Version 2" in str(page)


def test_what_is_not_there_is_said(lived):
    assert "No artifact has this key" in str(artifact_page.render(lived.store, {"key": "nothing"}))
    assert "Several artifacts" in str(artifact_page.render(lived.store, {"key": "form"}))
    assert "The desk is" in str(artifact_page.render(lived.store, {"key": "desk"}))
    with pytest.raises(ma.MechtraceError, match="no run has the scope 'nobody'"):
        memory_page.render(lived.store, {"scope": "nobody"})


def test_hashed_text_is_unknown_and_its_use_is_not_zero(tmp_path):
    story = Story(tmp_path / "store", capture="hash")
    story.write("form", OLD)
    story.act(hits={"form": OLD}, output="Use A-17.")
    page = str(artifact_page.render(Snapshot(ma.open(story.store)), {"key": "form"}))
    assert "Its text was not kept" in page
    assert "Dt('Reads that were used'), Dd('n/a')" in page


def test_from_a_stale_run_through_its_memory_to_the_artifacts_life(lived, dashboard):
    page = dashboard(lived.path, f"/memory?scope=u&run={lived.runs.stale}")
    outside, held = (page.locator(f"[data-section={name}]") for name in ("outside", "held"))
    expect(outside).to_contain_text(re.compile("A-17.*out of date"))
    expect(held).to_contain_text(NEW)
    page.get_by_role("link", name="Run before").click()
    expect(held).to_contain_text(re.compile("A-17.*replaced"))
    page.go_back()

    outside.get_by_role("link", name="form").click()
    newest = page.locator(".life-version").first
    expect(newest.locator("ins")).to_have_text("B-42")
    expect(newest.locator("del")).to_have_text("A-17")
    expect(page.locator("[data-section=findings]")).to_contain_text("had been replaced, yet 1 run read it")
    page.locator(".life-stale").press("Enter")
    events = page.locator("[data-section=events] tbody tr")
    expect(events).to_have_count(1)
    page.reload()
    expect(events).to_have_text(re.compile(f"stale read.*v1, used.*{lived.runs.stale}.*failed"))

    page.goto(urljoin(page.url, "/artifact?scope=hot&channel=memory&key=counter"))
    expect(page.locator("main")).to_contain_text("share a mark")
    expect(page.locator("main")).to_contain_text("1 to 20 of 250 events")
    page.locator("[data-section=versions]").get_by_role("link", name="Older").click()
    expect(page.locator("main")).to_contain_text("6 to 10 of 50 versions")
    expect(page.locator(".life-version").last.locator("del")).to_have_text("39")
    expect(page.locator(".life-version").first).to_be_in_viewport()

    page.goto(urljoin(page.url, "/memory?" + urlencode({"scope": "v"})))
    held.get_by_role("link", name=ODD).click()
    expect(page.locator("h1")).to_have_text(ODD)
    expect(page.locator("main img")).to_have_count(0)


def test_what_changed_or_was_made_during_a_run_was_not_held_when_it_began(story, dashboard):
    with mt.run(scope="u") as run:
        for key, found in (("plan", "basic"), ("plan", "gold"), ("missing", None), ("missing", "arrived")):
            with mt.memory_read(key=key) as read:
                read.returned(found)
        with mt.memory_write(key="made", content="as written"):
            pass
        with mt.memory_read(key="made") as read:
            read.returned("as the store gave it back")
    page = dashboard(story.store, f"/run?id={run.id}")
    page.get_by_text("Memory at this run").click()
    expect(page.locator("[data-section=held] td:nth-child(2)")).to_have_text(["basic"])
    expect(page.locator("[data-section=outside]")).to_contain_text("gold")
