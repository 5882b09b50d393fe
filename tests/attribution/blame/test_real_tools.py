"""With `--replay-tools`, a tool is replayed or allowed, or else it stops the reruns before it runs."""

import sys
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from tests.helpers import cli, script

START = """
import asyncio, contextlib, sys
import mechtrace as mt

@mt.memory_read
def search(query):
    return {"tea": "Likes tea", "m1": "The form is A-17", "m2": "The form is B-42"}

def send_invoice(form: str) -> str:
    "Sends an invoice."
    with open("sent", "a") as sent:
        sent.write("x")
    return "sent"

@mt.tool
def weather():
    return "clear"

def agent(task):
    form = next((text for text in search("form").values() if "form" in text), "None.")
    act(form)
    return form
"""
END = """
if __name__ == "__main__":
    mt.init()
    with mt.run(scope="u", input="Which form?") as run:
        run.output = agent(None)
    print(run.id if sys.argv[1:] else run.output)
"""
# Each of these calls `send_invoice` in a way of its own, from `send(form)`.
GRAPH = """
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

mt.instrument("langgraph")
tools = ToolNode([tool(send_invoice)], handle_tool_errors=True)
graph = StateGraph(MessagesState).add_node("tools", tools).set_entry_point("tools").compile()

def asked(form):
    call = {"name": "send_invoice", "args": {"form": form}, "id": "1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}

def send(form):
    graph.invoke(asked(form))
"""
DECORATED = "send = send_invoice = mt.tool(send_invoice)\n"
BLOCK = """
def send(form):
    with mt.tool("send_invoice", form) as call:
        call.result = send_invoice(form)
"""
TOOLBOX = """
box = mt.Toolbox([{"name": "send_invoice"}], {"send_invoice": send_invoice})
send = lambda form: box.call("send_invoice", {"form": form})
"""
MCP = """
from mcp import Client
from mcp.server.mcpserver import MCPServer

mt.instrument("mcp")
server = MCPServer("s")
server.tool()(send_invoice)

async def ask(form):
    async with Client(server) as client:
        await client.call_tool("send_invoice", {"form": form})

send = lambda form: asyncio.run(ask(form))
"""
OPENAI_AGENTS = """
import agents, json
from agents.testing import ScriptedModel, assistant_message, function_call

agents.set_tracing_disabled(True)
mt.instrument("openai_agents")

def send(form):
    call = function_call("send_invoice", json.dumps({"form": form}), call_id="1")
    model = ScriptedModel([[call], [assistant_message("Done.")]])
    agent = agents.Agent("a", model=model, tools=[agents.function_tool(send_invoice)])
    asyncio.run(agents.Runner.run(agent, "Go"))
"""
THIRD_PARTY = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())

def send(form):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "send_invoice"}
    with trace.get_tracer("other").start_as_current_span("call", attributes=attributes):
        send_invoice(form)
"""
MAPPING = """
tools:
  address: {kind: memory_read, key: name}
  send_invoice: {kind: memory_write, key: form, content: form}
"""
MAPPED = """
@server.tool()
def address(name: str) -> str:
    return "Oslo"

async def ask(form):
    async with Client(server) as client:
        await client.call_tool("address", {"name": "Ann"})
        await client.call_tool("send_invoice", {"form": form})
"""
WAYS = {
    "langgraph": GRAPH,
    "async langgraph": GRAPH + "send = lambda form: asyncio.run(graph.ainvoke(asked(form)))\n",
    "decorated": DECORATED,
    "generator": "stream = mt.tool('send_invoice')(lambda form: (yield send_invoice(form)))\n"
    "send = lambda form: list(stream(form))\n",
    "block": BLOCK,
    "toolbox": TOOLBOX,
    "mcp": MCP,
    "openai agents": OPENAI_AGENTS,
    "unmapped action": OPENAI_AGENTS.replace('"openai_agents")', '"openai_agents", mapping="mapping.yaml")'),
    "untraced mcp": MCP.replace('mt.instrument("mcp")', ""),
    "untraced openai agents": OPENAI_AGENTS.replace('mt.instrument("openai_agents")', ""),
    "third party": THIRD_PARTY,
    "caught": DECORATED
    + "def send(form):\n    with contextlib.suppress(BaseException): send_invoice(form)\n",
    "older thread": DECORATED + "import queue, threading\n"
    "jobs = queue.Queue()\n"
    "threading.Thread(target=lambda: send_invoice(jobs.get()), name='sender', daemon=True).start()\n"
    "sender = threading.enumerate()[-1]\n"
    "send = lambda form: (jobs.put(form), sender.join())\n",
}
ALWAYS = "def act(form):\n    weather()\n    send('the same')\n"
ONCE_FIXED = "def act(form):\n    weather()\n    if 'A-17' not in form:\n        send(form)\n"
AGENT, COMMAND = ("--agent", "biller:agent"), ("--command", f"{sys.executable} biller.py")


def recorded(*parts):
    Path("biller.py").write_text(code := "".join([START, *parts, END]))
    run_id = script(code, "id").stdout.strip()
    Path("sent").write_text("")
    return run_id


def replay(run_id, *options, status=0, question="blame"):
    expected = "B-42" if question == "blame" else "A-17"
    done = cli(question, run_id, "--expect", expected, "--replay-tools", *options, status=status)
    return " ".join(done.output.split())


def sent():
    return len(Path("sent").read_text())


def test_a_run_with_no_tool_spans_is_not_rerun_unless_that_is_allowed():
    run_id = recorded(GRAPH.replace('"langgraph")', '"langgraph", calls=False)'), "act = send\n")
    for question in ("blame", "credit"):
        said = replay(run_id, *AGENT, status=2, question=question)
        assert "recorded no tool call" in said
        assert "are replayed" not in said
    with pytest.raises(ma.MechtraceError, match="about to call send_invoice"):
        ma.blame_run(run_id, "biller:agent", expect="B-42", replay_tools=True, allow_tools="untraced")
    assert sent() == 0
    said = replay(run_id, *AGENT, "--allow-tool", "*")
    assert "No tool result can be replayed" in said
    assert f"Culprit, confirmed ({sent()} reruns" in said


@pytest.mark.parametrize("way", WAYS)
def test_a_call_that_the_recording_lacks_is_stopped(way):
    Path("mapping.yaml").write_text(
        "tools: {send_invoice: [{when: {form: x}, kind: memory_read, key: form}]}"
    )
    assert "about to call send_invoice" in replay(recorded(WAYS[way], ONCE_FIXED), *AGENT, status=2)
    assert sent() == 0


@pytest.mark.parametrize("way", [GRAPH, DECORATED], ids=["langgraph", "decorated"])
def test_a_command_is_stopped_too(way):
    assert "about to call send_invoice" in replay(recorded(way, ONCE_FIXED), *COMMAND, status=2)
    assert sent() == 0


@pytest.mark.parametrize("way", [BLOCK, THIRD_PARTY], ids=["block", "third party"])
def test_a_recorded_call_that_cannot_be_replayed_needs_leave_before_any_rerun(way):
    run_id = recorded(way, ALWAYS)
    assert "the run called send_invoice" in replay(run_id, *AGENT, "--allow-tool", "other", status=2)
    assert (sent(), list(Path().glob(".mechtrace/blame/*"))) == (0, [])
    said = replay(run_id, *AGENT, "--allow-tool", "send_*")
    assert "Calls of weather are replayed" in said
    assert f"Culprit, confirmed ({sent()} reruns" in said


@pytest.mark.parametrize(
    "way",
    [DECORATED + GRAPH, DECORATED + THIRD_PARTY, TOOLBOX],
    ids=["langgraph", "third party", "toolbox"],
)
def test_a_tool_that_can_be_replayed_needs_no_leave(way):
    assert "Culprit, confirmed" in replay(recorded(way, ALWAYS), *AGENT)
    assert sent() == 0


def test_a_call_with_other_arguments_is_stopped_or_allowed():
    run_id = recorded(DECORATED, "act = send\n")
    assert "about to call send_invoice" in replay(run_id, *AGENT, status=2)
    assert sent() == 0
    verdict = ma.blame_run(run_id, "biller:agent", expect="B-42", replay_tools=True, allow_tools=["send_*"])
    assert sent() == sum("m1" in rerun["withheld"] for rerun in verdict.history) > 0


@pytest.mark.parametrize(
    "result", ["'password=hunter2hunter2'", "'x' * 1_000_001", "{'at': range(3)}", "object()", "1 / 0"]
)
def test_a_result_that_was_not_recorded_whole_is_not_replayed(result):
    act = f"@mt.tool\ndef bill():\n    send_invoice('')\n    return {result}\n"
    act += "def act(form):\n    with contextlib.suppress(ZeroDivisionError):\n        bill()\n"
    assert "the run called bill" in replay(recorded(act), *AGENT, status=2)
    assert sent() == 0


def test_an_agent_that_waits_for_the_stopped_tool_is_ended():
    waits = "done = queue.Queue()\nsend = lambda form: (jobs.put(form), done.get())\n"
    run_id = recorded(WAYS["older thread"], waits, ONCE_FIXED)
    assert "about to call send_invoice" in replay(run_id, *AGENT, "--timeout", 100_000, status=2)


def test_a_call_while_the_agent_is_imported_is_stopped():
    run_id = recorded(DECORATED, ALWAYS, "if __name__ == 'biller':\n    send('early')\n")
    assert "about to call send_invoice" in replay(run_id, *AGENT, status=2)
    assert sent() == 0


def test_a_framework_whose_tools_cannot_be_seen_needs_leave():
    Path("crewai.py").touch()  # only its name matters
    run_id = recorded(DECORATED, ALWAYS, "import crewai\n")
    assert "imported crewai" in replay(run_id, *AGENT, status=2)
    assert "Culprit, confirmed" in replay(run_id, *AGENT, "--allow-tool", "untraced")
    assert sent() == 0


def test_a_mapped_read_runs_and_a_mapped_write_is_skipped():
    Path("mapping.yaml").write_text(MAPPING)
    way = MCP.replace('"mcp")', '"mcp", mapping="mapping.yaml")') + MAPPED
    assert "Culprit, confirmed" in replay(recorded(way, ALWAYS), *AGENT)
    assert sent() == 0


def test_a_tool_that_does_more_than_read_is_not_taken_for_a_read():
    both = "@mt.tool\ndef bill(form):\n    search('address')\n    return send_invoice(form)\nsend = bill\n"
    assert "about to call bill" in replay(recorded(both, ALWAYS), *AGENT, status=2)
    assert sent() == 0


def test_without_the_flag_nothing_is_promised_and_leave_is_refused():
    words = "blame", recorded(BLOCK, "act = send\n"), *AGENT, "--expect", "B-42"
    assert "only with --replay-tools" in cli(*words, "--allow-tool", "weather", status=2).stderr
    assert "--replay-tools" not in cli(*words, "--budget", 1).stderr
    assert sent() == 1
