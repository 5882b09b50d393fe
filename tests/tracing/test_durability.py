"""No span is lost to a burst, an exit or a child process, and a failing disk harms only the trace."""

import shutil

import pytest

import mechtrace as mt
from mechtrace._export._inbox import seal
from tests.helpers import rows, script


def test_a_burst_of_200_000_is_whole_even_with_no_clean_exit():
    script("""
        import os, mechtrace as mt
        from concurrent.futures import ThreadPoolExecutor
        mt.init("store")
        def burst(spans):
            for n in range(spans):
                with mt.step("s"):
                    pass
        with mt.run("r"), ThreadPoolExecutor(4) as pool:
            list(pool.map(burst, [170_000, 10_000, 10_000, 10_000]))
        os._exit(0)
    """)
    assert rows("store", "select spans from runs") == [(200_001,)]


def test_a_span_made_by_an_exit_handler_is_kept():
    script("""
        import atexit, mechtrace as mt
        atexit.register(mt.step("last")(lambda: None))
        mt.init("store")
    """)
    assert rows("store", "select name from spans") == [("last",)]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_record_into_the_run_that_gave_them_the_work(method):
    code = """
        import multiprocessing, sys, mechtrace as mt
        from concurrent.futures import ProcessPoolExecutor
        @mt.step
        def work(name): ...
        if __name__ == "__main__":
            mt.init("store")
            context = multiprocessing.get_context(sys.argv[1])
            with mt.run(scope="a"):
                child = context.Process(target=work, args=("a",))
                child.start()
                child.join()
                pool = context.Pool(1)
            with mt.run(scope="b"), pool:
                pool.map(work, ["b", "b"])
            with mt.run(scope="c"), ProcessPoolExecutor(1, context) as executor:
                executor.submit(work, "c").result()
    """
    assert script(code, method).stderr == ""
    assert sorted(rows("store", "select input, scope from spans where name = 'work'")) == [
        *[("a", "a"), ("b", "b"), ("b", "b"), ("c", "c")]
    ]


def test_a_spawned_child_that_cannot_be_given_the_redactor_keeps_only_hashes():
    script("""
        import multiprocessing, mechtrace as mt
        @mt.step
        def work(text): ...
        if __name__ == "__main__":
            mt.init("store", redact=lambda text: text.replace("private", "-"))
            child = multiprocessing.get_context("spawn").Process(target=work, args=("private",))
            child.start()
            child.join()
    """)
    assert rows("store", "select left(input, 7) from spans") == [("sha256:",)]


def test_a_full_disk_drops_with_one_warning_and_marks_the_run():
    done = script("""
        import resource, mechtrace as mt
        mt.init("store")
        with mt.run("r"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, -1))
            for n in range(100):
                with mt.memory_read(key="k") as read:
                    read.returned("v")
            resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        print(mt.flush())
    """)
    assert done.stdout == "False\n"
    assert done.stderr.count("being dropped") == 1
    [(spans, finished, incomplete)] = rows("store", "select spans, finished, incomplete from runs")
    assert (finished, incomplete) == (True, True)
    assert f"{101 - spans} spans were dropped" in done.stderr


def test_a_store_that_cannot_be_made_only_warns(tmp_path, caplog):
    (tmp_path / "file").touch()
    mt.init(tmp_path / "file" / "store")
    assert mt.tool(lambda: "result")() == "result"
    assert len(caplog.records) == 1


def test_a_store_deleted_under_a_running_agent_is_made_again(store):
    mt.step("before")(print)()
    shutil.rmtree(store)
    mt.step("after")(print)()
    assert rows(store, "select name from spans") == [("after",)]


def test_a_file_that_is_sealed_then_folded_then_deleted_loses_and_doubles_nothing(store):
    mt.step("before")(print)()
    [first] = store.glob("inbox/*")
    seal(first)
    mt.step("sealed")(print)()
    assert rows(store, "select count(*) from spans") == [(2,)]
    [second] = store.glob("inbox/*")
    seal(second)
    mt.step("between the fold and the deletion")(print)()
    second.unlink()
    assert rows(store, "select count(*) from spans") == [(3,)]
