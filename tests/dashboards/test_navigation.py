"""Every page fits any screen, and moving between pages does not reload the app."""

from playwright.sync_api import expect

import mechtrace_attribution as ma
from tests.helpers import cli

# What sticks out of the window, or out of the card that it is in, unless it is meant to scroll.
STICKING_OUT = """() => [...document.querySelectorAll("main *, header > *")].filter((one) => {
    const card = one.parentElement.closest(".card, .board, .tiles > div, .chain > li, html");
    const over = one.getBoundingClientRect().right - card.getBoundingClientRect().right;
    const isCut = one.closest(".scrolls, .run-sheet, .span-name, .failure, .who, dd, .where");
    return over > 1 && one.checkVisibility() && !isCut;
}).map((one) => one.outerHTML.slice(0, 80))"""


def every_page(store):
    opened = ma.open(store)
    [experiment], [verdict] = opened.experiments(), opened.verdicts()
    run, rerun = verdict.blamed_run, verdict.history[-1]["run_id"]
    return [
        *("/", "/findings", "/runs", "/memory?scope=bob", "/experiments", "/tools"),
        f"/finding?id={verdict.culprits[0].findings[0]}",
        f"/run?id={run}",
        "/artifact?key=desk-number&scope=bob",
        f"/experiment?id={experiment.path.name}",
        f"/pair?a={run}&b={rerun}",
        f"/blame?id={verdict.path.name}",
    ]


def assert_it_fits(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
    assert page.evaluate(STICKING_OUT) == [], page.url


def test_no_page_scrolls_sideways(demo, demo_store):
    page = demo()
    for path in every_page(demo_store):
        page.goto(path)
        expect(page.locator("main :is(h1, h2)").first).to_be_visible()
        if path.startswith("/run"):
            expect(page.locator("main :is(.run-link, .bubble)").first).to_be_visible()
        for width in (390, 768, 1024):
            page.set_viewport_size({"width": width, "height": 800})
            assert_it_fits(page, width)


def test_the_report_fits_a_phone(browser, demo_store, tmp_path):
    cli("report", "--store", demo_store)
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto((tmp_path / "mechtrace-report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_moving_between_pages_keeps_the_app_and_back_keeps_the_place(demo):
    page = demo()
    last = page.locator(".sides .card > .finding:visible").last
    last.scroll_into_view_if_needed()
    top = page.evaluate("window.sameApp = true; scrollY")
    last.click()
    expect(page.locator("#tabs [aria-current]")).to_have_text("Findings")
    page.locator(".story a").first.click()
    expect(page.locator("#detail h2")).to_be_visible()
    page.get_by_role("link", name="Runs", exact=True).click()
    page.locator("#runs tbody td.status").first.click()
    expect(page.locator("#detail h2")).to_be_visible()
    page.evaluate("history.go(-4)")
    expect(page.locator(".tiles")).to_be_attached()
    assert page.evaluate("[window.sameApp, scrollY]") == [True, top]
    assert top > 0
