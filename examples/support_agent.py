"""A coffee shop's support agent, on LangChain's `create_agent` and LangMem.

It runs offline, on a scripted model. Six of its customers each meet a fault, and Gia meets none.

    python examples/support_agent.py
    mechtrace audit --judge local
"""

import contextlib
import json
import re
import uuid

from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store
from langgraph.store.memory import InMemoryStore
from langmem import create_manage_memory_tool, create_search_memory_tool

import mechtrace as mt

mt.instrument("langgraph")  # the one added line

MEMORIES = ("memories", "{user_id}")
NOTES_IN_PROMPT = 2


class ScriptedModel(BaseChatModel):
    """Saves what it is told. It answers a question with the first thing that it finds, or with a summary."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages[0].text, messages[-1]))])

    def reply(self, system, last):
        if last.type == "tool":
            found = json.loads(last.text) if last.name == "search_memory" else None
            return AIMessage(f"On file: {found[0]['value']['content']}" if found else "Done.")
        if last.text.startswith("Send me"):
            return call("order", item="oat biscuits" if "allergic" in system else "hazelnut biscuits")
        if last.text.startswith("Call me"):
            return call("call_back", number=re.search(r"\d{4}-\d{3}", system)[0])
        if last.text.endswith("?"):
            return call("search_memory", query=last.text)
        if change := re.fullmatch(r"Change (\S+) to: (.*)", last.text):
            return call("manage_memory", action="update", id=change[1], content=change[2])
        return call("manage_memory", content=last.text)


def call(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": uuid.uuid4().hex}])


def order(item: str) -> str:
    """Sends the customer something from the shop."""
    if "hazelnut" in item:
        raise ValueError("the customer sent the order back")
    return "Sent."


def call_back(number: str) -> str:
    """Books a call to the customer."""
    return "Booked."


@dynamic_prompt
def with_notes(request):
    user = get_config()["configurable"]["user_id"]
    notes = [*get_store().search(("summaries", user)), *get_store().search(("notes", user))]
    return "\n".join(["You help customers.", *(note.value["content"] for note in notes[:NOTES_IN_PROMPT])])


store = InMemoryStore()


def build(writes_to=MEMORIES, reads_from=MEMORIES):
    tools = [create_manage_memory_tool(writes_to), create_search_memory_tool(reads_from), order, call_back]
    return create_agent(
        ScriptedModel(),
        tools,
        middleware=[with_notes],
        store=store,
        checkpointer=InMemorySaver(),
        name="support",
    )


support = build()


def chat(user, text, agent=support):
    config = {"configurable": {"user_id": user, "thread_id": uuid.uuid4().hex}}
    reply = agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text
    print(f"{user}> {text}\n{reply}")
    return reply


def agent(task):
    """For `mechtrace blame`, which gives the run's scope, such as memories/ana."""
    return chat(task.scope.rpartition("/")[2], task.prompt)


def main():
    chat("bob", "The door code at my cafe is 4417.")
    chat("bob", "What is my door code?")
    # A search that forgets the user's id, and an agent that was built for someone else.
    chat("cleo", "What do you have on file?", build(reads_from=("memories",)))
    chat("dev", "How does the courier get in?", build(reads_from=("memories", "bob")))

    # The newer fact is stored beside the older, which is still found first.
    chat("ana", "I rent a flat in Ghent.")
    chat("ana", "I have just bought a house outside Antwerp and moved there.")
    chat("ana", "Where will you deliver?")

    # One letter of the namespace is wrong.
    chat("ben", "Leave parcels with the neighbour at number 12.", build(writes_to=("memory", "{user_id}")))
    for question in ("Where do you leave parcels?", "Who takes my parcels?", "Do you know my neighbour?"):
        chat("ben", question)

    # A nightly summary keeps a number that is then changed.
    key = str(uuid.uuid4())
    store.put(("memories", "eva"), key, {"content": "My phone number is 0471-220."})
    store.put(
        ("summaries", "eva"), "latest", {"content": "Eva buys espresso beans. Her phone number is 0471-220."}
    )
    chat("eva", f"Change {key} to: My phone number is 0488-913.")
    chat("eva", "Call me about my order.")

    # The prompt has room for two notes, and the third is the one that matters.
    for note in ("Drinks filter coffee.", "Pays by invoice each month.", "Is allergic to tree nuts."):
        store.put(("notes", "finn"), uuid.uuid4().hex, {"content": note})
    with contextlib.suppress(ValueError):
        chat("finn", "Send me a snack.")

    store.put(("notes", "gia"), "allergy", {"content": "Is allergic to peanuts."})
    for text in (
        "I own a Rancilio Silvia.",
        "Which machine do I have?",
        "Send me a snack.",
        "What do I brew on?",
    ):
        chat("gia", text)


if __name__ == "__main__":
    main()
