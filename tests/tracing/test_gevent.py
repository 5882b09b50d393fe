"""Greenlets and gevent's pools, in programs of their own, since monkey-patching cannot be undone."""

import pytest

from tests.helpers import rows, script, tree_of
from tests.tracing.collectors import http_collector

IMPORT, INIT = "import gevent.pool, gevent.threadpool", "import mechtrace as mt; mt.init('store')"
PATCH = "from gevent import monkey; monkey.patch_all()"
PROGRAM = """
import concurrent.futures, contextvars, threading
import gevent.pool, gevent.threadpool

theirs = contextvars.ContextVar("theirs", default="unset")

def mark(name):
    gevent.sleep(0)
    assert theirs.get() == "unset"
    with mt.step(name):
        return name

class Subclass(gevent.Greenlet):
    def _run(self, name):
        return mark(name)

pool, threads = gevent.pool.Pool(2), gevent.threadpool.ThreadPool(1)
executors = gevent.threadpool.ThreadPoolExecutor(1), concurrent.futures.ThreadPoolExecutor(1)

def agent(user):
    theirs.set("set")
    with mt.run(user, scope=user):
        assert gevent.spawn(mark, f"{user} spawn").get() == f"{user} spawn"
        gevent.spawn_later(0, mark, f"{user} later").get()
        Subclass.spawn(None, f"{user} subclass").get()
        gevent.spawn(lambda: gevent.spawn(mark, f"{user} nested").get()).get()
        pool.map(mark, [f"{user} map"])
        list(pool.imap_unordered(mark, [f"{user} imap"]))
        threads.apply(mark, [f"{user} thread pool"])
        for number, executor in enumerate(executors):
            executor.submit(mark, f"{user} executor {number}").result()
        gevent.spawn(mark, f"{user} left behind")

gevent.joinall([gevent.spawn(agent, user) for user in "ab"], raise_error=True)
pool.apply(mark, ["stray greenlet"])
threads.apply(mark, ["stray job"])
"""
WAYS = ("spawn", "later", "subclass", "nested", "map", "imap", "thread pool", "executor 0", "executor 1")


@pytest.mark.parametrize("start", [(IMPORT, INIT), (INIT, IMPORT), (PATCH, INIT), (INIT, PATCH)])
def test_each_greenlet_and_job_is_in_the_run_that_started_it(start):
    assert "mechtrace:" not in script("\n".join([*start, PROGRAM])).stderr
    assert tree_of("store") == {
        **dict.fromkeys(["a", "b", "stray greenlet", "stray job"]),
        **{f"{user} {way}": user for user in "ab" for way in (*WAYS, "left behind")},
    }


def test_greenlets_and_real_threads_that_trace_at_once_do_not_block_each_other():
    code = """
        from gevent import monkey; monkey.patch_all()
        import sys, gevent.threadpool
        import mechtrace as mt
        mt.init("store", otlp_endpoint=sys.argv[1])
        mark, threads = mt.step("s")(lambda: None), gevent.threadpool.ThreadPool(3)

        def agent():
            with mt.run("r"):
                for _ in range(300):
                    mark()
                    job = threads.spawn(mark)
                    mark()
                    job.get()

        gevent.joinall([gevent.spawn(agent) for _ in range(3)], raise_error=True)
    """
    with http_collector() as collector:
        assert script(code, collector.endpoint).stderr == ""
    assert rows("store", "select spans from runs") == [(901,)] * 3
    assert len(collector.spans) == 3 * 901


def test_gevent_is_left_for_the_program_to_import_even_inside_a_run():
    script("""
        import importlib.machinery, sys
        import mechtrace as mt
        mt.init("store")
        with mt.run("r"):
            assert not {"gevent", "greenlet"} & set(sys.modules)
            import gevent
            gevent.spawn(mt.step("s")(lambda: None)).get()
        assert type(gevent.__loader__) is type(gevent.__spec__.loader) is importlib.machinery.SourceFileLoader
    """)
    assert tree_of("store") == {"r": None, "s": "r"}


def test_what_is_withheld_is_withheld_in_a_greenlet_and_in_a_program_that_gevent_starts():
    done = script("""
        import sys
        import mechtrace as mt
        READ = "mt.memory_read(lambda key: 'kept')('k')"
        with mt.withhold("memory"):
            import gevent.subprocess
            print(gevent.spawn(eval, READ, {"mt": mt}).get(), flush=True)
            gevent.subprocess.run([sys.executable, "-c", f"import mechtrace as mt; print({READ})"])
        print(gevent.spawn(eval, READ, {"mt": mt}).get())
    """)
    assert done.stdout.split() == ["None", "None", "kept"]


def test_a_worker_that_outlives_its_run_does_not_write_in_that_runs_scope():
    script("""
        from gevent import monkey; monkey.patch_all()
        import queue, threading, gevent
        import mechtrace as mt
        mt.init("store")
        jobs = queue.Queue()

        def work(name):
            with mt.memory_write(key=name, content=jobs.get()):
                pass

        with mt.run("first", scope="ann"):
            workers = gevent.spawn(work, "greenlet"), threading.Thread(target=work, args=["thread"])
            workers[1].start()
        with mt.run("second", scope="bob"):
            for worker in workers:
                jobs.put("Bob's pin")
            for worker in workers:
                worker.join()
    """)
    assert rows("store", "select scope from writes") == [("default",)] * 2
    assert tree_of("store")["memory_write thread"] is None
