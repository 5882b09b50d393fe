"""CrewAI has an environment of its own, which also has mcp 1."""

import json
import re

import mechtrace_attribution as ma
from tests.helpers import rows, script
from tests.tracing.integrations import servers

QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
}
CREW = """
import sys, zlib
import mechtrace as mt
from crewai import LLM, Agent, Crew, Memory, Task
from crewai.tools import tool

mt.instrument("crewai")

@tool
def book(desk: str) -> str:
    "Books a desk."
    return "ok"

def embed(texts):
    return [[float(zlib.crc32(f"{n}{text}".encode()) % 7 - 3) for n in range(64)] for text in texts]

model = LLM(model="openai/m", base_url=sys.argv[1], api_key="none")
memory = Memory(llm=model, embedder=embed, storage="./lance", root_scope="/user/ana")

def ask(text):
    agent = Agent(role="clerk", goal="Help", backstory="Books desks", llm=model, tools=[book])
    task = Task(description="{request}", expected_output="A sentence", agent=agent)
    return Crew(agents=[agent], tasks=[task], memory=memory).kickoff({"request": text}).raw

for text in ("My desk number is 4-117.", "My desk number is now 6-020."):
    ask(text)
assert "4-117" in ask("Book my desk")
[old] = [record.id for record in memory.list_records() if "4-117" in record.content]
with mt.withhold("memory", keys=[old]):
    assert "6-020" in ask("Book my desk")
with mt.replace("memory", {old: "Desk 1-001"}):
    assert "Desk 1-001" in [match.record.content for match in memory.recall("desk", depth="shallow")]
memory.update(old, content="Has left desk 4-117.")
memory.forget(scope="/agent")
"""


def reply(messages, tools):
    system, prompt = messages[0]["content"], json.dumps(messages)
    if not tools:  # one of the memory's own questions
        facts = re.findall(r"Task: (My desk[^.]*\.)", prompt) if "extract" in system.lower() else []
        return json.dumps({"memories": facts, "suggested_scope": f"/topic{len(prompt)}"})
    if "Book my desk" not in prompt:
        return "Noted."
    desk = min(re.findall(r"\b\d-\d{3}\b", prompt))
    return f"Booked {desk}." if '"role": "tool"' in prompt else ("book", {"desk": desk})


def test_one_line_gives_a_finding_and_memories_can_be_withheld(tmp_path):
    with servers.model(reply) as url:
        script(CREW, url, env=QUIET | {"HOME": str(tmp_path)}, venv="crewai", timeout=300)
    found = rows(None, "select kind, scope from findings where severity <> 'hint'")
    assert sorted(found) == [("conflict", "user/ana"), ("stale_use", "user/ana")]
    calls = "select kind, count(*) from spans where kind in ('llm', 'tool') group by 1 order by 1"
    assert rows(None, calls) == [("llm", 6), ("tool", 2)]
    assert rows(None, "select ended_by from versions order by since") == [
        ("replaced",),
        ("deleted",),
        ("deleted",),
    ]


MCP_1 = """
import asyncio, sys
from importlib.metadata import version
import mechtrace as mt
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

assert version("mcp").startswith("1.")
mt.instrument("mcp")

async def main():
    server = StdioServerParameters(command=sys.executable, args=["-m", "mechtrace_cli", "mcp"])
    async with stdio_client(server) as pipes, ClientSession(*pipes) as session:
        await session.initialize()
        await session.list_tools()
        assert not (await session.call_tool("list_runs", {})).isError
        assert (await session.call_tool("get_run", {"run_id": "none"})).isError

asyncio.run(main())
"""


def test_the_client_and_the_server_work_on_mcp_1():
    script(MCP_1, venv="crewai")
    calls = rows(None, "select tool_name, failed from spans where kind = 'tool' order by start_ns")
    assert calls == [("list_runs", False), ("get_run", True)]
    assert "list_findings" in ma.open().sql("select tools from catalogues")["tools"][0]
