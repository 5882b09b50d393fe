"""A user's namespaces are one user's, and nobody else's."""

import uuid
from dataclasses import dataclass

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._audit.stages import buckets
from tests.helpers import ROOT, cli, cli_json, rows, script

EXAMPLE = ROOT / "examples/support_agent.py"
CODE = {"content": "The door code at my cafe is 4417"}


@pytest.fixture
def db(store):
    mt.instrument("langgraph", calls=False)
    return InMemoryStore()


def turn(user, work=lambda: None, reply="Done", **options):
    def node(state):
        work()
        return {"messages": [("ai", reply)]}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    graph.invoke({"messages": "Hello"}, {"configurable": {"user_id": user}}, **options)


def problems(store):
    return sorted(rows(store, "select kind, cause, scope, active from findings where severity <> 'hint'"))


@pytest.mark.parametrize("scope", [None, lambda namespace: namespace[1]])
@pytest.mark.parametrize(
    "read",
    [
        lambda db: db.search(("memories",)),
        lambda db: db.search(("memories", "bob")),
        lambda db: db.get(("memories", "bob"), "door"),
    ],
)
def test_a_run_that_gets_another_users_item_is_a_leak(store, db, read, scope):
    mt.instrument("langgraph", calls=False, scope=scope)
    db.put(("memories", "bob"), "door", CODE)
    turn("alice", lambda: read(db))
    turn("bob", lambda: read(db))
    assert problems(store) == [("scope_leak", "other_user", "alice", True)]


def test_a_leak_is_fixed_once_the_same_request_stays_in_its_users_namespace(store, db):
    turn("bob", lambda: db.put(("memories", "bob"), "door", CODE))
    turn("alice", lambda: db.search(("memories",), query="door"))
    turn("alice", lambda: db.search(("memories", "alice"), query="tea"))
    assert problems(store) == [("scope_leak", "other_user", "alice", True)]
    turn("alice", lambda: db.search(("memories", "alice"), query="door"))
    assert problems(store) == [("scope_leak", "other_user", "alice", False)]


def test_what_is_shared_or_asked_for_on_purpose_is_no_leak(store, db):
    mt.instrument("langgraph", calls=False, shared=[("published", "*")])
    for namespace in (("handbook",), ("published", "bob"), ("chat", "alice", "bob"), ("memories", "bob")):
        turn("bob", lambda: db.put(namespace, "k", {"content": uuid.uuid4().hex}))  # noqa: B023

    def on_purpose():
        for prefix in (("handbook",), ("published",), ("chat",)):
            db.search(prefix)
        with mt.memory_read(key="k", scope="memories/bob", source="langgraph") as read:
            read.returned("given by Bob")

    turn("alice", on_purpose)
    turn(None, lambda: db.search(("memories",)))
    with mt.run("nightly", scope="jobs"):
        db.search(("memories",))
    with mt.run("every user in turn"):
        for user in ("alice", "bob"):
            turn(user, lambda: db.search(("memories", user)))  # noqa: B023
    assert rows(store, "select message from findings where kind = 'scope_leak'") == []


def test_the_user_may_come_from_the_context(store, db):
    @dataclass
    class Context:
        user_id: int

    turn(None, context=Context(7))
    turn(None, context={"user_id": "bo"})
    assert rows(store, "select user_id, scope from runs order by start_time") == [("7", "7"), ("bo", "bo")]


@pytest.mark.parametrize("size", [buckets.SIZE, 1])
def test_a_mistyped_namespace_is_unread_and_a_search_covers_those_below_it(store, db, size, monkeypatch):
    monkeypatch.setattr(buckets, "SIZE", size)
    turn("ana", lambda: db.put(("memory", "ana"), "typo", {"content": "Likes tea"}))
    turn("ana", lambda: db.put(("memories", "ana", "food"), "below", {"content": "Likes figs"}))
    assert problems(store) == []
    for _ in range(3):
        turn("ana", lambda: db.search(("memories", "ana"), filter={"content": "none"}))
    assert problems(store) == [("never_read", "other_namespace", "memory/ana", True)]
    assert [len(ma.open(store).audit(scope=scope).findings) for scope in ("ana", "memory/ana", "bo")] == [
        2,
        1,
        0,
    ]
    assert ma.open(store).audit(scope="ana").runs == 5


def test_two_namespaces_disagree_only_if_a_run_asks_for_both(store, db):
    for space, port in (("shop", 8081), ("blog", 9090)):
        turn("ana", lambda: db.put(("ana", space), space, {"content": f"Staging runs on port {port}"}))  # noqa: B023
    turn("ana", lambda: db.search(("ana", "shop")))
    assert problems(store) == []
    turn("ana", lambda: [db.search(("ana", space)) for space in ("shop", "blog")])
    assert problems(store) == [("conflict", "both_current", "ana/shop", True)]


def test_forget_takes_all_of_a_users_namespaces_and_prune_keeps_whose_they_are(store, db):
    for user in ("anastasia", "bob"):
        for kind in ("profiles", "memories"):
            turn(user, lambda: db.put((kind, user), "k", {"content": f"The {kind} of {user[::-1]}"}))  # noqa: B023
        turn(user, reply=f"Hello {user}")
    db.put(("summaries", "anastasia"), "k", {"content": "A summary of aisatsana"})
    turn("cy", lambda: db.search(("profiles", "anastasia")))
    done = ma.forget(store, scope="anastasia")
    assert (done.runs, len(done.scopes)) == (3, 4)
    left = str(rows(store, "from spans") + rows(store, "from versions"))
    assert ("anastasia" in left, "aisatsana" in left, "memories/bob" in left) == (False, False, True)
    cli("prune", "--older-than", "0d", "--store", store)
    turn("cy", lambda: db.search(("profiles", "bob")))
    assert ("scope_leak", "other_user", "cy", True) in problems(store)


def test_the_support_agents_faults_are_all_found_from_one_line_and_one_is_proved():
    script(EXAMPLE.read_text())
    found = [one for one in cli_json("audit", "--judge", "local")["findings"] if one["severity"] != "hint"]
    assert sorted((one["scope"], one["kind"]) for one in found) == [
        ("cleo", "scope_leak"),
        ("dev", "scope_leak"),
        ("memories/ana", "conflict"),
        ("memories/ana", "stale_use"),
        ("memories/eva", "stale_use"),
        ("memory/ben", "never_read"),
        ("notes/finn", "not_delivered"),
        ("summaries/eva", "stale_copy"),
    ]
    [run] = next(one["run_ids"] for one in found if one["kind"] == "conflict")
    verdict = cli_json("blame", run, "--agent", f"{EXAMPLE}:agent", "--expect", "Antwerp", "--yes")
    assert ["Ghent" in culprit["excerpt"] for culprit in verdict["culprits"]] == [True]


@pytest.mark.parametrize(
    ("user", "label", "writer", "leaks"),
    [
        ("pam", "user_pam", None, True),
        ("al@x.org", "al@x_org", None, True),
        ("7", "7", "7", True),
        ("7", "7", "8", False),
    ],
)
def test_an_id_may_be_respelt_and_a_number_must_be_shown_to_be_one(store, db, user, label, writer, leaks):
    turn(writer, lambda: db.put(("things", label), "k", CODE))
    turn(user)
    turn("8", lambda: db.search(("things",)))
    assert (("scope_leak", "other_user", "8", True) in problems(store)) == leaks


def test_langmems_manager_does_not_make_a_memory_read(store, db):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langmem import create_memory_store_manager

    class Extractor(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    fact = AIMessage("", tool_calls=[{"name": "Memory", "args": {"content": "Likes tea"}, "id": "1"}])
    model = Extractor(messages=iter([fact, *[AIMessage("")] * 3]))
    manager = create_memory_store_manager(model, namespace=("memories", "ana"), store=db)
    for _ in range(4):
        turn("ana")
        manager.invoke({"messages": [("user", "I like tea")]})
    assert (problems(store), len(rows(store, "from runs"))) == (
        [("never_read", "not_consulted", "memories/ana", True)],
        4,
    )
