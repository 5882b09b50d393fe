"""A checkpointer's thread is session history."""

import uuid
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import rows, script

THREAD = {"configurable": {"thread_id": "t", "user_id": "ana"}}


class Summarised(MessagesState):
    summary: str


def graph_of(node):
    builder = StateGraph(Summarised).add_node("n", node).add_edge(START, "n")
    return builder.compile(checkpointer=InMemorySaver())


@pytest.mark.parametrize("kept_in", ["messages", "summary"])
def test_an_old_fact_that_survives_in_the_thread_has_that_route(store, kept_in):
    mt.instrument("langgraph")
    db, old = InMemoryStore(), "Sits at desk 4-117"
    db.put(("profiles", "ana"), "desk", {"content": old})
    said = iter(
        [
            {"messages": [("ai", old)]} if kept_in == "messages" else {"summary": old},
            {"messages": [("ai", "Desk 4-117")]},
        ]
    )
    graph = graph_of(lambda state: next(said))
    graph.invoke({"messages": "Hello"}, THREAD)
    db.put(("profiles", "ana"), "desk", {"content": "Sits at desk 6-020"})
    graph.invoke({"messages": "Where do I sit?"}, THREAD)
    assert rows(store, "select kind, route from findings") == [("stale_use", "session")]
    assert rows(store, "select labels ->> 'conversation' from runs") == [("t",)] * 2


def test_withheld_history_is_hidden_from_the_turn_and_stays_in_the_thread(store):
    mt.instrument("langgraph")
    calls = [{"name": "find", "args": {"n": n}, "id": str(n)} for n in (1, 2)]
    first = [
        AIMessage("", tool_calls=calls),
        *(ToolMessage(f"found {n}", tool_call_id=str(n)) for n in (1, 2)),
    ]
    graph = graph_of(lambda state: {})
    graph.invoke({"messages": ["Hello", *first]}, THREAD)
    with mt.withhold("session", keys=['tool find({"n":1}): found 1']):
        seen = graph.invoke({"messages": "Again"}, THREAD)["messages"]
    assert [message.text for message in seen] == ["Hello", "", "found 2", "Again"]
    assert [call["id"] for call in seen[1].tool_calls] == ["2"]
    assert [message.text for message in graph.get_state(THREAD).values["messages"]] == [
        "Hello",
        "",
        "found 1",
        "found 2",
    ]


def test_calls_off_leaves_the_thread_alone(store):
    mt.instrument("langgraph", calls=False)
    graph_of(lambda state: {}).invoke({"messages": "Hello"}, THREAD)
    assert rows(store, "select kind, labels from spans join runs using (run_id)") == [("run", None)]


def test_blames_rerun_gets_the_earlier_turns_and_adds_none():
    Path("chat.py").write_text(
        "import sqlite3, mechtrace as mt\n"
        "from langgraph.checkpoint.sqlite import SqliteSaver\n"
        "from langgraph.graph import START, MessagesState, StateGraph\n"
        "mt.instrument('langgraph')\n"
        "def node(state):\n"
        "    told = [m.text for m in state['messages'] if m.type == 'human' and 'desk' in m.text]\n"
        "    asks = state['messages'][-1].text == 'Where?'\n"
        "    return {'messages': [('ai', told[0] if asks and told else 'OK')]}\n"
        "saver = SqliteSaver(sqlite3.connect('threads.db', check_same_thread=False))\n"
        "graph = StateGraph(MessagesState).add_node(node).add_edge(START, 'node')\n"
        "graph = graph.compile(checkpointer=saver)\n"
        "THREAD = {'configurable': {'thread_id': 't'}}\n"
        "def chat(text):\n"
        "    return graph.invoke({'messages': text}, THREAD)['messages'][-1].text\n"
        "def agent(task):\n"
        "    return chat(task.prompt)\n"
    )
    script(
        "from chat import chat; list(map(chat, ['My desk is 4-117', 'My desk is 6-020', 'Where?', 'Bye']))"
    )
    [(run,)] = rows(None, "select run_id from runs where input = 'Where?'")
    verdict = ma.blame_run(run, "chat:agent", expect="6-020")
    assert [(one.channel, one.excerpt) for one in verdict.culprits] == [("session", "user: My desk is 4-117")]
    count = "from chat import *; print(len(graph.get_state(THREAD).values['messages']))"
    assert script(count).stdout == "8\n"


def test_a_rerun_keeps_the_turns_of_a_thread_that_it_began(store):
    mt.instrument("langgraph")
    graph, lengths = graph_of(lambda state: {}), set()

    def attempt():
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        lengths.add(tuple(len(graph.invoke({"messages": text}, thread)["messages"]) for text in "abc"))
        return False

    ma.blame(attempt, budget=1)
    assert lengths == {(1, 2, 3)}


def test_forget_reaches_a_leak_in_the_readers_later_turns(store):
    mt.instrument("langgraph")
    db, code = InMemoryStore(), "The door code at my cafe is 4417"
    graph_of(lambda state: db.put(("memories", "bob"), "k", {"content": code})).invoke(
        {"messages": "Hi"}, {"configurable": {"thread_id": "b", "user_id": "bob"}}
    )
    turns = iter(
        [
            lambda: {"messages": [("ai", db.search(("memories",))[0].value["content"])]},
            lambda: db.put(("memories", "ana"), "k", {"content": "Likes tea"}),
        ]
    )
    graph = graph_of(lambda state: next(turns)())
    for text in ("Code?", "I like tea"):
        graph.invoke({"messages": text}, THREAD)
    ma.forget(store, scope="bob")
    assert "4417" not in str(rows(store, "select output from runs union all select content from reads"))
