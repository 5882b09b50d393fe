import asyncio
import functools
import inspect

import pytest

import mechtrace as mt
from tests.helpers import rows, tree_of


def test_bare_decorators_find_their_fields(store):
    class Memory:
        @mt.memory_write
        def save(self, key, content):
            return "saved"

        @mt.memory_read
        def load(self, key):
            return "v"

        @mt.memory_read
        @staticmethod
        def search(query, limit=3):
            return {"k": "v"}

        @mt.memory_delete
        def forget(self, key): ...

        @mt.memory_delete
        def clear(self): ...

    memory = Memory()
    assert (memory.save("k", content="v"), memory.load("k"), Memory.search("q")) == ("saved", "v", {"k": "v"})
    memory.forget(None)
    memory.clear()
    assert rows(store, "select key, content, clears from writes order by start_time") == [
        *[("k", "v", False), (None, None, False), (None, None, True)]
    ]
    assert rows(store, "select key, content, traced from reads") == [("k", "v", True)] * 2
    assert rows(store, "select query from spans where query is not null") == [("q",)]


def test_a_decorator_can_be_told_where_its_fields_are(store):
    @mt.run("chat", scope="user", input=lambda user, request: request["text"])
    def chat(user, request):
        put(request["text"], "slot")
        add("a fact")
        return "done"

    @mt.memory_write(key="where", content="what", source="notes")
    def put(what, where): ...

    @mt.memory_write(key_from=lambda result: result["id"])
    def add(text):
        return {"id": "m1"}

    chat("alice", {"text": "hello"})
    assert rows(store, "select name, scope, input, output from runs") == [("chat", "alice", "hello", "done")]
    assert rows(store, "select source, key, content from versions order by since") == [
        *[("notes", "slot", "hello"), ("", "m1", "a fact")]
    ]


def test_a_field_function_that_raises_does_not_reach_the_agent(store):
    load = mt.memory_read(key=lambda x: x.missing)(lambda x: "v")
    assert load(1) == "v"
    assert rows(store, "select kind from spans") == [("memory_read",)]


def test_a_tool_records_its_arguments_by_name(store):
    @mt.tool
    def submit(form, *, urgent=False):
        return 7

    assert submit("B-42") == 7
    assert rows(store, "select name, input, output from spans") == [
        ("submit", '{"form":"B-42","urgent":false}', "7")
    ]
    with pytest.raises(TypeError, match="missing 1 required"):
        submit()


def test_each_sort_of_function_keeps_its_sort_and_signature(store):
    def plain(a: int, b: str = "x") -> int:
        """Doc."""

    async def coroutine(a: int): ...

    def generator(a: int):
        yield

    async def async_generator(a: int):
        yield

    for function in (plain, coroutine, generator, async_generator):
        traced = mt.step(function)
        assert inspect.signature(traced) == inspect.signature(function)
        assert (traced.__name__, traced.__doc__) == (function.__name__, function.__doc__)
        for is_sort in (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction):
            assert is_sort(traced) == is_sort(function)


def test_a_generator_keeps_send_throw_close_and_its_return_value(store):
    @mt.step
    def echo():
        try:
            got = yield "first"
            yield got
        except KeyError:
            yield "caught"
        return "end"

    one = echo()
    assert [next(one), one.send("sent"), one.throw(KeyError())] == ["first", "sent", "caught"]
    with pytest.raises(StopIteration, match="end"):
        next(one)
    closed = echo()
    next(closed)
    closed.close()
    assert rows(store, "select failed, output from spans order by start_time") == [
        *[(False, "firstsentcaught"), (False, "first")]
    ]


def test_an_async_generator_keeps_asend_athrow_and_aclose(store):
    cleaned = []

    @mt.memory_read
    async def search(query):
        try:
            yield {"id": (yield {"id": "a", "text": "1"}), "text": "2"}
        except KeyError:
            yield {"id": "c", "text": "3"}
        finally:
            with mt.step("cleanup"):
                cleaned.append(True)

    async def main():
        hits = search("q")
        got = [await anext(hits), await hits.asend("b"), await hits.athrow(KeyError())]
        await hits.aclose()
        abandoned = search("q")
        await anext(abandoned)
        return [hit["id"] for hit in got]

    assert asyncio.run(main()) == ["a", "b", "c"]
    assert cleaned == [True, True]
    assert rows(store, "select key from reads order by start_time, item") == [("a",), ("b",), ("c",), ("a",)]


def test_a_function_decorated_before_init_is_traced_after(tmp_path):
    traced = mt.step("early")(lambda: 1)
    traced()
    mt.init(tmp_path / "s")
    traced()
    assert tree_of(tmp_path / "s") == {"early": None}


def test_an_async_function_behind_a_plain_decorator_is_traced_to_its_end(store):
    async def save(key, content):
        with mt.step("inside"):
            raise OSError

    traced = mt.memory_write(functools.wraps(save)(lambda *args: save(*args)))
    with pytest.raises(OSError), mt.run("r"):  # noqa: PT011
        asyncio.run(traced("k", "v"))
    assert rows(store, "select key, failed from writes") == [("k", True)]
    assert tree_of(store) == {"r": None, "memory_write k": "r", "inside": "memory_write k"}


def test_a_class_and_a_caches_methods_survive_decoration(store):
    assert mt.tool(dict) is dict
    assert mt.tool(functools.cache(abs)).cache_info().hits == 0


def test_a_bare_delete_takes_no_user_for_a_key_and_no_pruning_for_a_clear(store):
    def forget(user_id, slot): ...
    def clear(user_id): ...
    def prune_expired(): ...

    mt.memory_delete(forget)("ann", "k"), mt.memory_delete(clear)("ann"), mt.memory_delete(prune_expired)()
    assert rows(store, "select key, clears from writes order by start_time") == [
        ("k", False),
        (None, True),
        (None, False),
    ]
