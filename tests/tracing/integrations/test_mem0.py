import asyncio
import inspect
import runpy
import time
from unittest import mock

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import ROOT, Story, cli_json, rows, script

EXAMPLE = ROOT / "examples/mem0_agent.py"
ALICE = {"user_id": "alice"}


@pytest.fixture(scope="module")
def example():
    """Its scripted models. It also turns mem0's telemetry off, so mem0 is imported only after it."""
    with mock.patch.object(mt, "instrument"):
        names = runpy.run_path(str(EXAMPLE))
    yield names
    names["home"].cleanup()


class Waiting:
    def __init__(self, memory):
        self.memory = memory

    def __getattr__(self, name):
        found = getattr(self.memory, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *args, **kwargs: asyncio.run(found(*args, **kwargs))


def made(example, kind):
    import mem0

    made_before = getattr(mem0, kind).from_config(example["config"])
    mt.instrument("mem0")
    mt.instrument("mem0")
    return Waiting(made_before)


@pytest.fixture(params=["Memory", "AsyncMemory"])
def either(request, example, store):
    return made(example, request.param)


@pytest.fixture
def memory(example, store):
    return made(example, "Memory")


def add(memory, text, **ids):
    return memory.add(text, **(ids or ALICE))["results"][0]["id"]


def texts(result):
    return [record["memory"] for record in result["results"]]


def events(store):
    query = "select kind[8:], scope, key from spans where kind like 'memory%' order by end_ns"
    return rows(store, query)


def kinds(store):
    return set(ma.open(store).audit().findings["kind"])


def test_each_call_is_in_its_users_scope_and_a_read_is_a_run(store, either, caplog):
    key = add(either, "Desk 4-117")
    either.search("desk", filters=ALICE)
    either.get_all(filters={"user_id": " alice "})
    for call in (
        lambda: either.get(key),
        lambda: either.update(key, "Desk 6-020"),
        lambda: either.update(memory_id=key, metadata={"floor": 6}),
        lambda: either.delete(key),
    ):
        with mock.patch.dict("mechtrace._integrations.mem0._owners", clear=True):  # as in a new process
            assert call()
    assert either.get(key) is None
    steps = ["write", "read", "read", "read", "write", "write", "delete", "read"]
    assert events(store) == [(step, "alice", None if n in (1, 2) else key) for n, step in enumerate(steps)]
    assert rows(store, "select scope from runs") == [("alice",)] * 4
    audited = ma.open(store)
    assert sorted(audited.sql("from versions")["content"]) == ["Desk 4-117", "Desk 6-020"]
    assert audited.sql("from findings").is_empty()
    assert "mechtrace" not in caplog.text


def test_add_records_what_it_did_and_no_reads(store, either):
    both = [{"role": "user", "content": "Likes tea"}, {"role": "user", "content": "Has a cat"}]
    with mt.run("chat", scope="alice"):
        keys = [record["id"] for record in either.add(both, infer=False, **ALICE)["results"]]
        assert either.add("Likes tea", **ALICE) == {"results": []}
    assert events(store) == [("write", "alice", key) for key in keys]
    assert rows(store, "select name from runs") == [("chat",)]


def test_updates_and_deletes_that_add_reports_are_recorded_as_such(store, memory):
    done = [
        {"id": str(n), "memory": "m", "event": e} for n, e in enumerate(["ADD", "UPDATE", "DELETE", "NONE"])
    ]
    # The installed mem0 only ever adds, so its other events are scripted.
    with mock.patch.object(memory.memory, "_add_to_vector_store", return_value=done):
        memory.add("text", agent_id="bot", run_id="r")
    assert events(store) == [
        (step, "bot/run:r", str(n)) for n, step in enumerate(["write", "write", "delete"])
    ]


def test_an_add_that_raises_is_a_failed_write(store, memory):
    from mem0.exceptions import LLMError

    with mock.patch.object(memory.llm, "generate_response", side_effect=OSError), pytest.raises(LLMError):
        add(memory, "Desk 4-117")
    with pytest.raises(ValueError, match="filters"):
        memory.search("desk", user_id="alice")
    assert kinds(store) == {"failed_write"}


def test_clearing_ends_just_what_was_deleted(store, either):
    for text, ids in {"a": "al", "b": "al x", "c": "bo x", "d": "bo y", "e": "cy y", "f": "cy"}.items():
        add(either, text, **dict(zip(("user_id", "agent_id"), ids.split(), strict=False)))
    for name, clear in {
        "both": lambda: either.delete_all(user_id="al", agent_id="x"),
        "agent": lambda: either.delete_all(agent_id="y"),
        "user": lambda: either.delete_all("al"),
        "reset": either.reset,
    }.items():
        with mt.run(name):
            clear()
    ended = "select content, name from versions v join runs r on r.run_id = v.ended_run_id"
    by = {"a": "user", "b": "both", "c": "reset", "d": "agent", "e": "agent", "f": "reset"}
    assert dict(rows(store, ended)) == by


def test_a_search_by_agent_links_to_each_users_memory_and_is_no_leak(store, memory):
    add(memory, "Alice's locker code is 4411", user_id="alice", agent_id="bot")
    add(memory, "Bob's parking bay is 902", user_id="bob", agent_id="bot")
    assert len(texts(memory.get_all(filters={"agent_id": "bot"}))) == 2
    assert len(texts(memory.search("is", filters={"user_id": "*", "agent_id": "bot"}))) == 2
    linked = (
        "select v.scope, count(*) from reads join versions v using (version_id) group by all order by all"
    )
    audited = ma.open(store)
    assert audited.sql(linked).rows() == [("alice/agent:bot", 2), ("bob/agent:bot", 2)]
    assert audited.sql("from findings").is_empty()


def test_seeding_and_memories_that_are_filtered_apart_are_no_fault(store, memory):
    for text in ("Likes tea", "Has a dog", "Works in Oslo", "Plays cello", "Drives a Volvo", "Is tall"):
        add(memory, text, user_id="seed")
    apart = [
        ("The hotel room is 4-117", {"run_id": "paris"}),
        ("The hotel room is 6-020", {"run_id": "rome"}),
        ("Is allergic to peanuts and shellfish", {"agent_id": "chef"}),
        ("Is allergic to peanuts and shellfish", {"agent_id": "coach"}),
    ]
    for text, ids in apart:
        add(memory, text, **ALICE, **ids)
    for text, ids in apart:
        assert texts(memory.search(text, filters=ALICE | ids)) == [text]
    assert len(texts(memory.get_all(filters=ALICE))) == 4
    audited = ma.open(store)
    assert audited.sql("select kind from findings").rows() == []
    assert audited.sql("select traced, count(*) from reads where found group by all").rows() == [(True, 8)]
    assert audited.sql("select scope from runs").rows() == [("alice",)] * 5


def test_a_hit_that_the_filter_should_have_kept_out_is_a_leak(store, memory):
    add(memory, "Likes tea", user_id="bob")
    with mock.patch.object(memory.vector_store, "_create_filter", return_value=None):
        assert texts(memory.search("tea", filters=ALICE)) == ["Likes tea"]
    assert kinds(store) == {"scope_leak"}


def test_a_scope_function_is_given_the_ids(store, memory):
    mt.instrument("mem0", scope=lambda ids: f"{ids['agent_id']}/{ids['user_id']}")
    key = add(memory, "Likes tea", user_id="alice", agent_id="bot")
    memory.get(key)
    memory.delete_all(user_id="alice")
    assert events(store) == [(step, "bot/alice", key) for step in ("write", "read", "delete")]


def test_an_expired_memory_is_not_unread(example, tmp_path):
    story = Story(tmp_path / "store")
    story.now = time.time_ns()
    memory = made(example, "Memory")
    add(memory, "Out of office", expiration_date="2020-01-01", **ALICE)
    tea = add(memory, "Likes tea", expiration_date="2200-01-01", **ALICE)
    story.idle(user="alice")
    assert [finding["key"] for finding in story.findings("never_read")] == [tea]


def test_withhold_replace_and_holdout(store, either):
    desk = add(either, "Desk 4-117")
    add(either, "Desk lamp")
    whole = either.get(desk)
    with mt.withhold("memory", keys=[desk]):
        assert either.get(desk) is None
        assert texts(either.search("desk", filters=ALICE)) == ["Desk lamp"]
    with mt.replace("memory", {desk: "Desk 1"}):
        assert either.get(desk) == whole | {"memory": "Desk 1"}
        assert sorted(texts(either.get_all(filters=ALICE))) == ["Desk 1", "Desk lamp"]
    assert either.get(desk) == whole
    mt.init(store, holdout=1)
    assert either.get_all(filters=ALICE) == {"results": []}


def test_blame_skips_every_write(store, either):
    bad = add(either, "Desk 4-117")

    def attempt():
        new = add(either, "Likes tea")
        assert either.update(new, "Likes coffee")["message"]
        assert either.delete(bad)["message"]
        assert either.delete_all("alice")["message"]
        either.reset()
        return either.get(bad) is None

    verdict = ma.blame(attempt)
    assert ([culprit.key for culprit in verdict.culprits], verdict.notes) == ([bad], [])
    assert texts(either.get_all(filters=ALICE)) == ["Desk 4-117"]


def test_the_example_goes_from_one_line_to_a_finding_and_a_verdict():
    assert script(EXAMPLE.read_text()).stdout.endswith("My expense form is A-17.\n")
    (finding,) = [finding for finding in cli_json("audit")["findings"] if finding["kind"] == "conflict"]
    run, agent = finding["run_ids"][-1], f"{EXAMPLE}:agent"
    verdict = cli_json("blame", run, "--agent", agent, "--expect", "B-42", "--reject", "A-17", "--yes")
    (culprit,) = verdict["culprits"]
    assert (verdict["outcome"], verdict["notes"]) == ("confirmed", [])
    assert (culprit["excerpt"], culprit["findings"]) == ("My expense form is A-17.", [finding["id"]])


def test_a_wrong_or_forgotten_user_id_is_a_leak_unless_that_user_is_shared(store, memory):
    mt.instrument("mem0", shared=["team"])
    for user in ("bob", "team"):
        with mt.run("chat", scope=user):
            add(memory, f"The door code of {user} is 4417", user_id=user, agent_id="bot")
    for user, filters in {
        "al": {"user_id": "bob"},
        "cy": {"agent_id": "bot"},
        "di": {"user_id": "team"},
    }.items():
        with mt.run("chat", scope=user):
            memory.get_all(filters=filters)
    assert sorted(rows(store, "select scope from findings where kind = 'scope_leak'")) == [("al",), ("cy",)]
