import asyncio
import re

import pytest
from agno.agent import Agent
from agno.db.schemas import UserMemory
from agno.db.sqlite import AsyncSqliteDb, SqliteDb
from agno.models.openai import OpenAIChat

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import rows
from tests.tracing.integrations import servers


def reply(messages, tools):
    """As the memory manager, it adds each statement. As the agent, it names the first desk in its prompt."""
    last = messages[-1]
    if "add_memory" in tools:
        states = last["role"] == "user" and not last["content"].endswith("?")
        return ("add_memory", {"memory": last["content"]}) if states else "Nothing to do."
    desks = re.findall(r"\d-\d{3}", messages[0]["content"]) if last["content"].endswith("?") else []
    return f"Your desk number is {min(desks)}." if desks else "Noted."


@pytest.fixture
def make(store, monkeypatch):
    monkeypatch.setenv("AGNO_TELEMETRY", "false")
    mt.instrument("agno")
    with servers.model(reply) as url:

        def agent(db=None, **options):
            model = OpenAIChat("m", base_url=url, api_key="none")
            db = db or SqliteDb(db_file="agno.db")
            return Agent(model=model, db=db, update_memory_on_run=True, telemetry=False, **options)

        yield agent


async def drain(stream):
    return [one async for one in stream]


@pytest.mark.parametrize(
    "call",
    [
        lambda agent, text: agent.run(text, user_id="ana"),
        lambda agent, text: list(agent.run(text, user_id="ana", stream=True)),
        lambda agent, text: asyncio.run(agent.arun(text, user_id="ana")),
        lambda agent, text: asyncio.run(
            drain(agent.arun(text, user_id="ana", stream=True, stream_events=True))
        ),
    ],
)
def test_one_line_gives_a_finding(store, make, call):
    agent = make()
    for text in ("My desk number is 4-117.", "My desk number is now 6-020.", "Where do I sit?"):
        call(agent, text)
    assert sorted(rows(store, "select kind, scope from findings")) == [
        ("conflict", "ana"),
        ("stale_use", "ana"),
    ]
    last = "select input, output, user_id, finished from runs order by start_time desc limit 1"
    assert rows(store, last) == [("Where do I sit?", "Your desk number is 4-117.", "ana", True)]
    assert rows(store, "select count(*) from spans where kind = 'llm'") == [(3,)]


def test_the_managers_own_reads_do_not_make_a_memory_read(store, make):
    agent = make(add_memories_to_context=False)
    for text in ("My desk number is 4-117.", *["Where do I sit?"] * 3):
        agent.run(text, user_id="ana")
    assert rows(store, "select kind from findings") == [("never_read",)]


def test_withhold_replace_and_blame(store, make):
    agent = make()
    for key, text in {"old": "Desk 4-117", "new": "Desk 6-020"}.items():
        agent.db.upsert_user_memory(UserMemory(text, key, user_id="ana"))
    with mt.withhold("memory", keys=["old"]):
        assert "6-020" in agent.run("Where?", user_id="ana").content
        assert agent.db.get_user_memory("old") is None
        assert agent.db.get_user_memories(deserialize=False)[1] == 1
    with mt.replace("memory", {"old": "Desk 1-001"}):
        assert agent.db.get_user_memory("old").memory == "Desk 1-001"

    def attempt():
        agent.db.delete_user_memory("new")
        return "6-020" in agent.run("Where?", user_id="ana").content

    assert [culprit.key for culprit in ma.blame(attempt).culprits] == ["old"]
    assert len(agent.db.get_user_memories()) == 2


def test_an_async_database_and_a_failed_run(store, make):
    async def main():
        agent = make(AsyncSqliteDb(db_file="async.db"))
        await agent.db._create_all_tables()
        await agent.db.upsert_user_memory(UserMemory("My desk number is 4-117.", user_id="ana"))
        assert "4-117" in (await agent.arun("Where do I sit?", user_id="ana")).content
        [memory] = await agent.db.get_user_memories("ana")
        await agent.db.delete_user_memory(memory.memory_id)
        await agent.db.db_engine.dispose()

    asyncio.run(main())
    assert rows(store, "select scope, ended_by from versions") == [("ana", "deleted")]
    with servers.model(reply) as closed:
        pass
    Agent(model=OpenAIChat("m", base_url=closed, api_key="none", max_retries=0), telemetry=False).run("Hello")
    assert rows(store, "select input from runs where failed") == [("Hello",)]


def test_a_write_that_the_database_drops_in_silence_is_a_failed_one(store, make):
    class Dropping(SqliteDb):
        def upsert_user_memory(self, memory, deserialize=True):
            return None

    make(Dropping(db_file="dropping.db")).run("My desk number is 4-117.", user_id="ana")
    assert rows(store, "select kind from findings") == [("failed_write",)]
