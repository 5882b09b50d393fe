"""A run's conversation, its search, its span pane and its next steps."""

import contextlib
import json
import re
import shlex
from types import SimpleNamespace

import pytest
import yaml
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from playwright.sync_api import expect

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._views import conversation
from mechtrace_attribution._views import run as run_view
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_dashboards._parts import indented
from tests.attribution.importers.logs import Transcript
from tests.helpers import Story, cli, deliver, inbox_batches, span_in
from tests.otlp.servers import serving

TEA, DESK = "The user drinks <b>green</b> tea", "The desk number is 4-117"
NOTES = f"- {TEA}\n- {DESK}\n"
EXACT = '{"amount": 1.10, "big": 0.12345678901234567890, "city": "Z\\u00fcrich"}'
LONG = "".join(f"Line {number} of a long memory.\n" for number in range(2600)) + "The very end"


def trace_runs(story):
    ids = SimpleNamespace(tea=story.write("MEMORY.md", f"- {TEA}\n"), desk=story.write("MEMORY.md", NOTES))
    with mt.run("chat", scope="u", input="Where is my desk?") as run:
        with mt.memory_read(key="MEMORY.md") as read:
            prompt = [{"role": "system", "content": read.returned(NOTES)}]
        prompt += [{"role": "user", "content": "Where is my desk?"}]
        with mt.llm("m", prompt) as call:
            call.output = "Let me check the plan."
        with mt.tool("floor_plan", {"floor": 4}) as tool:
            tool.output = EXACT
        prompt += [
            {"role": "assistant", "content": call.output},
            {"role": "user", "content": "And be quick."},
        ]
        with mt.llm("m", prompt) as call:
            call.output = run.output = "It is 4-117."
        ids.chat, run.score = run.id, 0
    ids.first, ids.second = story.write("a", "The first note"), story.write("b", "The second note")
    with mt.run("reads", scope="u") as run:
        for key, text in (("a", "The first note"), ("b", "The second note"), ("long", LONG)):
            with mt.memory_read(key=key) as read:
                read.returned(text)
        with contextlib.suppress(OSError), mt.tool("fetch"):
            raise OSError(LONG)
        ids.reads = run.id
    with mt.run("foreign", scope="v") as run, mt.llm("inferred"):
        ids.foreign = run.id
    with mt.run("torn", scope="v", input="İstanbul ΟΔΟΣ") as run, mt.step("lost"), mt.step("orphan"):
        ids.torn = run.id
    with mt.run("long", scope="v") as run:
        for number in range(200):
            with mt.llm("m") as call:
                call.output = f"Reply {number}."
        ids.long = run.id
    return ids


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    story = Story(tmp_path_factory.mktemp("traced") / "store")
    ids = trace_runs(story)
    batches = [batch for batch in inbox_batches(story.store) if span_in(batch).name != "lost"]
    foreign = next(span for span in map(span_in, batches) if span.name == "chat inferred")
    for name, text in {
        "input_messages.0.message.role": "user",
        "input_messages.0.message.contents.0.message_content.type": "text",
        "input_messages.0.message.contents.0.message_content.text": "What is this bird?",
        "input_messages.0.message.contents.1.message_content.type": "image",
        "output_messages.0.message.role": "assistant",
        "output_messages.0.message.contents.0.message_content.type": "text",
        "output_messages.0.message.contents.0.message_content.text": "A hoopoe.",
    }.items():
        foreign.attributes.add(key=f"llm.{name}", value=AnyValue(string_value=text))
    store = tmp_path_factory.mktemp("served") / "my store"
    mt.init(store)
    deliver(store, batches)
    with serving(store) as server:
        yield SimpleNamespace(url=server.url, store=store, **vars(ids))


@pytest.fixture
def page(site, visit):
    return visit(site.url)


def test_a_run_reads_as_a_chat_whose_memories_lead_to_their_own_writes(page, site):
    page.goto(f"/run?id={site.chat}")
    expect(page.locator(".bubble .who b")).to_have_text(
        ["User", "Read memory", "Assistant", "floor_plan", "User", "Assistant"]
    )
    expect(page.locator(".bubble > p")).to_have_text(
        ["Where is my desk?", "Let me check the plan.", "And be quick.", "It is 4-117."]
    )
    expect(page.locator("#chat mark")).to_have_text([TEA, DESK])
    expect(page.locator(".prompt summary").last).to_have_text("Prompt: 2 passages from memory")
    page.locator(".by-assistant > p").last.click()
    expect(page.locator("#detail mark")).to_have_text([TEA, DESK])
    for text, writer in ((TEA, site.tea), (DESK, site.desk)):
        page.locator("#chat mark", has_text=text).click()
        expect(page.locator("#detail h2")).to_have_text("memory_write MEMORY.md")
        assert writer in page.url
        page.go_back()


def test_openinference_parts_are_text_and_an_image_is_named(page, site):
    page.goto(f"/run?id={site.foreign}")
    expect(page.locator(".bubble > p")).to_have_text(["What is this bird? [image]", "A hoopoe."])
    page.get_by_text("A hoopoe.").click()
    expect(page.locator(".turn")).to_have_text(["userWhat is this bird? [image]", "assistantA hoopoe."])


def test_a_long_conversation_comes_in_pages_that_follow_the_tree(page, site):
    page.goto(f"/run?id={site.long}")
    page.get_by_role("button", name="Later").click()
    expect(page.locator(".bubble > p").first).to_have_text("Reply 149.")
    page.locator(".span-port").press("Home")
    expect(page.locator(".bubble > p").first).to_have_text("Reply 0.")
    page.keyboard.press("End")
    expect(page.locator(".bubble[aria-current]")).to_contain_text("Reply 199.")
    expect(page.locator(".bubble[aria-current]")).to_be_in_viewport()


def turns_of(story, run_id, row=0):
    store = Snapshot(ma.open(story.store))
    return conversation.page(store, store.run(run_id), row).turns


def talk(history, said, reply, system="Be brief."):
    history += [{"role": "user", "content": said}] * bool(said)
    with mt.llm("m", [{"role": "system", "content": system}, *history]) as call:
        call.output = message = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    history.append(message)


def test_every_turn_of_the_user_is_there_even_if_it_repeats_an_earlier_one_or_a_memory(story):
    turns = ["hi", "which train goes to Porto?", "yes", "no", "yes", "I only eat fish on weekdays", "yes"]
    with mt.run(scope="u", input="hi") as run:
        history = []
        for number, said in enumerate(turns):
            talk(history, said, f"Reply {number}.", system=f"I only eat fish on weekdays. Turn {number}.")
            if "fish" in said:
                with mt.memory_write(key="diet", content=said), mt.memory_read(key="diet") as read:
                    read.returned(said)
    found = turns_of(story, run.id)
    assert [turn.text for turn in found if turn.kind == "user"] == turns
    assert [len(turn.memories) for turn in found if turn.kind == "assistant"] == [0] * 6 + [1]


def test_a_later_page_does_not_call_the_history_new(story):
    with mt.run(input="Question 0") as run:
        history = []
        for number in range(160):
            talk(history, f"Question {number}", f"Reply {number}")
    assert [(turn.text, turn.prompt) for turn in turns_of(story, run.id, 155)[:2]] == [
        ("Question 149", []),
        ("Reply 149", []),
    ]


def test_a_sub_agent_an_untraced_tool_and_the_fatal_error_are_each_in_their_place(story):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("research", "pay")]
    with contextlib.suppress(ValueError), mt.run(input="Book it") as run:
        talk(history := [], "Book it", {"role": "assistant", "tool_calls": calls})
        with mt.tool("research") as tool, mt.run("researcher", input="Look it up"):
            talk([], "Look it up", "Sunny", system="You research.")
            tool.output = "Sunny"
        with contextlib.suppress(TimeoutError), mt.step("retry"):
            raise TimeoutError("harmless")
        history += [
            {"role": "tool", "tool_call_id": name, "content": text}
            for name, text in (("research", "Sunny!"), ("pay", "Declined"))
        ]
        talk(history, None, "Working")
        with mt.step("finish"):
            raise ValueError("the real cause")
    assert [
        (turn.kind, turn.span["level"], turn.result or turn.text) for turn in turns_of(story, run.id)
    ] == [
        ("user", 0, "Book it"),
        ("assistant", 0, "Calls pay with {}"),
        ("tool", 0, "Sunny"),
        ("agent", 0, "Look it up"),
        ("assistant", 1, "Sunny"),
        ("error", 0, "TimeoutError: harmless"),
        ("tool", 0, "Declined"),
        ("assistant", 0, "Working"),
        ("error", 0, "ValueError: the real cause"),
    ]
    tree = run_view.tree(Snapshot(ma.open(story.store)), run.id)
    assert tree.spans["name"][tree.opens_at] == "finish"


def test_a_memory_that_history_also_has_is_linked_to_its_write(story):
    writer = story.write("diet", fact := "I only eat fish on weekdays")
    with mt.run(scope="u") as run:
        for read in (mt.session_lookup(), mt.memory_read(query="q")):
            with read:
                read.returned([fact])
        talk(
            [{"role": "user", "content": fact}, {"role": "assistant", "content": "Noted."}],
            "Lunch?",
            "Cod.",
            system=fact,
        )
    reply = turns_of(story, run.id)[-1]
    assert [[mark.memory.run_id for mark in said.marks] for said in reply.prompt] == [[writer], [], []]


def test_each_turn_of_a_log_is_said_once(tmp_path):
    Transcript("chat").user("First question").user("Second question").save(tmp_path / "logs")
    ma.import_logs(tmp_path / "logs", tmp_path / "s")
    store = Snapshot(ma.open(tmp_path / "s"))
    turns = conversation.page(store, store.run("chat"), 0).turns
    assert [turn.text for turn in turns if turn.kind == "user"] == ["First question", "Second question"]


@pytest.mark.samples
def test_every_sample_run_has_a_conversation_and_sub_agents_are_set_in(sample_logs, tmp_path):
    ma.import_logs(sample_logs, tmp_path / "s")
    store = Snapshot(ma.open(tmp_path / "s"))
    pages = {run: conversation.page(store, store.run(run), 0).turns for run in store.runs()["run_id"]}
    said = {run for run, turns in pages.items() if any(turn.kind == "assistant" for turn in turns)}
    assert said >= set(store.sql("from runs where output <> ''")["run_id"])
    served = pages["dd547580319ab0312cee07f1def50dad"]
    assert {turn.span["level"] for turn in served if turn.kind == "assistant"} == {0}
    turns = pages["8a525d27-37a4-4a12-8523-a3ea345290cf"]
    first = next(number for number, turn in enumerate(turns) if turn.kind == "agent")
    assert [turn.span["level"] for turn in turns[first : first + 2]] == [0, 1]


@pytest.mark.parametrize(
    ("words", "run", "span"),
    [
        ("ZÜRICH", "chat", "floor_plan"),
        ('"be quick"', "chat", "chat m"),
        ("İstanbul ΟΔΟΣ", "torn", "torn"),
        ("hoopoe", "foreign", "chat inferred"),
        ("2599 fetch", "reads", "fetch"),
    ],
)
def test_any_text_is_found_across_runs_and_then_in_the_run(page, site, words, run, span):
    page.goto("/runs")
    page.get_by_label("Filter the runs").fill(words)
    expect(page.locator("h1")).to_contain_text("1 of")
    page.locator(".run-link").click()
    expect(page.locator(".tally")).to_have_text("1 of 1")
    expect(page.locator("#detail h2")).to_contain_text(span)
    assert getattr(site, run) in page.url
    assert page.evaluate("CSS.highlights.get('searched').size") > 0


def test_the_name_of_an_attribute_is_not_text(page):
    assert page.request.get("/_runs.json?q=message_content").json()["matching"] == 0


def test_w_straight_after_j_opens_the_new_spans_write(page, site):
    page.goto(f"/run?id={site.reads}")
    page.locator("#tree").get_by_text("memory_read a").click()
    expect(page.locator("#detail .origin")).to_contain_text(site.first)
    page.keyboard.press("j")
    page.keyboard.press("w")
    expect(page.locator("#detail h2")).to_have_text("memory_write b")


def test_a_span_that_fails_to_load_says_so(page, site):
    page.goto(f"/run?id={site.chat}")
    expect(page.locator("#detail h2")).to_have_text("chat")
    page.route("**/_span.json*", lambda route: route.fulfill(body="Gateway trouble"), times=1)
    page.keyboard.press("j")
    expect(page.locator("#detail")).to_have_text(re.compile("^The server did not answer"))
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#detail h2")).to_have_text("memory_read MEMORY.md")


def test_numbers_are_as_recorded_and_long_texts_can_be_read_to_their_end(page, site):
    page.goto(f"/run?id={site.chat}")
    page.locator("#tree").get_by_text("floor_plan").click()
    expect(page.locator("#detail")).to_contain_text(
        '"amount": 1.10, "big": 0.12345678901234567890, "city": "Zürich"'
    )
    page.goto(f"/run?id={site.reads}")
    for name in ("fetch", "memory_read long"):
        page.locator("#tree .name", has_text=name).click()
        expect(page.locator("#detail h2")).to_contain_text(name)
        page.locator("#detail section").get_by_text("Show the other").click()
        expect(page.locator("#detail section details pre")).to_contain_text("The very end")


@pytest.mark.parametrize("text", ['{"a":1,"a":[1e400,-0,{},[]],"b":"x, \\"y\\": {"}', "[[1], {}]"])
def test_indenting_changes_only_the_layout(text):
    assert re.sub(r"\s", "", indented(text)) == re.sub(r"\s", "", text)
    assert json.loads(indented(text)) == json.loads(text)


def test_a_run_with_a_missing_parent_is_incomplete(page, site):
    page.goto("/runs?status=incomplete")
    expect(page.locator(".run-link")).to_have_text([site.torn[:8]])
    page.locator(".run-link").click()
    expect(page.locator("main .title").first).to_contain_text("incomplete")


def test_the_next_steps_are_a_command_that_parses_and_a_case_that_replays(page, site, tmp_path):
    page.goto(f"/run?id={site.chat}")
    page.get_by_text("Next steps").click()
    page.get_by_label("A good answer has").fill("it's 6-020")
    page.get_by_role("button", name="Copy", exact=True).first.click()
    words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert words == [
        "mechtrace",
        "blame",
        site.chat,
        "--model",
        "NAME",
        "--store",
        str(site.store),
        "--expect",
        "it's 6-020",
    ]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the case").click()
    assert yaml.safe_load(download.value.path().read_text())["expect"] == ["it's 6-020"]
    cli("replay", download.value.path(), "--command", 'echo "it\'s 6-020"')
