from playwright.sync_api import expect

import mechtrace_attribution as ma


def test_a_judged_conflict_shows_both_entries_and_can_be_overruled(story, dashboard):
    old, new = "Has a <b>daughter</b> at university", "Has a daughter in primary school"
    story.write("MEMORY.md", f"- {old}\n- Keeps bees")
    story.write("MEMORY.md", text := f"- {old}\n- Keeps bees\n- {new}")
    story.act(hits={"MEMORY.md": text})
    opened = ma.open(story.store, judge=lambda pairs: [0.8 * (pair == (old, new)) for pair in pairs])
    [finding_id] = opened.sql("SELECT id FROM findings WHERE kind = 'conflict'")["id"]

    page = dashboard(story.store, f"/finding?id={finding_id}")
    expect(page.locator(".text-diff pre")).to_have_text([old, new])
    expect(page.locator(".lead")).to_contain_text("80% sure")
    page.get_by_role("button", name="Both hold").click()
    expect(page.locator("main")).to_contain_text("This judgement was marked as wrong")
    assert "conflict" not in opened.audit().findings["kind"]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".lead")).to_contain_text("80% sure")
