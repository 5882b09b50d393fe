import asyncio
import os

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import rows
from tests.tracing.integrations import servers

os.environ["MEM0_TELEMETRY"] = "False"
ANA = {"AND": [{"user_id": "ana"}]}


@pytest.fixture
def url(store, tmp_path, monkeypatch):
    monkeypatch.setenv("MEM0_DIR", str(tmp_path))
    mt.instrument("mem0")
    with servers.mem0_platform() as address:
        yield address


@pytest.fixture
def client(url):
    from mem0 import MemoryClient

    return MemoryClient("none", url)


def texts(result):
    return [one["memory"] for one in result["results"]]


@pytest.mark.parametrize("infer", [True, False])
def test_one_line_gives_a_finding_that_leads_to_the_run_that_added(store, client, infer):
    for text in ("My desk number is 4-117.", "My desk number is now 6-020."):
        with mt.run(text, scope="ana"):
            client.add(text, user_id="ana", infer=infer)
    client.search("desk", filters=ANA)
    assert rows(store, "select kind, scope from findings") == [("conflict", "ana")]
    assert rows(store, "select name = content from versions join runs using (run_id)") == [(True,)] * 2


def test_changes_by_id_reach_their_owner_and_a_wrong_user_id_is_a_leak(store, url):
    from mem0 import AsyncMemoryClient

    async def main():
        client = AsyncMemoryClient("none", url)
        with mt.run("chat", scope="bob"):
            key = (await client.add("Door code 4417", user_id="bob", infer=False))["results"][0]["id"]
        with mt.run("chat", scope="ana"):
            await client.get_all(filters={"user_id": "bob"})
        await client.update(key, text="Door code 9021")
        assert (await client.get(key))["memory"] == "Door code 9021"
        await client.delete(key)

    asyncio.run(main())
    assert rows(store, "select scope, ended_by from versions order by since") == [
        ("bob", "replaced"),
        ("bob", "deleted"),
    ]
    assert rows(store, "select kind, scope from findings") == [("scope_leak", "ana")]


def test_withhold_replace_and_blame(store, client):
    old, new = (
        client.add(text, user_id="ana", infer=False)["results"][0]["id"] for text in ("4-117", "6-020")
    )
    with mt.withhold("memory", keys=[old]), mt.replace("memory", {new: "1-001"}):
        assert texts(client.search("desk", filters=ANA)) == ["1-001"]

    def attempt():
        client.add("Likes tea", user_id="ana")
        client.delete(new)
        return texts(client.search("desk", filters=ANA))[:1] == ["6-020"]

    assert [culprit.key for culprit in ma.blame(attempt).culprits] == [old]
    assert texts(client.get_all(filters=ANA)) == ["4-117", "6-020"]
