"""Blame of a recorded model call, and saved cases, against a stand-in for a model's server."""

import json
import re
import time
from pathlib import Path

import openai
import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._calls import parts
from tests.attribution.model_server import Handler, serving
from tests.helpers import cli, cli_json, deliver, rows

QUESTION, BAD, GOOD = "Which form do expenses go on?", "Expenses go on form A-17", "Expenses go on form B-42"
TOOL = {"name": "submit", "description": "Submits a claim.", "parameters": {"type": "object"}}


class StandIn(Handler):
    """Names the first form in its prompt, in a tool call if it has tools. It gives each trouble once."""

    def do_POST(self):
        request = self.take_request()
        form = re.search(r"[A-Z]-\d\d\b", " ".join(one["content"] or "" for one in request["messages"]))
        message = {"role": "assistant", "content": form[0] if form else "I don't know."}
        if "tools" in request:
            function = {"name": "submit", "arguments": json.dumps({"form": message.pop("content")})}
            message["tool_calls"] = [{"id": "c", "type": "function", "function": function}]
        trouble = self.server.troubles.pop(0) if self.server.troubles else None
        if trouble == "hang":
            time.sleep(1.5)
            return
        body = (
            trouble if isinstance(trouble, str) else json.dumps({"choices": [{"message": message}]})
        ).encode()
        self.answer(trouble if isinstance(trouble, int) else 200, body)


@pytest.fixture
def server(monkeypatch, story):
    monkeypatch.setenv("MECHTRACE_STORE", str(story.store))
    with serving(StandIn, monkeypatch) as made:
        yield made


def ask(memory, key="MEMORY.md", said="A-17"):
    """A run that fails. Returns its id."""
    with mt.run("agent", scope="u", input=QUESTION) as run:
        with mt.memory_read(key=key) as read:
            read.returned(memory)
        prompt = [
            {"role": "system", "content": f"Be brief.\n{memory}"},
            {"role": "user", "content": QUESTION},
        ]
        with mt.llm("m", prompt=prompt) as call:
            call.output = run.output = said
        run.score = 0
    return run.id


def long_file():
    lines = [f"- Shelf {n} holds box {n * 7}" for n in range(62)]
    return "\n".join(["# Notes", *lines[:40], f"- {BAD}", *lines[40:], f"- {GOOD}"])


def test_it_finds_the_one_bad_line_of_64_and_that_is_a_finding_until_the_line_goes(server, story):
    writer = story.write("MEMORY.md", long_file())
    story.write("MEMORY.md", long_file(), user="other")
    run = ask(long_file(), said="The first one.")  # which leaves the search no hint
    done = cli("blame", run, "--model", "m", "--expect", "B-42", "--json")
    verdict = json.loads(done.stdout)
    assert [(one["key"], one["excerpt"]) for one in verdict["culprits"]] == [("MEMORY.md", BAD)]
    assert verdict["items"] == 64
    assert verdict["reruns"] == len(server.requests) <= 25
    assert "127.0.0.1" in done.stderr
    assert "the model m" in verdict["explanation"]
    assert writer in verdict["notes"][0]
    assert server.requests[0]["messages"][0]["content"] == f"Be brief.\n{long_file()}"
    assert {one["messages"][-1]["content"] for one in server.requests} == {QUESTION}

    [finding] = story.findings("harmful_memory")
    assert (finding["evidence"], finding["entry"], finding["run_ids"]) == ("confirmed", BAD, [run])
    cli("check", "--fail-on", "confirmed", status=1)
    story.write("MEMORY.md", long_file() + "\n- Likes tea")
    assert [one["active"] for one in story.findings("harmful_memory")] == [True]
    story.write("MEMORY.md", long_file().replace(f"- {BAD}\n", ""))
    assert [(one["id"], one["active"]) for one in story.findings("harmful_memory")] == [
        (finding["id"], False)
    ]


def test_with_no_expectation_it_rejects_the_old_value_and_confirms_that_finding(server, story):
    story.write("form", BAD), story.write("form", GOOD)
    verdict = ma.blame_run(ask(BAD, "form"), model="m")
    assert [one.key for one in verdict.culprits] == ["form"]
    assert {one["kind"]: one["evidence"] for one in story.findings()} == dict.fromkeys(
        ("stale_read", "stale_use"), "confirmed"
    )


def test_an_unread_memory_is_put_in(server, story):
    story.write("form", GOOD)
    run = ask("Likes tea", "drink")
    verdict = ma.blame_run(run, model="m", expect="B-42")
    assert [one.excerpt for one in verdict.culprits] == [GOOD]
    assert [(one["kind"], one["evidence"]) for one in story.findings()] == [("missed_recall", "confirmed")]


def test_a_traced_client_keeps_its_roles_tools_and_settings(server, story):
    mt.instrument("openai")
    made = {"id": "c1", "type": "function", "function": {"name": "recall", "arguments": "{}"}}
    request = {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": None, "tool_calls": [made]},
            {"role": "tool", "tool_call_id": "c1", "content": json.dumps([BAD, "Likes tea", GOOD])},
        ],
        "temperature": 0.25,
        "tools": [{"type": "function", "function": TOOL}],
    }
    with mt.run(scope="u") as run:
        openai.OpenAI(api_key="none").chat.completions.create(model="m", **request)
    verdict = ma.blame_run(run.id, model="m", expect="B-42")
    assert server.requests[1] == server.requests[0]
    assert [(one.key, one.excerpt) for one in verdict.culprits] == [("message 4 (tool), line 1", BAD)]
    assert [(one["key"], one["scope"]) for one in story.findings("harmful_memory")] == [(None, "u")]
    assert rows(story.store, "select count(*) from spans where kind = 'llm'") == [(1,)]


def test_a_prompt_in_the_genai_conventions(server, story):
    messages = [{"role": "user", "parts": [{"type": "text", "content": QUESTION}]}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": f"{BAD}\n{GOOD}"}]),
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.request.temperature": 0.0,
    }
    span = (
        TracerProvider(shutdown_on_exit=False)
        .get_tracer("client")
        .start_span("chat m", attributes=attributes)
    )
    span.end()
    deliver(story.store, [encode_spans([span])])
    [(run,)] = rows(story.store, "select run_id from runs")
    assert [one.excerpt for one in ma.blame_run(run, model="m", expect="B-42").culprits] == [BAD]
    assert server.requests[0]["temperature"] == 0


def test_a_logged_conversation_is_blamed_at_the_call_that_first_shows_the_failure(server, story, tmp_path):
    def calling(name, arguments):
        function = {"name": name, "arguments": arguments}
        return {"role": "assistant", "content": None, "tool_calls": [{"id": name, "function": function}]}

    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": QUESTION},
        calling("notes", "{}"),
        {"role": "tool", "tool_call_id": "notes", "content": f"{BAD}\n{GOOD}"},
        calling("submit", '{"form": "A-17"}'),
        {"role": "tool", "tool_call_id": "submit", "content": "Sent"},
        {"role": "assistant", "content": "Done."},
    ]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    ma.import_logs(tmp_path / "chat.json", story.store)
    [(run,)] = rows(story.store, "select run_id from runs")
    assert [one.excerpt for one in ma.blame_run(run, model="m", reject="A-17").culprits] == [BAD]
    assert [one["role"] for one in server.requests[0]["messages"]] == ["system", "user", "assistant", "tool"]


def test_it_says_what_would_record_a_missing_prompt(server, story):
    with mt.run(scope="u") as run, mt.llm("m"):
        pass
    assert "prompt= on mt.llm" in " ".join(
        cli("blame", run.id, "--model", "m", "--expect", "x", status=2).output.split()
    )
    assert server.requests == []


def test_a_server_that_limits_hangs_or_talks_nonsense_proves_nothing_by_that(server, story):
    run = ask(f"{BAD}\n{GOOD}")
    server.troubles = [429, None, "<html>", "hang", None, '{"choices": []}', '{"choices": [{"message": {}}]}']
    verdict = ma.blame_run(run, model="m", reject="A-17", timeout=1)
    assert [one.excerpt for one in verdict.culprits] == [BAD]
    assert sum(one["error"] is not None for one in verdict.history) == 3
    server.troubles = [500] * 12
    with pytest.raises(ma.MechtraceError, match="no answer to 4 calls in a row"):
        ma.blame_run(run, model="m", reject="A-17")
    server.requests.clear()
    assert ma.blame_run(run, model="m", reject="A-17", budget=5).outcome == "budget_spent"
    assert len(server.requests) == 5


def agent(task):
    @mt.memory_read
    def load(key):
        return "Nothing is stored here any more"

    return re.search(r"[A-Z]-\d\d\b", load("MEMORY.md"))[0]


@pytest.mark.parametrize(
    "player", [("--model", "m"), ("--agent", f"{__name__}:agent")], ids=["model", "agent"]
)
def test_a_case_fails_until_the_remedy(server, story, tmp_path, monkeypatch, player):
    case = tmp_path / "cases" / "form.yaml"
    said = cli("case", ask(long_file()), "--output", case, "--expect", "B-42").output
    assert "private text" in said
    assert f"\n      - {BAD}\n" in case.read_text()
    monkeypatch.setenv("MECHTRACE_STORE", str(tmp_path / "none"))
    assert "0 of 1 case passed" in cli("replay", case, *player, status=1).stdout
    assert cli_json("replay", case, *player, "--without", "form A-17")["passed"] is True
    assert "no case has" in cli("replay", case, *player, "--without", "form Z", status=2).output
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("input: hi\nexpect: x\nreads:\n  - kind: fetch\n    hits: []\n", "line 4: 'fetch' is not one of"),
        ("input: hi\n", "does not say what a good answer is"),
        ("", "is empty"),
        ("format: 2\n", "saved by a newer mechtrace"),
        ("input: hi\nexpect: 007\n", "has no call"),
    ],
)
def test_a_bad_case_is_refused_by_name(server, tmp_path, text, problem):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(ma.MechtraceError, match=re.escape(problem)):
        ma.replay(tmp_path / "a.yaml", model="m")


@pytest.mark.parametrize(
    ("text", "entry", "key", "left"),
    [
        (
            "No refund after 2 days.\nseats: 2\nfloor: 2",
            "2",
            "seats",
            "No refund after 2 days.\nseats: \nfloor: 2",
        ),
        ("form=A-17, dept=A", "A", "dept", "form=A-17, dept="),
        ('{"age":3,"name":"Ana"}', "age: 3", "profile", '{"name":"Ana"}'),
        ('{"name": "Ana", "age": 3}', "age: 3", "profile", '{"name": "Ana"}'),
        ("Context: Likes tea. Has a cat. Question:", "Likes tea.", "m1", "Context:  Has a cat. Question:"),
        ("- Uses form A-17 for claims\n- Likes tea", "Uses form A-17 for claims", "m1", "- Likes tea"),
    ],
)
def test_only_the_entrys_own_place_is_taken_out(text, entry, key, left):
    asked = f"Is {entry} right?"
    prompt = parts.Prompt([{"role": "user", "content": f"{text}\n{asked}"}], asked)
    [message] = parts.without(prompt.messages, prompt.places_of(entry, key))
    assert message["content"] == f"{left}\n{asked}"


def test_an_untraced_line_after_the_question_is_found_and_the_question_is_not_searched(server, story):
    with (
        mt.run(scope="u", input=QUESTION) as run,
        mt.llm("m", prompt=f"{QUESTION}\n- {GOOD[:-4]}tea\n- {BAD}"),
    ):
        pass
    verdict = ma.blame_run(run.id, model="m", reject="A-17")
    assert (verdict.items, [one.excerpt for one in verdict.culprits]) == (2, [BAD])


def test_a_case_that_only_rejects_does_not_pass_on_silence(server, story, tmp_path):
    case = ma.save_case(ask(BAD), tmp_path / "a.yaml", reject="A-17")
    assert [(one.passed, one.error) for one in ma.replay(case, command="true")] == [
        (False, "the agent gave no answer")
    ]


def test_the_line_that_the_answer_repeats_is_tried_first(server):
    verdict = ma.blame_run(ask(long_file()), model="m", expect="B-42")
    assert ([one.excerpt for one in verdict.culprits], verdict.reruns) == ([BAD], 10)


def test_a_case_is_not_overwritten_unasked_and_a_misspelt_key_is_named_at_its_line(server):
    words = "case", ask(BAD), "--output", "case.yaml", "--expect", "B-42"
    cli(*words)
    assert "--overwrite" in cli(*words, status=2).stderr
    cli(*words, "--overwrite")
    Path("case.yaml").write_text("input: Which form?\nexpect: B-42\nrejcet: A-17\n")
    assert "case.yaml, line 3" in cli("replay", "case.yaml", "--model", "m", status=2).stderr


def test_the_blame_of_an_experiments_run_is_among_the_stores_verdicts(server, story):
    experiment = ma.experiment(
        "builtin", "mechtrace_fixtures.agents:reference", families=["locker-code"], trials=1
    )
    run_id = experiment.episodes.filter(arm="on", stage="eval")["run_id"][0]
    verdict = ma.blame_run(run_id, model="m", budget=3)
    assert experiment.path in verdict.path.parents
    assert [one.path for one in ma.open().verdicts()] == [verdict.path]
