import pytest
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from tests.otlp.servers import serving

RUN_LINKS = '#runs a[href^="/run?id="]:not([href*="span="])'
SELECTED = '#tree [aria-selected="true"]'


def tree_rows(page):
    return page.locator("#tree .span-name")


def test_a_failed_run_is_followed_to_the_write_that_caused_it_within_three_clicks(demo):
    page = demo()
    failure = page.locator(".failure").filter(has_text="It is 6-020 or 4-117.")
    failure.get_by_text("Confirmed: desk-number").click()
    expect(page.locator(".chain .to")).to_contain_text("It is 6-020 or 4-117.")
    page.locator(".chain .from a").click()
    expect(page.locator("#detail h2")).to_have_text("memory_write desk-number")
    expect(page.locator("#detail")).to_contain_text("My desk number is 4-117.")
    page.go_back()
    page.get_by_text("Confirmed by reruns").click()
    expect(page.locator("main")).to_contain_text("reruns passed")
    culprit = page.locator('a[href^="/artifact"]').text_content()
    page.go_back()
    expect(page.locator(".chain .by")).to_contain_text(f"from session {culprit}")
    page.get_by_text("The culprit's history").click()
    expect(page.locator("h1")).to_have_text(culprit)
    expect(page.locator("tr", has_text="run used an old value")).to_contain_text("failed")
    page.go_back()
    page.get_by_role("link", name="desk-number", exact=True).click()
    expect(page.locator("tr", has_text="run used an old value")).to_contain_text("failed")
    expect(page.locator(".life-misled")).to_have_count(1)
    page.get_by_role("link", name="Overview").click()
    failure.get_by_text(f"Culprit: session {culprit}").click()
    expect(page.locator("#detail h2")).to_have_text("session_lookup")


def test_a_stale_read_is_followed_to_its_span_and_the_write_behind_it(demo):
    page = demo()
    page.get_by_text('A-17." had been replaced').click()
    expect(page.locator(".story")).to_contain_text("My expense form is B-42.")
    page.locator(".at-fault a").first.click()
    expect(page.locator(f"{SELECTED} .span-name")).to_contain_text("stale read")
    page.locator("#detail .origin").click()
    expect(page.locator(".facts").first).to_contain_text("Remember: my expense form is A-17.")
    expect(page.locator("#detail h2")).to_have_text("memory_write expense-form")
    expect(page.locator("#detail .readers a").first).to_be_visible()
    page.go_back()
    expect(page.locator("#detail h2")).to_have_text("memory_read")


def test_a_never_read_memory_is_followed_to_its_write(demo):
    page = demo()
    page.get_by_text("Madrid hotel").click()
    page.locator(".at-fault a").click()
    expect(page.locator("#detail")).to_contain_text("No read of it was recorded.")


def test_runs_are_filtered_and_a_tree_folds_and_keeps_its_selection(demo):
    page = demo("/runs")
    page.get_by_label("Filter the runs").fill("sam failed locker")
    expect(page.locator(RUN_LINKS)).to_have_count(1)
    page.locator(RUN_LINKS).click()
    expect(tree_rows(page)).to_have_count(6)
    page.get_by_label("Collapse build prompt").click()
    expect(tree_rows(page)).to_have_count(3)
    expect(tree_rows(page).filter(has_text="build prompt")).to_contain_text("1 flagged")
    page.get_by_role("button", name="Expand all").click()
    page.locator("#tree").get_by_text("skill_list").click()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#detail h2")).to_have_text("chat rule-based")
    page.reload()
    expect(page.locator("#detail h2")).to_have_text("chat rule-based")
    widths = [bar.bounding_box()["width"] for bar in page.locator("#tree .bar").all()]
    assert max(widths) > 10 * min(widths) > 0


def test_a_link_opens_a_large_run_at_its_span(dashboard, store):
    with mt.run("large") as run:
        for number in range(5000):
            with mt.step(f"step {number}"):
                pass
    span_id = ma.open(store).tree(run.id)["span_id"][4001]
    page = dashboard(store, f"/run?id={run.id}&span={span_id}")
    expect(page.locator(f"{SELECTED} .name")).to_have_text("step 4000")
    expect(page.locator(f"{SELECTED} .name")).to_be_in_viewport()


def test_traced_text_is_shown_as_text(dashboard, story):
    text = '<img src="x" onerror="alert(1)">&amp;#?'
    story.write(text, text, user=text)
    story.write(text, "new", user=text)
    story.read(text, text, user=text)
    page = dashboard(story.store)
    page.locator(".finding").click()
    page.locator(".at-fault a").click()
    expect(page.locator("#detail pre").first).to_have_text(text)
    expect(tree_rows(page).nth(1)).to_contain_text(text)
    assert page.locator("img").count() == 0


def test_an_empty_store_says_how_to_start_and_later_shows_what_arrives(dashboard, store):
    page = dashboard(store)
    expect(page.locator("main")).to_contain_text("mechtrace import")
    with mt.memory_write(key="seed", content="c"):
        pass
    page.get_by_role("link", name="Runs").click()
    page.get_by_text("1 span outside any run").click()
    expect(page.locator("#detail h2")).to_have_text("memory_write seed")
    page.goto(page.url.partition("?")[0] + "?id=nope")
    expect(page.locator("main")).to_contain_text("No run has the id")


def test_a_browser_gets_in_with_the_token_once(browser, store):
    with mt.run(scope="ann"):
        pass
    with serving(store, "--token", "s3+cret") as server, browser.new_context() as context:
        page = context.new_page()
        assert page.goto(f"{server.url}/runs").status == 401
        page.get_by_label("Token").fill("s3+cret")
        page.get_by_role("button").click()
        expect(page.locator("#runs")).to_contain_text("ann")
        assert page.url == f"{server.url}/runs"
        page.goto(server.url)
        expect(page.locator(".tiles")).to_be_visible()


@pytest.mark.samples
@pytest.mark.parametrize("source", ["claude-code", "otlp", "hermes/scripted-staging"])
def test_the_sample_logs_can_be_browsed(dashboard, sample_logs, tmp_path, source):
    ma.import_logs(sample_logs / source, tmp_path / "s")
    page = dashboard(tmp_path / "s")
    expect(page.locator(".tiles")).to_be_visible()
    page.get_by_role("link", name="Runs", exact=True).click()
    page.locator(RUN_LINKS).first.click()
    expect(page.locator("#detail h2")).to_be_visible()


def test_a_mixed_answer_is_traced_to_the_session_hit_that_carried_the_old_value(demo):
    page = demo()
    page.get_by_text("mixed with the new one").click()
    expect(page.locator(".at-fault")).to_contain_text("6-020 or 4-117")
    carrier = page.locator(".story li").filter(has_text="Old value recalled")
    expect(carrier).to_contain_text("4-117")
    carrier.locator("a").click()
    expect(page.locator("#detail h2")).to_have_text("session_lookup")
    expect(page.locator("#detail .use").first).to_contain_text("Used in the output: 4-117")
