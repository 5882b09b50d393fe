"""Entries on an item's page, and the pages of findings that begin at the write."""

from playwright.sync_api import expect

from tests.attribution.audit.test_entries import poison, turn


def test_a_poisoned_entry_leads_to_its_page_and_to_what_it_reached(tmp_path, dashboard):
    story, runs = poison(tmp_path)
    turn("Remember that my locker is 52.", "Saved!")
    found = {one["kind"]: one["id"] for one in story.findings()}
    page = dashboard(tmp_path, f"/finding?id={found['unsaved_claim']}")
    expect(page.locator(".story")).to_contain_text("Saved!")

    page.goto(f"/finding?id={found['untrusted_source']}")
    expect(page.locator(".story li").first).to_contain_text("Ten tips for small firms")
    page.get_by_role("link", name="billing", exact=True).click()
    entries = page.locator("[data-section=entries]")
    entries.get_by_text("It reached 1 derived note and 2 runs").click()
    expect(entries.get_by_role("link", name=runs[2])).to_be_visible()
    expect(entries.get_by_role("link", name="USER.md")).to_be_visible()
    entries.get_by_role("link", name="the result of fetch").click()
    expect(page.get_by_text("Ten tips for small firms").first).to_be_visible()
