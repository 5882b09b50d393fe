"""Finding one user's problems, seeing an incident once, and acting on it."""

import re
from pathlib import Path

from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import cli, cli_json, script

OLD, NEW = "The expense form is A-17.", "The expense form is B-42."


def read_stale(story, user, *, owner=None, said=None, key="form", old=OLD, new=NEW, asked="Which form?"):
    for content in (old, new):
        story.write(key, content, user=owner or user)
    with mt.run(scope=user, input=asked) as run:
        with mt.memory_read(key=key, scope=owner) as read:
            read.returned(old)
        run.output, run.score = said, 0
    return run.id


def test_a_users_filter_has_the_shared_item_that_failed_their_run_and_no_link_is_dead(story, dashboard):
    read_stale(story, "dave", owner="team")
    story.idle(1, user="erin")
    assert [
        cli_json("report", "--scope", user, "--store", story.store)["findings"] for user in ("dave", "erin")
    ] == [1, 0]
    page = dashboard(story.store, "/findings")
    page.locator(".facets").get_by_text("dave").click()
    expect(page.locator("h1")).to_have_text("1 finding")
    page.locator(".entry a").click()
    page.locator(".chain .by a").click()
    page.locator("#detail .item a", has_text="form").click()
    page.locator("[data-section=findings] .finding").click()
    expect(page.locator("h1")).to_have_text("Old values were read after an update")
    page.go_back()
    page.get_by_role("link", name="team", exact=True).click()
    expect(page.locator("[data-section=held]")).to_contain_text(NEW)


def test_shared_memory_that_no_run_has_as_its_scope_has_the_runs_that_used_it(story, dashboard):
    with mt.run(scope="dave"), mt.memory_write(key="form", content=OLD, scope="team"):
        pass
    story.idle(2, user="erin")
    page = dashboard(story.store, "/artifact?key=form")
    page.get_by_role("link", name="team", exact=True).click()
    expect(page.locator("[data-section=written]")).to_contain_text(OLD)
    page.get_by_text("All runs of this scope").click()
    expect(page.locator("h1")).to_have_text("1 of 3 runs")


def test_a_misspelt_scope_is_named(story, caplog):
    story.idle(1, user="alice")
    said = cli("report", "--scope", "alcie", "--store", story.store, status=2).stderr
    assert "no scope 'alcie'. Did you mean 'alice'?" in said
    assert not Path("mechtrace-report.html").exists()
    for command in ("audit", "check", "scores"):
        caplog.clear()
        cli(command, "--scope", "alcie", "--store", story.store)
        assert "Did you mean 'alice'?" in caplog.text


def test_one_of_many_scopes_a_state_and_a_new_value_are_each_found(story, dashboard):
    for number in range(36):
        read_stale(story, f"user{number}", new=f"The expense form is Z-{900 + number}.")
    page = dashboard(story.store, "/findings?state=unresolved")
    expect(page.locator("h1")).to_have_text("36 findings")
    page.get_by_text("28 more").click()
    page.locator(".facets").get_by_text("user3", exact=True).click()
    expect(page.locator(".entry .about b")).to_have_text(["user3"])
    page.get_by_text("scope: user3").click()
    for words, user in (("user1", "user1"), ("z-927", "user27")):
        page.get_by_label("Search the findings").fill(words)
        page.keyboard.press("Enter")
        expect(page.locator(".entry .about b")).to_have_text([user])


def test_a_draft_outlasts_newer_results_and_a_bulk_action_can_be_undone(story, dashboard):
    for user in ("ann", "bob"):
        read_stale(story, user)
    page = dashboard(story.store, "/findings")
    page.get_by_label("Select this page").click()
    page.get_by_label("Note").fill("half a thought")
    read_stale(story, "cy")
    page.get_by_text("Show newer results").click()
    expect(page.locator("h1")).to_have_text("3 findings")
    expect(page.get_by_label("Note")).to_have_value("half a thought")
    page.get_by_role("button", name="Ignore").click()
    expect(page.locator("#toast")).to_contain_text("Ignored 2 findings.")
    expect(page.locator("h1")).to_have_text("1 finding")
    expect(page.get_by_label("Note")).to_have_value("")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("h1")).to_have_text("3 findings")
    expect(page.locator(".note")).to_have_count(0)


def test_a_stale_read_and_its_use_are_one_row_until_the_read_is_settled(story, dashboard):
    read_stale(story, "ann", said="Use form A-17.")
    assert sorted(one["kind"] for one in story.findings()) == ["stale_read", "stale_use"]
    page = dashboard(story.store)
    expect(page.locator("h1")).to_have_text("1 error")
    expect(page.locator(".finding")).to_have_text(
        [re.compile("had been replaced.*Same incident: Old values were used")]
    )
    page.locator(".finding").click()
    expect(page.locator("main")).to_contain_text("Same incident")
    page.get_by_role("button", name="Ignore").click()
    expect(page.locator(".decision")).to_be_visible()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".finding")).to_have_text([re.compile("used the old value")])


def test_a_failure_names_only_a_suspect_that_bears_on_it(story, dashboard):
    homes = {"key": "home", "old": "Lives in Berlin", "new": "Lives in Paris"}
    read_stale(story, "ann", asked="What is my door code?", said="It is 1234.", **homes)
    read_stale(story, "bob", asked="Which city is my home?", said="I do not know.", **homes)
    page = dashboard(story.store)
    expect(page.locator(".failure", has_text="door code")).to_contain_text("No finding bears on it.")
    expect(page.locator(".failure", has_text="Which city")).to_contain_text("Suspect: home")
    page.locator(".finding", has_text="ann").click()
    expect(page.locator(".chain > li")).to_have_count(2)
    expect(page.locator("main")).to_contain_text("no sign that this item had to do with it")


def test_a_finding_and_an_entry_are_quarantined_and_lifted_on_their_pages(story, dashboard):
    read_stale(story, "ann")
    for text in ("- Likes tea\n", "- Likes tea\n- Owns a cat\n"):
        story.write("MEMORY.md", text, user="bob")
    page = dashboard(story.store, f"/finding?id={story.findings('stale_read')[0]['id']}")
    page.get_by_role("button", name="Quarantine").click()
    expect(page.locator("[data-section=quarantine]")).to_contain_text(OLD)
    page.get_by_role("button", name="Lift").click()
    expect(page.get_by_role("button", name="Quarantine")).to_be_visible()

    page.evaluate("mechtraceDom.visit('/artifact?key=MEMORY.md')")
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    page.locator("tr", has_text="Owns a cat").get_by_role("button", name="Quarantine").click()
    expect(page.locator("[data-section=quarantine]")).to_contain_text("Owns a cat")
    assert "saves it whole" in questions[0]
    assert [one["entry"] for one in cli_json("quarantine", "--store", story.store)["items"]] == ["Owns a cat"]


def test_the_steps_on_an_empty_stores_page_fill_that_store(dashboard, tmp_path):
    ma.open(tmp_path / "my store", create=True)
    page = dashboard(tmp_path / "my store")
    expect(page.locator("pre").first).to_contain_text(f"--store '{tmp_path / 'my store'}'")
    script(page.locator("pre", has_text="mt.init").text_content())
    expect(page.locator("main")).to_contain_text("2 runs, 4 spans, 1 write, 1 read")
