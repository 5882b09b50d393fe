"""A kept run may have read what a pruned run wrote."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import Story, cli


@pytest.fixture(scope="module")
def thinned(tmp_path_factory):
    story = Story(tmp_path_factory.mktemp("thinned") / "store")
    with mt.memory_write(key="seed", content="Gate 12", scope="u"):
        pass
    writer, updater = story.write("desk", "Desk 4-117"), story.write("desk", "Desk 6-020")
    story.wait(3600)
    cut = datetime.fromtimestamp(story.now / 1e9, UTC)
    story.wait(3600)
    reader = story.act(hits={"desk": "Desk 4-117", "seed": "Gate 12"}, output="Desk 4-117", score=0)
    ma.prune(story.store, older_than=cut)
    return SimpleNamespace(store=story.store, writer=writer, updater=updater, reader=reader)


def test_show_says_which_runs_were_pruned(thinned):
    said = cli("show", thinned.reader, "--store", thinned.store).stdout
    assert f"written in run {thinned.writer} (pruned), replaced in run {thinned.updater} (pruned)" in said
    refusal = cli("show", thinned.writer[:8], "--store", thinned.store, status=2).stderr
    assert f"run {thinned.writer} was pruned" in refusal


def test_no_page_links_to_a_pruned_run(thinned, dashboard):
    page = dashboard(thinned.store, f"/run?id={thinned.reader}")
    expect(page.locator("#detail .origin")).to_contain_text(
        [f"in run {thinned.writer} (pruned)", "outside any run (pruned)"]
    )
    expect(page.locator("#detail .origin[href]")).to_have_count(0)

    page.locator("#detail .finding").first.click()
    expect(page.locator("h1")).to_contain_text("Old values")
    for path in (page.url, "/artifact?key=desk", "/memory"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(f"{thinned.writer} (pruned)")
        expect(page.locator(f'a[href^="/run?id={thinned.writer}"]')).to_have_count(0)

    page.goto(f"/run?id={thinned.writer}")
    expect(page.locator("main")).to_contain_text("was pruned")
