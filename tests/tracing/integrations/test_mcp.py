import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, ClientSession, StdioServerParameters, stdio_client, types
from mcp.server.lowlevel import Server
from mcp.server.mcpserver import MCPServer
from opentelemetry.sdk.trace import TracerProvider

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._integrations import mcp as integration
from tests.helpers import ROOT, cli_json, rows, tree_of

MAPPING = """
tools:
  save_note: {kind: memory_write, key: title, content: body}
  find_notes: {kind: memory_read, query: words, key: title, content: body}
  untyped: {kind: memory_read, query: words, key: title, content: body}
  get_note: {kind: memory_read, key: title}
  forget: {kind: memory_delete, key: title}
"""


@pytest.fixture
def notes():
    return {"old": "Use form A-17", "tea": "Likes tea"}


@pytest.fixture
def server(store, notes):
    (store / "mapping.yaml").write_text(MAPPING)
    mt.instrument("mcp")
    mt.instrument("mcp")
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool()
    def save_note(title: str, body: str) -> str:
        """Saves a note."""
        if not body:
            raise ValueError("empty")
        notes[title] = body
        return "saved"

    @server.tool()
    def find_notes(words: str) -> list[dict[str, str]]:
        return [{"title": title, "body": body} for title, body in notes.items()]

    @server.tool()
    def untyped(words: str):
        return find_notes(words)

    @server.tool()
    def get_note(title: str) -> str:
        return notes.get(title, "")

    @server.tool()
    def forget(title: str) -> None:
        del notes[title]

    yield server
    integration._settings = None


def call(server, name, **arguments):
    async def session():
        async with Client(server) as client:
            return await client.call_tool(name, arguments)

    return asyncio.run(session())


def test_a_session_is_a_run_with_one_span_for_each_call(server, store):
    async def session():
        async with Client(server) as client:
            await client.list_tools()
            await client.list_tools()
            await client.call_tool("save_note", {"title": "desk", "body": "6-020"})
            await client.session.call_tool(name="get_note", arguments={"title": "desk"})
            await client.call_tool("forget", {"title": "desk"})

    asyncio.run(session())
    audited = ma.open(store)
    assert audited.sql("select spans, tool_calls, reads, writes, finished from runs").rows() == [
        (8, 3, 1, 2, True)
    ]
    assert tree_of(store)["memory_write desk"] == "save_note"
    assert audited.sql("select key, content, traced from reads").rows() == [("desk", "6-020", True)]
    assert audited.sql("select ended_by from versions").rows() == [("deleted",)]


def test_servers_with_the_same_tools_are_separate_stores(server, store):
    other = MCPServer("other")
    other.tool("get_note")(lambda title: "")
    call(server, "save_note", title="desk", body="6-020")
    call(other, "get_note", title="desk")
    audited = ma.open(store)
    assert audited.sql("select source from writes union all select source from reads order by 1").rows() == [
        ("notes",),
        ("other",),
    ]
    assert audited.sql("from findings").is_empty()


def test_is_error_fails_the_call_and_an_unlisted_tool_is_not_offered(server, store):
    assert call(server, "save_note", title="desk", body="").is_error
    call(server, "get_note", title="tea")
    assert rows(store, "select kind from spans where failed order by 1") == [("memory_write",), ("tool",)]
    assert rows(store, "select count(*) from spans where kind = 'tools_offered'") == [(0,)]
    [(attributes,)] = rows(store, "select attributes from spans where name = 'get_note'")
    assert json.loads(json.loads(attributes)["mechtrace.tool.schema"])["required"] == ["title"]


def test_pages_are_one_catalogue_offered_in_each_of_the_applications_runs(server, store):
    async def list_tools(context, params):
        name = (params and params.cursor) or "a"
        tool = types.Tool(name=name, description=name.upper(), input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor="b" if name == "a" else None)

    async def call_tool(context, params):
        return types.CallToolResult(content=[])

    async def session():
        async with Client(Server("paged", on_list_tools=list_tools, on_call_tool=call_tool)) as client:
            await client.list_tools(cursor=(await client.list_tools()).next_cursor)
            for name in ("first", "second"):
                with mt.run(name):
                    await client.call_tool("a")

    asyncio.run(session())
    assert rows(store, "select name from runs order by 1") == [("first",), ("second",)]
    offers = rows(store, "select attributes from spans where kind = 'tools_offered'")
    catalogue = [{"name": n, "description": n.upper(), "parameters": {"type": "object"}} for n in "ab"]
    assert [json.loads(json.loads(one)["gen_ai.tool.definitions"]) for (one,) in offers] == [catalogue] * 2


def test_nested_sessions_share_a_run_and_concurrent_ones_do_not(server, store):
    mt.instrument("mcp", scope=lambda tool, arguments: arguments["title"])

    async def agent(user):
        async with Client(server) as one, Client(server) as other:
            for client in (one, other):
                await client.call_tool("get_note", {"title": user})

    async def both():
        await asyncio.gather(agent("alice"), agent("bob"))

    asyncio.run(both())
    assert rows(store, "select scope, tool_calls from runs order by 1") == [("alice", 2), ("bob", 2)]


def test_the_enclosing_trace_is_the_run(server, store):
    provider = TracerProvider()
    mt.init(store, tracer_provider=provider)
    with provider.get_tracer("app").start_as_current_span("request"):
        call(server, "get_note", title="tea")
    assert rows(store, "select name, tool_calls, reads from runs") == [("request", 1, 1)]


@pytest.mark.parametrize("tool", ["find_notes", "untyped"])
def test_a_withheld_hit_leaves_both_forms_of_the_result(server, notes, tool):
    with mt.withhold("memory", ["old"]):
        withheld = call(server, tool, words="")
    with mt.replace("memory", {"old": "Use form B-42"}):
        replaced = call(server, tool, words="")
    with mt.withhold():
        emptied = call(server, tool, words="")
    notes["old"] = "Use form B-42"
    assert replaced == call(server, tool, words="")
    del notes["old"]
    assert withheld == call(server, tool, words="")
    notes.clear()
    assert emptied == call(server, tool, words="")


def test_a_withheld_look_up_is_empty(server):
    with mt.withhold("memory"):
        assert call(server, "get_note", title="tea") == call(server, "get_note", title="none")


def test_blame_finds_the_note_and_sends_no_write(server, notes):
    def attempt():
        call(server, "save_note", title="new", body="x")
        call(server, "forget", title="tea")
        return "A-17" not in str(call(server, "find_notes", words="").content)

    assert [culprit.key for culprit in ma.blame(attempt).culprits] == ["old"]
    assert list(notes) == ["old", "tea"]


def test_a_bad_mapping_is_refused_if_named_and_only_reported_if_found(server, store, caplog):
    (store / "mapping.yaml").write_text("tools:\n  get_note: {kind: memory_reed}\n")
    with pytest.raises(ValueError, match=r"mapping\.yaml:2: "):
        mt.instrument("mcp", mapping=store / "mapping.yaml")
    assert call(server, "get_note", title="tea").content[0].text == "Likes tea"
    assert "mapping.yaml:2: " in caplog.text


def test_a_plain_session_with_a_server_in_another_process(server, store):
    Path("served.py").write_text(
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('s')\n"
        "server.tool('get_note')(lambda title: 'Likes tea')\n"
        "server.run()\n"
    )

    async def session():
        command = StdioServerParameters(command=sys.executable, args=["served.py"])
        async with stdio_client(command, sys.__stderr__) as streams, ClientSession(*streams) as session:
            await session.initialize()
            await session.list_tools()
            await session.call_tool("get_note", {"title": "tea"})

    asyncio.run(session())
    kinds = rows(store, "select kind from spans where run_id is not null order by start_ns")
    assert kinds == [("run",), ("tools_offered",), ("tool",), ("memory_read",)]


def test_a_rerun_in_another_process_finds_the_stores_mapping(server, store):
    shutil.copy(ROOT / "examples/notes_mapping.yaml", store / "mapping.yaml")
    Path("forms.py").write_text(
        "import pathlib, mechtrace as mt\n"
        "from mcp import Client\n"
        "from mcp.server.mcpserver import MCPServer\n"
        "mt.instrument('mcp')\n"
        "server = MCPServer('s')\n"
        "server.tool('save_note')(lambda title, body: pathlib.Path('saved').touch())\n"
        "server.tool('find_notes')(lambda words: {'title': 'old', 'body': 'Use form A-17'})\n"
        "async def agent(task):\n"
        "    async with Client(server) as client:\n"
        "        await client.call_tool('save_note', {'title': 'a', 'body': 'b'})\n"
        "        return str((await client.call_tool('find_notes', {'words': ''})).content)\n"
    )
    with mt.run(input="Which form?") as run:
        call(server, "find_notes", words="")
    verdict = ma.blame_run(run.id, "forms:agent", reject="A-17", store=store)
    assert [culprit.key for culprit in verdict.culprits] == ["old"]
    assert not Path("saved").exists()


def test_the_example_has_a_stale_read():
    done = subprocess.run([sys.executable, ROOT / "examples/mcp_agent.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    found = [(finding["kind"], finding["key"]) for finding in cli_json("audit")["findings"]]
    assert found == [("stale_read", "expenses")]
