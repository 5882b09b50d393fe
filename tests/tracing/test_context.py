"""Parent and child across tasks, generators, threads and pools."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import mechtrace as mt
from tests.helpers import rows, tree_of


def mark(name):
    with mt.step(name):
        return name


def test_tasks_side_by_side_keep_their_own_runs(store):
    @mt.step
    async def child(name):
        await asyncio.sleep(0)
        await asyncio.get_running_loop().run_in_executor(None, mark, f"in {name}")

    async def agent(name):
        async with mt.run(name, scope=name):
            await asyncio.gather(child(name), child(name))

    async def main():
        await asyncio.gather(*map(agent, "abc"))

    asyncio.run(main())
    assert sorted(rows(store, "select name, scope from spans where name like 'in %'")) == sorted(
        [(f"in {name}", name) for name in "abc"] * 2
    )
    assert tree_of(store)["in a"] == "child"


def test_a_shared_pool_follows_each_job_and_guesses_for_none(store):
    with ThreadPoolExecutor(1) as executor:
        for name in "ab":
            with mt.run(name), mt.step(f"{name} step"):
                assert executor.submit(mark, f"{name} job").result() == f"{name} job"
        executor.submit(mark, "stray").result()
    with ThreadPool(1) as pool, mt.run("c"):
        pool.map(mark, ["c job"])
    parents = tree_of(store)
    assert [parents[name] for name in ("a job", "b job", "stray", "c job")] == ["a step", "b step", None, "c"]
    assert rows(store, "select name from spans where run_id is null") == [("stray",)]


def test_pools_carry_no_other_context_variable(store):
    variable = contextvars.ContextVar("the application's", default="unset")
    variable.set("set")
    with ThreadPoolExecutor(1) as executor, mt.run("r"):
        assert executor.submit(variable.get).result() == "unset"


def test_a_thread_is_in_its_run_only_while_the_run_is_open(store):
    jobs = queue.Queue()

    def work():
        for job in iter(jobs.get, None):
            job()
            jobs.task_done()

    with mt.run("first"):
        worker = threading.Thread(target=work)
        worker.start()
        jobs.put(lambda: mark("during"))
        jobs.join()
    with mt.run("second"):
        jobs.put(lambda: mark("after"))
        jobs.put(mt.bind(lambda: mark("bound")))
        jobs.put(None)
        worker.join()
    parents = tree_of(store)
    assert [parents[name] for name in ("during", "after", "bound")] == ["first", None, "second"]


def test_a_decorated_generator_does_not_adopt_its_consumer(store):
    @mt.step
    def produce():
        yield mark("inside 1")
        yield mark("inside 2")

    with mt.run("r"):
        for _ in produce():
            mark("consumer")
    assert tree_of(store) == {
        "r": None,
        "produce": "r",
        "inside 1": "produce",
        "inside 2": "produce",
        "consumer": "r",
    }


def stream(name):
    with mt.run(name, scope=name):
        yield mark(f"{name} 1")
        yield mark(f"{name} 2")


def test_interleaved_generators_that_yield_inside_a_block_stay_apart(store):
    for _ in zip(stream("a"), stream("b"), strict=True):
        mark("consumer")
    mark("afterwards")
    assert tree_of(store) == {
        **{"a": None, "b": None, "consumer": None, "afterwards": None},
        **{"a 1": "a", "a 2": "a", "b 1": "b", "b 2": "b"},
    }


def test_a_generator_resumed_in_a_fresh_context_each_time_keeps_its_run(store, caplog):
    """As web frameworks stream a response."""
    chunks = stream("a")
    while contextvars.Context().run(next, chunks, None):
        pass
    assert tree_of(store) == {"a": None, "a 1": "a", "a 2": "a"}
    assert not caplog.records


def test_an_async_generator_lends_its_block_to_its_tasks_but_not_to_its_consumer(store):
    async def task():
        mark("task")

    async def produce():
        with mt.step("produce"):
            await asyncio.create_task(task())
            yield
            mark("later")

    async def main():
        with mt.run("r"):
            async for _ in produce():
                mark("consumer")

    asyncio.run(main())
    assert tree_of(store) == {
        "r": None,
        "produce": "r",
        "task": "produce",
        "later": "produce",
        "consumer": "r",
    }


def test_a_context_manager_made_from_a_generator_encloses_its_body(store):
    @contextlib.contextmanager
    def session():
        with mt.run("r"):
            yield

    with session():
        mark("body")
    assert tree_of(store)["body"] == "r"


def test_a_run_opened_by_a_task_that_outlived_its_run_is_a_new_run(store):
    async def later():
        with mt.run("second"):
            pass

    async def main():
        with mt.run("first"):
            task = asyncio.create_task(later())
        await task

    asyncio.run(main())
    assert sorted(rows(store, "select name from runs")) == [("first",), ("second",)]


def test_one_block_entered_by_several_tasks_gives_a_span_each(store):
    shared = mt.step("shared")

    async def use(name):
        with mt.run(name), shared:
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(use, "abc"))

    asyncio.run(main())
    assert rows(store, "select spans from runs") == [(2,)] * 3


def test_a_worker_task_that_outlives_its_run_causes_no_finding(story):
    async def work(jobs):
        while content := await jobs.get():
            with mt.memory_write(key="pin", content=content):
                jobs.task_done()

    async def main():
        jobs = asyncio.Queue()
        for user, content in (("ann", "The pin of Ann is 1111"), ("bob", "The pin of Bob is 2222")):
            with mt.run(scope=user):
                worker = asyncio.create_task(work(jobs)) if user == "ann" else worker  # noqa: F821
                jobs.put_nowait(content)
                await jobs.join()
        worker.cancel()

    asyncio.run(main())
    for _ in range(3):
        story.read("pin", "The pin of Ann is 1111", user="ann")
        story.read("pin", "The pin of Bob is 2222", user="bob")
    assert story.findings() == []
    assert rows(story.store, "select scope from writes order by start_time") == [("ann",), ("default",)]
