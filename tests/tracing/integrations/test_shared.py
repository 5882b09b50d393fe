import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._integrations._shared import chosen_scope, joining_run, skippable, within_run
from mechtrace._integrations._wrapping import trace_method
from tests.helpers import rows, tree_of


def runs(store, columns):
    """Naming `reads` in the query itself would cost an audit."""
    return sorted(ma.open(store).sql("from runs").select(columns.split()).rows())


@pytest.fixture
def application(tmp_path):
    provider = TracerProvider(shutdown_on_exit=False)
    mt.init(tmp_path / "store", tracer_provider=provider)
    return provider.get_tracer("application")


def read(scope=None):
    with within_run("call", scope=scope) as run, mt.memory_read(key="k") as block:
        return run, block.returned("text")


def test_a_call_with_no_run_is_one(store):
    with within_run("call", scope="alice", input="hi") as run:
        run.output = "hello"
    with pytest.raises(KeyError), within_run("broken"):
        raise KeyError
    assert rows(store, "select name, scope, input, output, failed from runs order by start_time") == [
        ("call", "alice", "hi", "hello", False),
        ("broken", "default", None, None, True),
    ]


def test_an_open_run_is_kept_with_its_scope(store):
    with mt.run("mine", scope="alice"):
        assert read("bob")[0] is None
    assert runs(store, "name scope reads") == [("mine", "alice", 1)]


def test_a_run_with_no_scope_takes_the_first_that_it_learns(store):
    with within_run("outer"):
        for scope in (None, "alice", "bob"):
            read(scope)
    assert runs(store, "scope reads incomplete") == [("alice", 3, False)]
    assert rows(store, "select distinct scope from spans") == [("alice",)]


def test_a_task_that_outlives_its_run_gets_a_new_one(store):
    async def main():
        with mt.run("first"):
            late = asyncio.create_task(asyncio.to_thread(read, "bob"))
        await late

    asyncio.run(main())
    assert runs(store, "name reads") == [("call", 1), ("first", 0)]


def test_before_init_nothing_happens():
    assert read("alice") == (None, "text")


def test_joining_begins_no_run(store):
    with joining_run("alice") as joined, mt.memory_write(key="k", content="v", scope="alice"):
        assert not joined
    assert rows(store, "select scope, run_id from spans") == [("alice", None)]


def test_the_enclosing_trace_is_the_run(application, tmp_path):
    for user in ("alice", "bob"):
        with application.start_as_current_span("POST /chat"):
            with application.start_as_current_span("recall"):
                assert read(user)[0] is None
            read("team")
    found = runs(tmp_path / "store", "name scope reads spans finished incomplete")
    assert found == [("POST /chat", user, 2, 4, True, False) for user in ("alice", "bob")]
    assert tree_of(tmp_path / "store")["recall"] == "POST /chat"


def test_concurrent_traces_are_separate_runs_and_fail_with_their_root(application, tmp_path):
    async def request(user):
        with application.start_as_current_span("request"):
            for _ in range(2):
                await asyncio.to_thread(read, user)
            if user == "bob":
                raise KeyError

    async def main():
        await asyncio.gather(request("alice"), request("bob"), return_exceptions=True)

    asyncio.run(main())
    found = runs(tmp_path / "store", "scope reads failed")
    assert found == [("alice", 2, False), ("bob", 2, True)]


def test_a_holdout_covers_the_whole_enclosing_trace(tmp_path):
    provider = TracerProvider(shutdown_on_exit=False)
    mt.init(tmp_path / "store", tracer_provider=provider, holdout=1)
    with provider.get_tracer("application").start_as_current_span("request"):
        assert [read("alice")[1], read("alice")[1]] == [None, None]
    assert rows(tmp_path / "store", "select labels ->> 'holdout' from runs") == [("withheld",)]


def test_a_scope_function_that_fails_or_declines_leaves_the_default(caplog):
    assert chosen_scope(lambda a, b: a + b, "own", "x", "y") == "xy"
    assert chosen_scope(None, "own") == chosen_scope(lambda: None, "own") == "own"
    assert not caplog.text
    assert chosen_scope(lambda: 1 / 0, "own") == "own"
    assert "scope= failed" in caplog.text


@pytest.mark.parametrize(("mark", "warned"), [(skippable, False), (lambda block: block, True)])
def test_blame_warns_only_of_writes_that_cannot_be_skipped(store, caplog, mark, warned):
    def attempt():
        with mark(mt.memory_write(key="k", content="v")):
            return 0

    ma.blame(attempt)
    assert ("cannot skip a write" in caplog.text) == warned


@pytest.mark.parametrize("fails", ["before", "after"])
def test_a_tracer_that_fails_does_not_reach_the_agent(store, caplog, fails, forgiving):
    class Store:
        def get(self, key):
            return {"k": "v"}[key]

    @contextlib.contextmanager
    def tracer(call):
        assert fails != "before"
        try:
            yield
        finally:
            raise RuntimeError

    trace_method(Store, "get", tracer)
    assert Store().get("k") == "v"
    with pytest.raises(KeyError):
        Store().get("other")
    assert "Store.get could not be traced" in caplog.text


def test_a_stores_calls_of_itself_are_not_traced_even_in_a_pool(store):
    class Store:
        def get(self, depth):
            with ThreadPoolExecutor() as pool:
                return pool.submit(self.get, depth - 1).result() if depth else "v"

    seen = []
    for _ in range(2):
        trace_method(Store, "get", lambda call: contextlib.nullcontext(seen.append(call.args)))
    assert [Store().get(2), Store().get(1)] == ["v", "v"]
    assert seen == [(2,), (1,)]
