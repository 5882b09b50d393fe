"""A running server, and a store from which spans or files have gone since its last audit."""

import time
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._store import ingest
from mechtrace_attribution._views import run as run_view
from mechtrace_dashboards._app import create_app
from tests.attribution.experiments.test_experiments import AGENTS, SUITE
from tests.attribution.retention.histories import moment
from tests.helpers import SECOND, Story, rows
from tests.otlp.servers import serving

SECRET = "Her canary is called Quillon and eats millet"
# The server then looks at the store only for a request that waits, as after two minutes with no page open.
IDLE = """
from mechtrace_dashboards._live import Live
look = Live._look
Live._look = lambda live: None if live._ready else look(live)
"""


@pytest.fixture
def story(tmp_path):
    story = Story(tmp_path / "store")
    story.now = time.time_ns() - 3600 * SECOND
    story.write("pet", SECRET, user="alice")
    story.alice = story.act(user="alice", input=SECRET, hits={"pet": SECRET}, output=SECRET, score=0)
    story.cut = moment(story.now + SECOND)
    story.wait(60)
    story.bob = story.act(user="bob", input="Bob asks", hits={"pet": SECRET}, prompt=SECRET, output="Done")
    return story


def questions(story):
    """For each route that shows spans, a function that asks a server for it."""

    def page(path, search=""):
        address = {"id": "address", "property": "data", "value": {"path": path, "search": search}}
        outputs = {"id": "page", "property": "children"}
        body = {"output": "page.children", "outputs": outputs, "inputs": [address], "changedPropIds": []}
        return lambda url: requests.post(f"{url}/_dash-update-component", json=body, timeout=120)

    def route(path):
        return lambda url: requests.get(url + path, timeout=120)

    asked = [route("/_runs.csv"), route("/_runs.json"), page("/pair", f"?a={story.alice}&b={story.bob}")]
    asked += [*map(page, ("/", "/findings", "/memory", "/tools")), page("/artifact", "?key=pet&scope=alice")]
    for finding in story.findings():
        asked.append(page("/finding", f"?id={finding['id']}"))
    for run in (story.alice, story.bob):
        asked += [route(f"/_run.json?id={run}"), route(f"/_run.md?id={run}"), page("/run", f"?id={run}")]
        asked += [route(f"/_chat.json?id={run}"), route(f"/_case.yaml?id={run}&expect=x")]
    for run, trace, span, kind in rows(story.store, "select run_id, trace_id, span_id, kind from spans"):
        asked.append(route(f"/_span.json?id={run}&trace={trace}&span={span}&kind={kind}"))
        asked.append(route(f"/_span.txt?id={run}&trace={trace}&span={span}&part=0"))
    return asked


def test_no_route_serves_forgotten_text(story, servers, visit):
    asked, url = questions(story), servers.enter_context(serving(story.store, setup=IDLE)).url
    assert sum("Quillon" in ask(url).text for ask in asked) >= 10
    ma.forget(story.store, scope="alice")
    answers = [ask(url) for ask in asked]
    assert [one.url for one in answers if "Quillon" in one.text or one.status_code >= 500] == []
    page = visit(url)
    page.goto(f"/run?id={story.bob}")
    expect(page.locator("main")).to_contain_text("Bob asks")


def test_no_route_serves_a_pruned_run(story):
    story.wait(-120)
    story.act(user="carol", input="An old question about Marzipan", output="Marzipan it is")
    asked = questions(story)
    with serving(story.store, setup=IDLE) as server:
        assert "Marzipan" in asked[0](server.url).text
        ma.prune(story.store, older_than=story.cut)
        answers = [ask(server.url) for ask in asked]
    assert "Bob asks" in answers[0].text
    assert [one.url for one in answers if "Marzipan" in one.text or one.status_code >= 500] == []


def test_a_forget_in_an_experiments_own_store_reaches_its_pages(story):
    Path("suite.yaml").write_text(SUITE)
    made = ma.experiment("suite.yaml", f"{AGENTS}:honest", trials=1, jobs=1, store=story.store)
    [(run, scope)] = rows(made.path, "select run_id, scope from runs where input like '%A-17%' limit 1")
    client = create_app(ma.open(story.store)).server.test_client()
    assert "A-17" in client.get(f"/_run.md?id={run}").text
    ma.forget(made.path, scope=scope)
    answer = client.get(f"/_run.md?id={run}")
    assert (answer.status_code, "A-17" in answer.text) == (400, False)


@pytest.mark.parametrize("change", ["merge", "prune"])
def test_pages_open_once_the_segments_of_the_last_audit_are_deleted(story, change, monkeypatch):
    asked = questions(story)
    audited = list(story.store.glob("segments/*"))
    monkeypatch.setattr(ingest, "_READER_GRACE_SECONDS", 0)
    with serving(story.store, setup=IDLE) as server:
        asked[0](server.url)
        if change == "prune":
            ma.prune(story.store, older_than=story.cut)
        while any(path.exists() for path in audited):
            story.idle(1)
            ingest.up_to_date(story.store)
        assert "Bob asks" in requests.get(f"{server.url}/_run.md?id={story.bob}", timeout=120).text
        assert [one.url for ask in asked if (one := ask(server.url)).status_code >= 500] == []


@pytest.mark.parametrize("forget_first", [True, False])
def test_a_request_that_a_forget_overtakes_is_answered_anew(story, monkeypatch, forget_first):
    with mt.run(scope="bob", name=SECRET) as run, mt.memory_read(query="q") as read:
        read.returned({"pet": SECRET})
    client, tree, waiting = create_app(ma.open(story.store)).server.test_client(), run_view.tree, ["alice"]

    def overtaken(*arguments):
        made = None if forget_first and waiting else tree(*arguments)
        if waiting:
            ma.forget(story.store, scope=waiting.pop())
        return made or tree(*arguments)

    monkeypatch.setattr(run_view, "tree", overtaken)
    answer = client.get(f"/_run.json?id={run.id}")
    assert (answer.status_code, waiting) == (200, [])
    assert "[forgotten]" in answer.text
    assert "Quillon" not in answer.text
