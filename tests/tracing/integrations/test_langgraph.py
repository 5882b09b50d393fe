import asyncio
import json
import os
from pathlib import Path
from typing import TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, PutOp, SearchItem, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from opentelemetry.sdk.trace import TracerProvider

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import ROOT, cli_json, rows, script

os.environ["LANGSMITH_TRACING"] = "false"
EXAMPLE = ROOT / "examples/langgraph_agent.py"
ALICE, BOB = ("memories", "alice"), ("memories", "bob")
ASKED = {"messages": [("user", "Hello"), ("ai", "Hi"), HumanMessage([{"type": "text", "text": "Desk?"}])]}


def runs(store, columns):
    """Naming `reads` in the query itself would cost an audit."""
    return sorted(ma.open(store).sql("from runs").select(columns.split()).rows())


@pytest.fixture
def db(store):
    made_before = InMemoryStore()
    mt.instrument("langgraph")
    mt.instrument("langgraph")
    return made_before


def events(store):
    return rows(store, "select kind, scope, key from spans where kind like 'memory%' order by end_ns")


def kinds(store):
    return set(ma.open(store).audit().findings["kind"])


def graph_of(node, **options):
    return StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile(name="g", **options)


def recall(state, store: BaseStore):
    store.get(ALICE, "desk")
    return {"messages": [GenericFakeChatModel(messages=iter(["Desk 4-117 it is"])).invoke("?")]}


async def drain(stream):
    return [chunk async for chunk in stream]


class Delegating(BaseStore):
    def __init__(self):
        self.inner = InMemoryStore()

    def batch(self, ops):
        return self.inner.batch(ops)

    async def abatch(self, ops):
        return await asyncio.get_running_loop().run_in_executor(None, self.batch, ops)


class Batched(AsyncBatchedBaseStore):
    def __init__(self):
        super().__init__()
        self.inner = InMemoryStore()

    async def abatch(self, ops):
        return await self.inner.abatch(ops)


@pytest.mark.parametrize("kind", [InMemoryStore, Delegating, Batched])
def test_each_call_is_traced_once_in_its_callers_run(store, db, kind):
    def in_a_thread(db):
        db.put(ALICE, "k", {"text": "two"})
        assert db.get(ALICE, "k").value == db.search(ALICE)[0].value == {"text": "two"}
        db.delete(ALICE, "k")
        assert db.batch([GetOp(ALICE, "k")]) == [None]

    async def main():
        with mt.withhold():  # a background task that begins here must not keep withholding
            db = kind()
        with mt.run("async"):
            await db.aput(namespace=ALICE, key="k", value={"text": "one"})
            assert (await db.aget(ALICE, "k")).value == (await db.asearch(ALICE))[0].value == {"text": "one"}
            await db.adelete(ALICE, "k")
            assert await db.abatch([GetOp(ALICE, "k")]) == [None]
            await db.alist_namespaces()
        with mt.run("sync"):
            await asyncio.to_thread(in_a_thread, db)

    asyncio.run(main())
    steps = [("write", "k"), ("read", "k"), ("read", None), ("delete", "k"), ("read", "k")]
    assert events(store) == [(f"memory_{step}", "memories/alice", key) for step, key in steps] * 2
    assert runs(store, "reads writes incomplete") == [(3, 2, False)] * 2


def test_a_later_subclass_with_its_own_get_shows_its_stale_cache(store, db):
    class Caching(InMemoryStore):
        cache = None

        def get(self, namespace, key, **options):
            self.cache = self.cache or super().get(namespace, key, **options)
            return self.cache

    db = Caching()
    for desk in ("4-117", "6-020"):
        db.put(ALICE, "desk", {"text": desk})
        db.get(ALICE, "desk")
    assert len(events(store)) == 4
    assert kinds(store) == {"stale_read"}


def test_a_batch_is_a_span_for_each_operation(store, db):
    db.put(BOB, "old", {"n": 0})
    ops = [PutOp(ALICE, "k", {"n": 1}), PutOp(ALICE, "k", {"n": 2}), GetOp(BOB, "old"), SearchOp(BOB)]
    with mt.withhold():
        assert db.batch(op for op in [*ops, ListNamespacesOp()]) == [None, None, None, [], [BOB]]
    assert db.batch(ops=[]) == []
    assert db.get(ALICE, "k").value == {"n": 2}
    assert len(events(store)) == 6
    assert kinds(store) == set()


@pytest.mark.parametrize(
    "call",
    [
        lambda graph: graph.invoke(ASKED),
        lambda graph: graph.invoke(input=ASKED, version="v2"),
        lambda graph: asyncio.run(graph.ainvoke(ASKED)),
        lambda graph: list(graph.stream(ASKED)),
        lambda graph: list(graph.stream(ASKED, stream_mode="messages")),
        lambda graph: list(graph.stream(ASKED, stream_mode=["updates", "values"], subgraphs=True)),
        lambda graph: asyncio.run(drain(graph.astream(ASKED, stream_mode="updates", version="v2"))),
        lambda graph: asyncio.run(drain(graph.astream_events(ASKED))),
        lambda graph: graph.batch([ASKED]),
    ],
)
def test_the_top_level_call_is_the_run(store, db, call, caplog):
    call(graph_of(graph_of(recall), store=db))
    assert runs(store, "name scope input output reads") == [
        ("g", "memories/alice", "Desk?", "Desk 4-117 it is", 1)
    ]
    assert not caplog.text


def test_a_state_with_no_messages_is_recorded_whole(store, db):
    graph = StateGraph(dict).add_node("n", lambda state: {"n": state["n"] + 1}).add_edge(START, "n").compile()
    assert graph.invoke({"n": 1}) == {"n": 2}
    assert rows(store, "select input, output from runs") == [('{"n":1}', '{"n":2}')]


class Logged(TypedDict, total=False):
    question: str
    answer: str
    log: list
    transcript: str
    first: str


@pytest.mark.parametrize(
    "call",
    [
        lambda graph, *given: graph.invoke(*given),
        lambda graph, *given: asyncio.run(graph.ainvoke(*given, version="v2")),
        lambda graph, *given: list(graph.stream(*given, stream_mode=["updates"], subgraphs=True)),
    ],
)
def test_what_a_checkpoint_carried_over_is_not_the_output(store, db, call):
    def turn(state):
        answer, log = state["question"].upper(), state.get("log", [])
        log.append({"said": answer})
        transcript = state.get("transcript", "") + answer + "\n"
        return {"answer": answer, "log": log, "transcript": transcript, "first": log[0]["said"]}

    graph = StateGraph(Logged).add_node(turn).add_edge(START, "turn").compile(checkpointer=InMemorySaver())
    for question in ("a-17", "b-42"):
        call(graph, {"question": question}, {"configurable": {"thread_id": "t"}})
    outputs = [output for (output,) in rows(store, "select output from runs order by start_time")]
    assert [(output.count("A-17"), output.count("B-42")) for output in outputs] == [(4, 0), (0, 3)]


def test_a_run_takes_its_users_namespace_and_not_a_shared_one(store, db, caplog):
    def run(ops, **configured):
        graph_of(lambda state: [db.batch([op]) for op in ops] and {}).invoke(
            ASKED, {"configurable": configured}
        )

    run([GetOp(("org",), "k"), GetOp(ALICE, "k"), PutOp(("org",), "k", {"n": 1})])
    run([GetOp(("org", "rules"), "k"), PutOp(ALICE, "k", {"n": 1})])
    run([GetOp(("org", "rules", "hr"), "k"), GetOp(BOB, "k")], user_id="bob")
    mt.instrument("langgraph", scope=lambda namespace: namespace[1] if len(namespace) > 1 else None)
    run([GetOp(("org",), "k"), GetOp(BOB, "k")])
    found = [scope for (scope,) in rows(store, "select scope from runs order by start_time")]
    assert (found, caplog.text) == (["memories/alice", "memories/alice", "memories/bob", "bob"], "")


def test_a_streams_consumer_is_outside_its_run_and_may_leave_early(store, db):
    stream = graph_of(recall, store=db).stream(ASKED, stream_mode="values")
    next(stream)
    db.put(BOB, "k", {"n": 1})
    stream.close()
    assert rows(store, "select run_id from spans where key = 'k'") == [(None,)]
    assert rows(store, "select finished, failed, output from runs") == [(True, False, None)]


def test_an_interrupt_is_no_failure_and_an_error_is(store, db):
    graph = graph_of(
        lambda state: {"messages": [("ai", str(1 / interrupt("?")))]}, checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "t"}}
    graph.invoke(ASKED, thread)
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume=0), thread)
    found = rows(store, "select input, failed from runs order by start_time")
    assert found == [("Desk?", False), ("0", True)]


def test_an_open_run_or_trace_is_kept(store, db):
    provider = TracerProvider(shutdown_on_exit=False)
    mt.init(store, tracer_provider=provider)
    graph = graph_of(recall, store=db)
    for outer in (mt.run("mine", scope="a"), provider.get_tracer("app").start_as_current_span("request")):
        with outer:
            graph.invoke(ASKED)
            list(graph.stream(ASKED))
    found = runs(store, "name scope reads")
    assert found == [("mine", "a", 2), ("request", "memories/alice", 2)]


@pytest.mark.parametrize(
    ("scope", "owners"), [(None, ["memories/alice", "memories/bob"]), (lambda ns: ns[1], ["alice", "bob"])]
)
def test_hits_under_a_prefix_link_to_their_writes_and_are_no_leak(store, db, scope, owners):
    mt.instrument("langgraph", scope=scope)
    db.put(ALICE, "k", {"text": "Alice's locker code is 4411"})
    db.put(BOB, "k", {"text": "Bob's parking bay is 902"})
    db.put(("settings", "alice"), "k", {"text": "dark mode"})
    for prefix in (("memories",), ()):
        assert [item.namespace for item in db.search(prefix)][:2] == [ALICE, BOB]
    db.get(ALICE, "k")
    audited = ma.open(store)
    linked = audited.sql(
        "select version_scope, traced, count(*) from reads where found and content not like '%dark%' "
        "group by all order by all"
    )
    assert linked.rows() == [(owners[0], True, 3), (owners[1], True, 2)]
    assert audited.sql("from findings").is_empty()


def test_a_hit_outside_the_prefix_is_a_leak(store, db):
    class Sloppy(InMemoryStore):
        def search(self, prefix, **options):
            return [i for i in super().search(()) if ".".join(i.namespace).startswith(".".join(prefix))]

    db = Sloppy()
    db.put(("user", "10"), "k", {"text": "tea"})
    db.search(("user", "1"))
    assert kinds(store) == {"scope_leak"}


@pytest.mark.parametrize(("minutes", "expected"), [(1, {"lost_write"}), (6, set())])
def test_an_item_that_expires_is_not_lost(story, minutes, expected):
    class Expiring(InMemoryStore):
        supports_ttl, ttl_config = True, {"default_ttl": 5}

    mt.instrument("langgraph")
    db = Expiring()
    db.put(ALICE, "a", {"text": "by default"})
    db.put(ALICE, "b", {"text": "by argument"}, ttl=3)
    story.wait(minutes * 60)
    db._data.clear()
    assert [db.get(ALICE, key) for key in "ab"] == [None, None]
    assert {finding["kind"] for finding in story.findings()} == expected


def test_withhold_and_replace_give_langgraphs_own_types(store, db):
    db.put(ALICE, "desk", {"text": "Desk 4-117", "by": "hr"})
    db.put(ALICE, "tea", {"kind": "Preference", "content": {"content": "tea"}})
    db.put(BOB, "desk", {"text": "Desk 1"})
    with mt.withhold("memory", keys=["desk"]):
        assert db.get(ALICE, "desk") is None
        assert [item.key for item in db.search(ALICE) + db.search(("memories",))] == ["tea", "tea"]
    with mt.replace("memory", {"desk": {"text": "none"}}):
        item = db.get(ALICE, "desk")
        assert (type(item), item.namespace, item.value) == (Item, ALICE, {"text": "none"})
    with mt.replace("memory", {"desk": "Desk 6-020", "tea": "coffee"}):
        found = db.search(ALICE)
    assert [(type(item), item.value) for item in found] == [
        (SearchItem, {"text": "Desk 6-020", "by": "hr"}),
        (SearchItem, {"kind": "Preference", "content": {"content": "coffee"}}),
    ]
    assert db.get(ALICE, "desk") is db._data[ALICE]["desk"]
    assert db.get(ALICE, "desk").value["text"] == "Desk 4-117"


def test_a_holdout_empties_a_graphs_reads(store, db):
    mt.init(store, holdout=1)
    db.put(ALICE, "desk", {"text": "4-117"})
    graph = graph_of(lambda state: {"messages": [("ai", str(db.search(ALICE)))]})
    assert graph.invoke(ASKED)["messages"][-1].text == "[]"


def test_a_refused_write_raises_as_before_and_is_a_failed_span(store, db, forgiving):
    with pytest.raises(ValueError, match="periods"):
        db.put(("a.b",), "k", {"n": 1})
    with pytest.raises(TypeError, match="value"):
        db.put(ALICE, "k")
    assert rows(store, "select kind, failed from spans") == [("memory_write", True)]


def test_blame_skips_writes(store, db, caplog):
    db.put(ALICE, "bad", {"n": 1})

    def attempt():
        db.put(ALICE, "new", {"n": 2})
        asyncio.run(db.adelete(ALICE, "bad"))
        return db.batch([PutOp(ALICE, "bad", None), GetOp(ALICE, "bad")]) == [None, None]

    verdict = ma.blame(attempt)
    assert ([culprit.key for culprit in verdict.culprits], verdict.notes) == (["bad"], [])
    assert [item.key for item in db.search(ALICE)] == ["bad"]
    assert "cannot skip" not in caplog.text


def test_blame_replays_hits_that_are_gone_with_their_namespaces(store, db):
    Path("wide.py").write_text(
        "import mechtrace as mt\n"
        "from langgraph.store.memory import InMemoryStore\n"
        "mt.instrument('langgraph', scope=lambda ns: ns[1] if ns[1:] else None)\n"
        "db = InMemoryStore()\n"
        "def agent(task):\n"
        "    items = [*db.search(('memories',)), *db.search(('notes', 'bob'))]\n"
        "    items.append(db.get(('notes', 'al'), 'c'))\n"
        "    return ' '.join(f\"{'.'.join(i.namespace)}={i.value['n']}\" for i in items if i)\n"
    )
    done = script(f"""
        from wide import agent, db, mt
        mt.init({str(store)!r})
        for n, place in enumerate(["memories al a", "memories bob a", "notes bob b", "notes al c"]):
            db.put(tuple(place.split()[:2]), place[-1], {{"n": n}})
        with mt.run(input="?") as run:
            run.output = agent(None)
        print(run.id)
    """)
    expect = ["memories.al=0", "notes.bob=2", "notes.al=3"]
    verdict = ma.blame_run(
        done.stdout.strip(), "wide:agent", expect=expect, reject="memories.bob=1", store=store
    )
    assert ([(c.scope, c.key) for c in verdict.culprits], verdict.notes) == ([("bob", "a")], [])


def test_langmems_tools_and_manager(store, db):
    from langmem import create_manage_memory_tool, create_memory_store_manager, create_search_memory_tool

    class Extractor(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    fact = AIMessage("", tool_calls=[{"name": "Memory", "args": {"content": "Likes tea"}, "id": "1"}])
    manage = create_manage_memory_tool(ALICE, store=db)
    search = create_search_memory_tool(ALICE, store=db)
    manager = create_memory_store_manager(Extractor(messages=iter([fact])), namespace=BOB, store=db)

    key = manage.invoke({"content": "Desk 4-117"}).split()[-1]
    asyncio.run(manage.ainvoke({"content": "Desk 6-020", "action": "update", "id": key}))
    with mt.replace("memory", {key: "Desk 1"}):
        assert json.loads(search.invoke({"query": "desk"}))[0]["value"] == {"content": "Desk 1"}
    with mt.withhold():
        assert asyncio.run(search.ainvoke({"query": "desk"})) == "[]"
    manage.invoke({"action": "delete", "id": key})
    graph_of(lambda state: manager.invoke(state) and {}).invoke({"messages": [("user", "I like tea")]})

    assert [kind for kind, scope, _ in events(store) if scope == "memories/alice"] == [
        f"memory_{kind}" for kind in ("write", "write", "read", "read", "delete")
    ]
    written = "select r.scope, w.content from writes w join runs r using (run_id) where r.name = 'g'"
    assert rows(store, written) == [("memories/bob", '{"content":{"content":"Likes tea"},"kind":"Memory"}')]


def test_the_example_goes_from_one_line_to_a_finding_and_a_verdict():
    assert script(EXAMPLE.read_text()).stdout.endswith("My desk number is 4-117.\n")
    found = {finding["kind"]: finding for finding in cli_json("audit")["findings"]}
    run = found["stale_use"]["run_ids"][0]
    agent = f"{EXAMPLE}:agent"
    verdict = cli_json("blame", run, "--agent", agent, "--expect", "6-020", "--reject", "4-117", "--yes")
    (culprit,) = verdict["culprits"]
    assert (verdict["outcome"], verdict["notes"]) == ("confirmed", [])
    assert "4-117" in culprit["excerpt"]
    assert found["conflict"]["id"] in culprit["findings"]
