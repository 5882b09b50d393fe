import time

import pytest
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._views import overview
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_dashboards._pages import marking
from tests.helpers import cli, cli_json


def stale(story, key, user="u"):
    story.write(key, f"old {key}", user=user)
    story.write(key, f"new {key}", user=user)
    story.read(key, f"old {key}", user=user)


def test_findings_are_triaged_in_bulk_and_a_resolved_one_comes_back(dashboard, story):
    for number in range(27):
        stale(story, f"form-{number}", f"ann-{number}")
    stale(story, "desk", "bob")
    page = dashboard(story.store, "/findings")
    page.get_by_label("Search the findings").fill("ANN form")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("27 findings")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".entry")).to_have_count(2)
    page.go_back()
    page.get_by_label("Select this page").click()
    page.get_by_text("Select all 27").click()
    page.get_by_label("Note").fill("<b>known</b>")
    page.get_by_role("button", name="Ignore").click()
    expect(page.locator("h1")).to_have_text("0 findings")
    page.get_by_text("q: ANN form").click()
    page.get_by_label("Select stale_read desk").press("Space")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("h1")).to_have_text("0 findings")

    story.now = max(story.now, time.time_ns())
    story.read("desk", "old desk", user="bob")
    story.read("form-3", "old form-3", user="ann-3")
    page.get_by_text("Show newer results").click()
    expect(page.locator(".entry")).to_contain_text("regressed")

    page = dashboard(story.store)  # another server
    expect(page.locator(".finding")).to_contain_text("regressed")
    page.get_by_text("27 ignored").click()
    expect(page.locator(".note").first).to_have_text("<b>known</b>")
    page.locator(".entry a").first.click()
    expect(page.get_by_label("Note")).to_have_value("<b>known</b>")
    page.get_by_role("button", name="Reopen").click()
    expect(page.get_by_role("button", name="Resolve")).to_be_visible()
    assert "2 findings" in cli("check", "--store", story.store, status=1).stdout


def test_a_failed_run_leads_to_its_own_chain_and_triage_shows_beside_it(dashboard, story):
    story.write("desk", "Desk 4-117")
    story.write("desk", "Desk 6-020")
    runs = [story.act(hits={"desk": "Desk 4-117"}, input=f"ask {n}", score=0) for n in range(2)]
    stale(story, "form", "ann")
    page = dashboard(story.store)
    page.locator(".failure", has_text="ask 0").get_by_text("Suspect: desk").click()
    expect(page.locator(".chain .to")).to_contain_text(f"Failed in run {runs[0]}")
    assert runs[0] in page.locator(".chain .by a").get_attribute("href")
    expect(page).to_have_title(f"{page.locator('h1').text_content()} · mechtrace")
    page.get_by_label("Note").fill("known")
    page.get_by_role("button", name="Ignore").click()
    expect(page.locator(".decision")).to_be_visible()
    page.locator(".chain .by a").click()
    expect(page.locator("#detail .finding")).to_contain_text("ignored")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".failure").first).to_contain_text("ignored")

    page.get_by_text("1 ignored").click()
    page.get_by_label("Select this page").click()
    page.get_by_role("button", name="Save note").click()
    expect(page.locator(".refusal")).to_contain_text("Type a note first")
    page.locator(".entry a").first.click()
    expect(page.get_by_label("Note")).to_have_value("known")
    page.get_by_label("Note").fill("")
    page.get_by_role("button", name="Save note").click()
    expect(page.get_by_label("Note")).to_have_attribute("data-saved", "")

    page.get_by_role("link", name="All findings").click()
    page.locator(".entry", has_text="old form").locator("a").first.click()
    expect(page.locator(".chain .to")).to_contain_text("Unscored in run")
    expect(page.locator(".facts")).to_contain_text("1, unscored")


def test_a_long_scope_leaves_room_for_the_message_in_the_report(browser, story, tmp_path):
    stale(story, "desk", "s" * 500)
    cli("report", "--store", story.store)
    with browser.new_page() as page:
        page.goto((tmp_path / "mechtrace-report.html").as_uri())
        scope, message, failed = page.locator(".sheet td").all()[3:]
        assert message.bounding_box()["width"] > 2 * scope.bounding_box()["width"]
        expect(failed).to_have_text("unscored")


def test_text_without_spaces_is_compared_by_character():
    before, after = marking.diff("住所は東京A-17です", "住所は大阪A-17です")
    assert [part.children for part in before + after if not isinstance(part, str)] == ["東京", "大阪"]


def test_a_finding_shows_its_diff_and_the_leaked_words(demo):
    page = demo("/?group=stale_read.replaced")
    page.locator(".entry a").first.click()
    expect(page.locator(".text-diff del")).to_have_text("A-17")
    expect(page.locator(".text-diff ins")).to_have_text("B-42")
    page.get_by_role("link", name="All findings").click()
    page.locator(".facets").get_by_text("scope_leak").click()
    expect(page.locator(".entry")).to_have_count(1)
    page.locator(".entry a").click()
    expect(page.locator(".said mark")).to_have_text("9024")
    page.get_by_role("link", name="locker-code", exact=True).click()
    expect(page.locator("main")).to_contain_text("My locker code is 9024.")
    page.get_by_role("link", name="Findings", exact=True).click()
    page.get_by_text("invalid arguments").first.click()
    expect(page.locator(".at-fault pre").first).to_contain_text("cluster")


def test_the_last_snapshot_answers_while_the_store_cannot_be_audited(dashboard, story):
    stale(story, "desk")
    page = dashboard(story.store)
    expect(page.locator(".finding .where")).to_have_text("udesk")
    manifest = story.store / "manifest.json"
    sound = manifest.read_bytes()
    manifest.write_text("{")
    expect(page.locator("#status")).to_contain_text("The audit is behind")
    page.reload()
    expect(page.locator(".finding")).to_have_count(1)
    manifest.write_bytes(sound)
    stale(story, "form", "ann")
    expect(page.locator(".finding")).to_have_count(2)
    expect(page.locator("#status")).to_be_empty()


def test_the_funnel_keeps_unknown_apart_from_no(story):
    facts = {"used": "The gate code is 4417.", "dropped": "The wifi is Zebra-91.", "unread": "Desk 6-020."}
    for key, text in facts.items():
        story.write(key, text)
    hits = [{"key": key, "content": facts[key]} for key in ("used", "dropped")]
    story.act(hits=hits, prompt=facts["used"], output="It is 4417.")
    story.write("unseen", "Locker 12.", user="v")
    with mt.run(scope="v"), mt.memory_read(query="q"):
        pass
    store = Snapshot(ma.open(story.store))
    assert overview.funnel(store).rows() == [("memory", 4, 0, 2, 1, 1, 1, 1, 1)]
    assert overview.funnel(store, "v").rows() == [("memory", 1, 0, 0, 1, 0, 1, 0, 1)]
    trend = overview.trend(store)
    assert (len(trend.starts), trend.counts["use_rate", 0]) == (1, (1, 1))


@pytest.mark.parametrize(
    ("old", "new"),
    [("a a", "a a a"), ("", "x"), ("住所は東京", "住所は大阪"), ("x y " * 4000, "y z " * 4000)],
)
def test_a_diff_loses_no_text(old, new):
    sides = marking.diff(old, new)
    assert ["".join(getattr(part, "children", part) for part in side) for side in sides] == [old, new]


def test_the_report_needs_nothing_else_and_keeps_text_as_text(browser, story, tmp_path):
    text = '</pre><img src="x" onerror="alert(1)"><script>alert(2)</script> "A-17"'
    story.write(text, text, user=text)
    story.write(text, "new", user=text)
    story.read(text, text, user=text)
    stale(story, "desk", "bob")
    said = cli_json("report", "out/r.html", "--store", story.store, "--scope", text)
    assert (said["findings"], said["bytes"]) == (1, (tmp_path / "out/r.html").stat().st_size)
    with browser.new_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "out/r.html").as_uri())
        expect(page.locator(".story pre").first).to_have_text(text)
        assert (page.locator("img, script").count(), len(requests)) == (0, 1)
        assert "bob" not in page.content()
    assert "cannot write" in cli("report", "out", "--store", story.store, status=2).stderr


def test_the_report_of_the_demo_has_its_proofs(browser, demo_store, tmp_path):
    cli("report", "--store", demo_store)
    with browser.new_page() as page:
        page.goto((tmp_path / "mechtrace-report.html").as_uri())
        for words in ("Delivered to a prompt", "reruns passed", "Latest experiment", "unsupported"):
            expect(page.locator("main")).to_contain_text(words)
        expect(page.locator("mark", has_text="9024")).to_be_visible()
        links = page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        assert links == [f"#{section.get_attribute('id')}" for section in page.locator(".whole").all()]
