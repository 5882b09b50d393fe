import asyncio
import re

import pytest
from google.adk.agents import LlmAgent
from google.adk.memory import InMemoryMemoryService
from google.adk.memory._sqlite_memory_service import SqliteMemoryService
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import load_memory, preload_memory
from google.genai import types

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import rows

QUESTION = "What is my desk number?"


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        prompt = str([content.model_dump(exclude_none=True) for content in llm_request.contents])
        asks, desks = QUESTION in prompt, re.findall(r"\b\d-\d{3}\b", prompt)
        part = types.Part(text=f"Your desk number is {min(desks)}." if asks and desks else "Noted.")
        if asks and "load_memory" in llm_request.tools_dict and "function_response" not in prompt:
            part = types.Part.from_function_call(name="load_memory", args={"query": "desk"})
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


async def chat(runner, text):
    session = await runner.session_service.create_session(app_name="desks", user_id="ana")
    message = types.Content(role="user", parts=[types.Part(text=text)])
    events = [
        one async for one in runner.run_async(user_id="ana", session_id=session.id, new_message=message)
    ]
    session = await runner.session_service.get_session(app_name="desks", user_id="ana", session_id=session.id)
    await runner.memory_service.add_session_to_memory(session)
    return events[-1].content.parts[0].text


def taught(tool, memory):
    mt.instrument("google_adk")
    agent = LlmAgent(name="clerk", model=Scripted(model="scripted"), tools=[tool])
    runner = Runner(
        app_name="desks", agent=agent, session_service=InMemorySessionService(), memory_service=memory
    )
    for text in (
        *["Thanks, that is all for today."] * 2,
        "My desk number is 4-117.",
        "My desk number is now 6-020.",
    ):
        asyncio.run(chat(runner, text))
    return runner


@pytest.mark.parametrize(
    ("tool", "memory", "calls"),
    [
        (preload_memory, InMemoryMemoryService, [("llm", 6)]),
        (load_memory, lambda: SqliteMemoryService("memory.db"), [("llm", 8), ("tool", 2)]),
    ],
)
def test_one_line_gives_a_finding(store, tool, memory, calls):
    runner = taught(tool, memory())
    assert [asyncio.run(chat(runner, QUESTION)) for _ in range(2)] == ["Your desk number is 4-117."] * 2
    found = rows(store, "select kind, scope from findings where severity <> 'hint'")
    assert sorted(found) == [("conflict", "desks/ana"), ("stale_use", "desks/ana")]
    assert rows(store, "select distinct scope, user_id, finished from runs") == [("ana", "ana", True)]
    assert (
        rows(store, "select kind, count(*) from spans where kind in ('llm', 'tool') group by 1 order by 1")
        == calls
    )


def test_withhold_and_blame(store):
    runner = taught(preload_memory, InMemoryMemoryService())
    verdict = ma.blame(lambda: "6-020" in asyncio.run(chat(runner, QUESTION)))
    assert [culprit.excerpt for culprit in verdict.culprits] == ["My desk number is 4-117."]
    asyncio.run(chat(runner, QUESTION))
    with mt.withhold():
        assert asyncio.run(chat(runner, QUESTION)) == "Noted."
