"""The list of runs and the page of one, which share a store and a server."""

import contextlib
import csv
import json
import re
from types import SimpleNamespace

import pytest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from tests.attribution.importers.logs import Transcript
from tests.helpers import Story, deliver, inbox_batches, span_in
from tests.otlp.servers import serving

FORMULA = '=HYPERLINK("x")<img src=x>'
CHOSEN = '#tree [aria-selected="true"]'


def trace_history(story):
    ids = SimpleNamespace(write=story.write("desk", "Desk 4-117", user="ann"))
    story.write("desk", "Desk 6-020", user="ann")
    with mt.run(
        "asked", scope="ann", input="Where is my ``` desk?", labels={"arm": "b", "x=y": "1=2"}
    ) as run:
        with mt.step("recall"), mt.memory_read(query="desk") as read:
            read.returned({"lunch": "Noon", "desk": "Desk 4-117"})
        with mt.step("act"), contextlib.suppress(TimeoutError), mt.tool("book", {"floor": 4}):
            raise TimeoutError("no answer")
        call = {"type": "function", "function": {"name": "book", "arguments": '{"floor": 4}'}}
        prompt = [{"role": "user", "content": "Where?\nToday."}, {"role": "assistant", "tool_calls": [call]}]
        with mt.llm("m", prompt), mt.step("relayed"):
            pass
        with mt.withhold("memory", keys=["pin"]), mt.memory_read(query="pin") as read:
            read.returned({"pin": "Pin 9024"})
        ids.failed, run.score = run.id, 0
    with mt.run("torn", scope="cy", input=FORMULA) as run, mt.step("lost"):
        ids.torn = run.id
        for name in ("first", "second"):
            with mt.step(name):
                pass
    with mt.run("deep", scope="cy") as run, contextlib.ExitStack() as stack:
        ids.deep = run.id
        for level in range(2000):
            stack.enter_context(mt.step(f"level {level}"))
    story.wait(86_400)
    for number in range(230):
        with mt.run(scope="bob", input=f"task {number}", labels={"n": number}) as run:
            run.score = number / 230 + 0.5
    return ids


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    story = Story(tmp_path_factory.mktemp("traced") / "store")
    ids = trace_history(story)
    batches = [batch for batch in inbox_batches(story.store) if span_in(batch).name != "lost"]
    relayed = next(span for span in map(span_in, batches) if span.name == "relayed")
    for name, text in {
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]),
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Hello",
    }.items():
        relayed.attributes.add(key=name, value=AnyValue(string_value=text))
    store = tmp_path_factory.mktemp("served") / "store"
    mt.init(store)
    deliver(store, batches)
    with serving(store) as server:
        yield SimpleNamespace(url=server.url, **vars(ids))


@pytest.fixture
def page(site, visit):
    return visit(site.url)


def listed(page):
    return page.locator("#runs tbody tr")


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("scope=ann", 3),
        ("q=WHERE+desk", 1),
        ("q=no+answer", 1),
        ("q=(", 1),
        ("label=arm", 1),
        ("label=x%3Dy", 1),
        ("label=x%3Dy%3D1%3D2", 1),
        ("label=x", 0),
        ("label=n%3D7", 1),
        ("label=n%3D7&label=arm", 0),
        ("status=failed", 1),
        ("finding=stale_read", 1),
        ("finding=error", 1),
        ("finding=none&scope=ann", 2),
        ("min_score=1&max_score=1", 1),
        ("max_score=0.1", 1),  # a run with no score is not one of zero
        ("until=2027-01-16", 5),
        ("since=2027-01-16T01:00%2B01:00", 230),
    ],
)
def test_each_filter_keeps_its_runs(page, query, count):
    assert page.request.get(f"/_runs.json?{query}").json()["matching"] == count


def test_filters_order_and_page_survive_reload_and_back(page):
    page.goto("/runs")
    listed(page).first.get_by_role("link", name="bob").click()
    expect(page.locator("h1")).to_have_text("230 of 235 runs")
    page.get_by_role("link", name="n", exact=True).click()
    expect(listed(page).nth(10)).to_contain_text("task 10")
    page.get_by_role("link", name="Next").click()
    page.reload()
    expect(listed(page).first).to_contain_text("task 100")
    expect(page.locator(".run-foot")).to_contain_text(re.compile("101.200 of 230"))
    page.go_back()
    expect(listed(page).first).to_contain_text("task 0")
    page.get_by_label("Label").fill("n=12")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_count(1)
    page.go_back()
    expect(listed(page)).to_have_count(100)
    page.goto("/runs?since=yesterday")
    expect(page.locator("#runs")).to_contain_text("'yesterday' is not a time")
    page.get_by_text("Clear filters").click()
    expect(page.locator("h1")).to_have_text("235 runs")


def test_a_childs_error_shows_on_its_run_and_leads_to_it(page):
    page.goto("/runs")
    page.get_by_label("Problem").select_option("any error")
    page.get_by_role("link", name="no answer").click()
    expect(page.locator("#detail h2")).to_contain_text("book")
    expect(page.locator("#detail section pre").last).to_have_text('{\n  "floor": 4\n}')


def test_the_download_has_every_matching_run_and_no_formula(page, site):
    page.goto("/runs?finding=none")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        runs = {row["run_id"]: row for row in csv.DictReader(file)}
    assert len(runs) == 234
    assert (runs[site.torn]["input"], runs[site.torn]["score"]) == (f"'{FORMULA}", "")
    assert next(iter(runs.values()))["label:n"] == "229"


def test_a_failed_run_opens_on_the_read_at_fault_one_key_from_its_write(page, site):
    page.goto(f"/run?id={site.failed}")
    expect(page.locator(CHOSEN)).to_contain_text("stale read")
    expect(page.locator("#detail .item").first).to_contain_text("#2deskstale readDesk 4-117")
    flagged = page.locator("#tree .badge.error:not(.below)").filter(has_not_text="failed").count()
    expect(page.locator(".span-row").first).to_contain_text(f"↳ {flagged} flagged↳ 1 failed")
    page.keyboard.press("w")
    expect(page.locator("#detail h2")).to_have_text("memory_write desk")
    assert site.write in page.url


def test_the_tree_is_walked_and_searched_by_keyboard(page, site):
    page.goto(f"/run?id={site.failed}")
    expect(page.locator(CHOSEN)).to_be_visible()
    for key, name in [("e", "book"), ("h", "act"), ("h", "act"), ("j", "chat m"), ("Home", "asked")]:
        page.keyboard.press(key)
        expect(page.locator(f"{CHOSEN} .name")).to_contain_text(name)
    expect(page.locator(".span-row")).to_have_count(7)
    page.keyboard.type("/no answer")
    expect(page.locator(".tally")).to_have_text("1 of 1")
    page.reload()
    expect(page.locator(f"{CHOSEN} mark")).to_contain_text("book")
    page.keyboard.press("[")
    expect(page.locator("#detail h2")).to_have_text("act")
    page.keyboard.press("End")
    expect(page.locator(CHOSEN)).to_contain_text("1 withheld")
    expect(page.locator("#detail .withheld")).to_contain_text("Pin 9024")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next, previous match")


def test_messages_show_as_a_chat_and_raw_on_demand(page, site):
    page.goto(f"/run?id={site.failed}")
    page.locator("#tree").get_by_text("chat m").click()
    expect(page.locator(".turn")).to_have_text(
        ["userWhere? Today.", 'assistantCalls book with { "floor": 4 }']
    )
    raw = page.request.get(page.get_by_role("link", name="raw").first.get_attribute("href"))
    assert raw.headers["content-type"].startswith("text/plain")
    assert json.loads(raw.text())[0] == {"role": "user", "content": "Where?\nToday."}
    page.keyboard.press("j")
    expect(page.locator(".turn")).to_have_text(["userHi", "assistantHello"])


def test_a_run_is_copied_as_markdown(page, site):
    page.goto(f"/run?id={site.failed}")
    expect(page.locator(CHOSEN)).to_be_visible()
    page.get_by_text("Copy as Markdown").click()
    expect(page.locator("#copy-run")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(f"# Run `{site.failed}`: failed")
    assert "\n````\nWhere is my ``` desk?\n````\n" in copied
    assert re.search(r"^    \[memory_read\] .*STALE_READ", copied, re.MULTILINE)
    assert "user: Where is my ``` desk?\nread: desk | Noon | Desk 4-117\n" in copied
    assert "1,701 more spans left out" in page.request.get(f"/_run.md?id={site.deep}").text()


def test_a_missing_parent_has_a_row_that_holds_its_children(page, site):
    page.goto(f"/run?id={site.torn}")
    expect(page.locator("#tree .name")).to_have_text(["torn", "missing parent", "first", "second"])
    assert [row.get_attribute("aria-level") for row in page.locator(".span-row").all()] == list("1233")
    page.get_by_text("missing parent").click()
    expect(page.locator("#detail h2")).to_have_text("Missing parent")
    assert page.locator("img").count() == 0


def test_a_deep_run_opens_whole(page, site):
    page.goto(f"/run?id={site.deep}&span=gone")
    expect(page.locator("#tree .notice")).to_have_text("This run has no span gone.")
    page.keyboard.press("End")
    expect(page.locator("#detail h2")).to_have_text("level 1999")
    expect(page.locator(f"{CHOSEN} .name")).to_be_in_viewport()
    assert page.locator(".span-row").count() < 50


def test_new_runs_appear_and_the_readers_place_stays(dashboard, story):
    story.idle(120)
    page = dashboard(story.store, "/runs")
    held = listed(page).nth(50).locator(".run-link")
    held.focus()
    link = page.get_by_role("link", name=held.inner_text())
    box = link.bounding_box()
    with mt.run(scope="late"):
        with mt.step("begun"):
            pass
        expect(listed(page).first).to_contain_text("lateunfinished")
    assert link.bounding_box() == box
    story.idle(150)
    expect(page.locator("h1")).to_have_text("271 runs")
    expect(link).to_be_focused()
    assert link.bounding_box() == box


def test_a_blamed_run_shows_its_verdict_and_a_rerun_opens(demo, demo_store):
    result = json.loads(next(demo_store.glob("blame/*/result.json")).read_text())
    page = demo(f"/run?id={result['blamed_run']}")
    expect(page.locator(".run-verdict")).to_contain_text(result["explanation"])
    expect(page.locator(CHOSEN)).to_contain_text("culprit")
    expect(page.locator("#detail .item").first).to_contain_text(f"{result['culprits'][0]['key']}culprit")
    page.locator("#detail .origin").first.click()
    expect(page.locator("#detail h2")).to_contain_text("memory_write")
    rerun = next(one for one in result["history"] if one["withheld"])
    page.goto(f"{page.url.partition('?')[0]}?id={rerun['run_id']}")
    expect(page.get_by_role("link", name="A rerun of blame")).to_be_visible()
    expect(page.locator("#tree")).to_contain_text("withheld")


def test_the_download_follows_a_scope_that_was_only_typed(page):
    page.goto("/runs")
    page.get_by_label("Scope").fill("ann")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["scope"] for row in csv.DictReader(file)] == ["ann"] * 3


def test_until_keeps_the_runs_of_the_minute_that_it_names(page):
    page.goto("/runs?scope=ann")
    minute = listed(page).first.locator("td").nth(1).inner_text()
    page.get_by_label("Until").fill(minute.replace(" ", "T"))
    expect(page).to_have_url(re.compile("until="))
    assert page.request.get(page.url.replace("/runs", "/_runs.json")).json()["matching"] == 3


def test_runs_and_scopes_that_start_alike_have_names_that_differ(dashboard, tmp_path):
    for name, project in (("20261225_112147_9d56b7", "api"), ("20261225_112201_e41399", "web")):
        Transcript(name).user().save(tmp_path / name)
        ma.import_logs(
            tmp_path / name, tmp_path / "s", scope=f"-Users-someone-Documents-work-clients-acme-{project}"
        )
    page = dashboard(tmp_path / "s", "/runs")
    for names in (page.locator(".run-link"), page.locator("#runs bdi")):
        expect(names).to_have_count(2)
        assert len(set(names.all_inner_texts())) == 2
    page.get_by_role("link", name="Memory").click()
    expect(page.locator(".choices a")).to_have_text([re.compile("….*acme-api$"), re.compile("….*acme-web$")])
