"""The page of tool changes, skill health and path efficiency."""

import re

from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_dashboards._pages import tools

REFERENCE = """
tasks: {track: [find]}
tools: {find_order: {steps: find, cost: 1}, lookup_order: {steps: find, cost: 3}}
"""


def track(tool, *, detour=False):
    with mt.run("shop", scope="u", labels={"task": "track"}) as run:
        mt.tools_offered([{"name": tool, "description": "Finds an order by its number."}, {"name": "greet"}])
        for name in [*["greet"] * detour, tool]:
            with mt.tool(name, {}):
                pass
        run.score = 1


def rename_a_tool():
    with (
        mt.run("shop", scope="u"),
        mt.skill_write(key="tracking", content="Call find_order.", tools=["find_order"]),
    ):
        pass
    for _ in range(4):
        track("find_order")
    for _ in range(4):
        track("lookup_order", detour=True)


def test_a_store_with_no_tools_says_how_to_trace_them(story):
    story.idle(1)
    assert "mt.tools_offered" in str(tools.render(Snapshot(ma.open(story.store)), {}))


def test_a_bad_reference_file_is_named_and_the_rest_still_shows(story):
    rename_a_tool()
    (story.store / "reference.yaml").write_text("tasks: [")
    store = Snapshot(ma.open(story.store))
    page = str(tools.render(store, {}))
    assert "lookup_order" in page
    assert "reference.yaml" in page
    assert "Upkeep tokens" not in page
    (story.store / "reference.yaml").unlink()
    assert "lightest successful run" in str(tools.render(store, {}))


def test_a_rename_shows_with_its_skill_and_its_cost(story, dashboard):
    rename_a_tool()
    (story.store / "reference.yaml").write_text(REFERENCE)
    page = dashboard(story.store, "/tools")
    change = page.locator("[data-section=changes] tbody tr")
    expect(change).to_have_text(
        re.compile("shop v2.*renamed.*breaking.*find_order \u2192 lookup_order.*tracking")
    )
    latest = page.locator("[data-section=paths] tbody tr").last.locator("td")
    expect(latest).to_have_text(["shop: 2", "", "4", "100%", "0.50", "n/a", "n/a", "n/a"])
    page.get_by_role("link", name="cost", exact=True).click()
    expect(latest).to_have_text(["shop: 2", "", "4", "100%", "0.75", "n/a", "0.00 (1)", "n/a"])
    skill = page.locator("[data-section=skills] tbody tr")
    expect(skill).to_contain_text("inactiveneeds find_order")
    skill.get_by_role("link").click()
    expect(page.locator(".life-version")).to_contain_text("Call find_order.")


def test_the_runs_that_a_rename_broke_and_its_finding_are_a_click_away(story, dashboard):
    old, new = "find_order", "lookup_order"
    for offered, called in [(old, old)] * 4 + [(new, new)] * 3 + [(new, old)] * 6:
        with mt.run("shop", scope="u") as run:
            mt.tools_offered([{"name": offered, "description": "Finds an order by its number."}])
            with mt.tool(called, {}):
                run.score = called == offered
    page = dashboard(story.store, "/tools")
    for link in (".facts a", "[data-section=changes] td.figure a"):
        page.locator(link).click()
        expect(page.locator("h1")).to_have_text("6 of 13 runs")
        page.go_back()
    page.locator("[data-section=findings] .finding").click()
    expect(page.locator("h1")).to_have_text("Tools were called that were not on offer")
