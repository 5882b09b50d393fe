import asyncio
import sys
from datetime import UTC, datetime

from mcp import Client, StdioServerParameters

import mechtrace_attribution as ma
from mechtrace_attribution import _triage
from mechtrace_attribution._views.runs import run_list
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_cli._mcp_server import _Tools
from tests.helpers import cli


def test_a_real_client_goes_from_a_finding_to_its_run_and_lineage(demo_store):
    async def journey():
        words = ["-m", "mechtrace_cli", "mcp", "--store", str(demo_store)]
        async with Client(StdioServerParameters(command=sys.executable, args=words)) as client:

            async def ask(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            tools = (await client.list_tools()).tools
            assert len(tools) == 6
            assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
            listed = await ask("list_findings", kind="stale_read", scope="alice")
            [finding] = listed["findings"]["rows"]
            assert (await ask("get_finding", finding_id=finding["id"]))["evidence"]["total"] >= 3
            run = await ask("get_run", run_id=finding["run_ids"][0])
            [read] = [row for row in run["reads"]["rows"] if row["ended_by"]]
            span = await ask("get_span", run_id=finding["run_ids"][0], span_id=read["span_id"])
            assert "A-17" in span["reads"]["rows"][0]["content"]
            events = (await ask("get_lineage", key=finding["key"], scope="alice"))["events"]["rows"]
            assert [row["event"] for row in events if row["event"] != "read"][-3:] == [
                "stale_read",
                "write",
                "write",
            ]
            failed = (await ask("list_runs", failed=True, text="DESK", limit=1))["runs"]
            assert (failed["total"], failed["rows"][0]["scope"]) == (1, "bob")
            assert "no run has the id" in await ask("get_run", run_id="'; drop")

    asyncio.run(journey())


def test_what_was_settled_in_triage_is_no_problem_of_a_run(story):
    story.write("desk", "Desk 4")
    run_id = story.read("desk", None)
    tools, snapshot = _Tools(story.store), Snapshot(ma.open(story.store))

    def counts():
        in_the_dashboard = run_list(snapshot)
        return (
            tools.list_findings()["findings"]["total"],
            tools.list_runs()["runs"]["rows"][0]["findings"],
            len(in_the_dashboard.matching({"finding": ["any"]})),
            len(in_the_dashboard.runs["kinds"][0]),
        )

    assert counts() == (1, 1, 1, 1)
    [finding] = tools.list_findings()["findings"]["rows"]
    _triage.decide(story.store, {finding["id"]: datetime.now(UTC)}, "ignored", "known")

    assert counts() == (0, 0, 0, 0)
    assert tools.list_findings(everything=True)["findings"]["rows"][0]["triage"] == "ignored"
    assert tools.get_finding(finding["id"])["finding"]["note"] == "known"
    assert tools.get_run(run_id)["findings"]["rows"][0]["triage"] == "ignored"
    assert len(run_list(snapshot).matching({"finding": [finding["id"]]})) == 1
    assert "lost_write (observed, ignored)" in cli("show", run_id, "--store", story.store).stdout
