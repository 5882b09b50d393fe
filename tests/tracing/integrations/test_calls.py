"""Model calls and tool calls are recorded once each, whatever else instruments them."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import anthropic
import openai
import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import cli, rows, script
from tests.tracing.integrations import servers

CALLS = "select kind, count(*) from spans where kind in ('llm', 'tool') group by all order by all"
KEY = "sk-proj-" + "a1B2c3D4" * 6
BOOK = {"name": "book", "parameters": {"type": "object", "properties": {"desk": {"type": "string"}}}}


def clerk(messages, tools):
    """Searches, books the first desk that it found, and says so."""
    results = [
        json.dumps(one["content"]) for one in messages if one["role"] == "tool" or "tool_result" in str(one)
    ]
    if not results:
        return (
            ("search_memory", {"query": "desk"}) if "search_memory" in tools else ("book", {"desk": "4-117"})
        )
    return ("book", {"desk": "4-117"}) if "search_memory" in tools and len(results) == 1 else "Booked."


@pytest.fixture(scope="module")
def url():
    with servers.model(clerk) as address:
        yield address


AGENT = """
import asyncio, sys
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore
from langmem import create_search_memory_tool

def book(desk: str) -> str:
    "Books a desk."
    return "ok"

class Cached(InMemoryStore):
    def search(self, *args, **options):
        return self.__dict__.setdefault("hits", super().search(*args, **options))

    async def asearch(self, *args, **options):
        return self.search(*args, **options)

def work(user):
    store, space = Cached(), ("memories", user)
    store.put(space, "desk", {"content": "Sits at desk 4-117"})
    store.__dict__["hits"] = InMemoryStore.search(store, space)
    store.put(space, "desk", {"content": "Sits at desk 6-020"})
    model = ChatOpenAI(model="m", base_url=sys.argv[1], api_key="none")
    agent = create_agent(model, [create_search_memory_tool(space), book], store=store, name=user)
    asked = {"messages": [("user", "Book my desk")]}, {"configurable": {"user_id": user, "thread_id": "t"}}
    agent.invoke(*asked)
    asyncio.run(agent.ainvoke(*asked))
"""
BESIDE = """
import mechtrace as mt
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace
from opentelemetry.instrumentation.langchain import LangchainInstrumentor as OpenLLMetry
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

def provider():
    made, exporter = TracerProvider(), InMemorySpanExporter()
    made.add_span_processor(SimpleSpanProcessor(exporter))
    return made, exporter

def their_model_calls(exporter):
    given = [span.attributes for span in exporter.get_finished_spans()]
    exporter.clear()
    kinds = [one.get("openinference.span.kind") or one.get("gen_ai.operation.name") for one in given]
    return kinds.count("LLM") + kinds.count("chat")

mt.instrument("langgraph")
work("alone")
mt.instrument("openai")
work("with_client")

own, exporter = provider()
LangChainInstrumentor().instrument(tracer_provider=own)
work("started_later")
assert their_model_calls(exporter) == 6
LangChainInstrumentor().uninstrument()

shared, exporter = provider()
trace.set_tracer_provider(shared)
LangChainInstrumentor().instrument()
OpenAIInstrumentor().instrument()
mt.instrument("langgraph")
work("started_first")
assert their_model_calls(exporter) == 12
OpenAIInstrumentor().uninstrument()
mt.instrument("langgraph", calls=False)
work("calls_off")
LangChainInstrumentor().uninstrument()

exporter.clear()
mt.instrument("langgraph")
OpenLLMetry().instrument()
work("openllmetry")
assert their_model_calls(exporter) == 6
"""


def test_each_call_counts_once_and_the_findings_are_the_same_beside_other_instrumentation(url):
    assert script(AGENT + BESIDE, url).stderr == ""
    store = ma.open()
    counts = store.sql(
        "select r.name, count(*) filter (kind = 'llm'), count(*) filter (kind = 'tool'), "
        "bool_and(list_sort(tools_offered) = ['book', 'search_memory']) filter (kind = 'llm') "
        "from spans s join runs r using (run_id) where r.user_id is not null group by all"
    )
    ways = ["alone", "with_client", "started_later", "started_first", "calls_off", "openllmetry"]
    assert sorted(counts.rows()) == sorted((way, 6, 4, True) for way in ways)
    found = store.sql("select scope, len(run_ids) from findings where kind in ('stale_use', 'invalid_call')")
    assert sorted(found.rows()) == sorted((f"memories/{way}", 2) for way in ways)
    parents = (
        "select distinct p.name from spans s join spans p on p.span_id = s.parent_id "
        "join runs r on r.run_id = s.run_id "
        "where s.kind = 'memory_read' and r.name in ('alone', 'started_later', 'started_first')"
    )
    assert store.sql(parents).rows() == [("search_memory",)]


def test_run_traces_a_program_with_no_change_to_it(url):
    Path("app.py").write_text(AGENT + "work('ana')\nsys.exit(3)")
    done = cli("run", "--store", "here", "--", sys.executable, "app.py", url, status=3, process=True)
    assert done.stderr == ""
    assert rows("here", CALLS) == [("llm", 6), ("tool", 4)]
    assert "stale_use" in ma.open("here").audit().findings["kind"]
    assert "Try: mechtrace run -- python" in cli("run", "app.py", status=2, process=True).stderr


def test_run_keeps_the_environments_own_start_up_and_imports_no_framework(tmp_path, monkeypatch):
    Path("sitecustomize.py").write_text("print('mine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = "import sys; print('openai' in sys.modules)"
    words = [sys.executable, "-m", "mechtrace_cli", "run", sys.executable, "-c", code]
    assert subprocess.run(words, capture_output=True, text=True).stdout.split()[-2:] == ["mine", "False"]


def with_openai(url, question, tries=1):
    client, messages = openai.OpenAI(base_url=url, api_key="none"), [{"role": "user", "content": question}]
    tools = [{"type": "function", "function": BOOK}]
    reply = client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "desk is free"}]
    for _ in range(tries):
        list(client.chat.completions.create(model="m", messages=messages, tools=tools, stream=True))


def with_anthropic(url, question):
    client, messages = (
        anthropic.Anthropic(base_url=url, api_key="none"),
        [{"role": "user", "content": question}],
    )
    options = {"model": "m", "max_tokens": 9, "tools": [{"name": "book", "input_schema": BOOK["parameters"]}]}
    [call] = client.messages.create(messages=messages, **options).content
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "desk is free"}
    messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    client.messages.create(messages=messages, **options)


CLIENTS = pytest.mark.parametrize(("name", "loop"), [("openai", with_openai), ("anthropic", with_anthropic)])


@CLIENTS
def test_a_homegrown_loop_has_its_model_calls_and_the_tool_call_between_them(store, url, name, loop):
    mt.instrument(name)
    with mt.run("turn"):
        loop(url, f"Book my desk. My key is {KEY}")
    assert rows(store, CALLS) == [("llm", 2), ("tool", 1)]
    tool = rows(store, "select tool_name, input, output from spans where kind = 'tool'")
    assert [(name, json.loads(given), result) for name, given, result in tool] == [
        ("book", {"desk": "4-117"}, "desk is free")
    ]
    assert (
        rows(store, "select tools_offered, input_tokens from spans where kind = 'llm'")
        == [(["book"], 10)] * 2
    )
    assert KEY not in str(rows(store, "from spans"))


@CLIENTS
def test_a_call_outside_any_run_is_a_run(store, url, name, loop):
    mt.instrument(name)
    loop(url, "Book my desk")
    found = rows(store, "select input, finished, tool_calls, output from runs order by end_time")
    assert [row[:3] for row in found] == [("Book my desk", True, 0), ("Book my desk", True, 1)]
    assert found[1][3] == "Booked."


@pytest.mark.parametrize(
    "privacy", [{"capture": "hash"}, {"redact": lambda text: text.replace("4-117", "?")}]
)
def test_capture_and_redact_apply(store, url, privacy):
    mt.init(store, **privacy)
    mt.instrument("openai")
    with mt.run("turn"):
        with_openai(url, "Book 4-117")
    assert rows(store, CALLS) == [("llm", 2), ("tool", 1)]
    assert "4-117" not in str(rows(store, "from spans"))
    assert ma.open(store).audit().findings.is_empty()


def test_a_call_that_the_agent_traces_itself_counts_once(store, url):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    @mt.tool
    def book(desk: str) -> str:
        """Books a desk."""
        return "ok"

    mt.instrument("langgraph")
    mt.instrument("openai")
    create_agent(ChatOpenAI(model="m", base_url=url, api_key="none"), [book]).invoke({"messages": "Book"})
    with mt.run("own"), mt.llm("m", "Book"):
        openai.OpenAI(base_url=url, api_key="none").chat.completions.create(model="m", messages=[])
    assert rows(store, CALLS) == [("llm", 3), ("tool", 1)]


def test_a_failed_call_raises_as_before_and_calls_can_be_left_out(store):
    def ask(address):
        client = openai.OpenAI(base_url=address, api_key="none", max_retries=0)
        with mt.run("turn"), pytest.raises(openai.APIConnectionError):
            client.chat.completions.create(model="m", messages=[])

    with servers.model(clerk) as closed:
        pass
    for calls in (True, False):
        mt.instrument("openai", calls=calls)
        ask(closed)
    assert rows(store, "select kind, error[:18] from spans where kind <> 'run'") == [
        ("llm", "APIConnectionError")
    ]


def test_a_missing_instrumentor_is_named_and_memory_is_still_traced():
    done = script(
        textwrap.dedent("""
            import sys
            sys.modules["openinference.instrumentation.langchain"] = None
            import mechtrace as mt
            from langgraph.store.memory import InMemoryStore
            mt.instrument("langgraph")
            InMemoryStore().put(("a",), "k", {})
        """)
    )
    assert "install openinference-instrumentation-langchain" in done.stderr
    assert rows(None, "select kind from spans") == [("memory_write",)]


def test_the_clients_own_spans_do_not_take_the_place_of_those_with_the_prompt(url):
    script(
        """
        import sys, anthropic, mechtrace as mt
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        trace.set_tracer_provider(TracerProvider())
        mt.instrument("anthropic")
        with trace.get_tracer("app").start_as_current_span("request"):
            client = anthropic.Anthropic(base_url=sys.argv[1], api_key="none")
            client.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "Book"}])
        """,
        url,
    )
    calls = "select r.name, s.input from spans s join runs r using (run_id) where kind = 'llm'"
    assert rows(None, calls) == [("request", "Book")]


def test_a_prompt_that_is_sent_again_adds_no_tool_call_and_redact_sees_any_letter(store, url):
    mt.init(store, redact=lambda text: text.replace("Zoë", "[name]"))
    mt.instrument("openai")
    with mt.run("turn"):
        with_openai(url, "Book", tries=2)
        openai.OpenAI(base_url=url, api_key="none").chat.completions.create(
            model="m", messages=[], user="Zoë"
        )
    assert rows(store, CALLS) == [("llm", 4), ("tool", 1)]
    assert "Zo" not in str(rows(store, "select attributes from spans"))
