"""A decorated function of `__main__` travels by value, as joblib, Ray, Dask and Spark send it."""

import json

import pytest

from tests.helpers import rows, script

PROGRAM = """
    import asyncio, inspect, json, pickle, sys
    import cloudpickle, joblib
    import mechtrace as mt

    def double(key):
        return key * 2

    async def awaited(key):
        return key * 2

    def yielded(key):
        yield key * 2

    def call(function, key):
        result = function(key)
        return asyncio.run(result) if inspect.iscoroutine(result) else "".join(result)

    if sys.argv[2] == "on":
        mt.init(sys.argv[1])
    decorators = [mt.tool, mt.step, mt.llm, mt.memory_read, mt.memory_write, mt.skill_read, mt.run]
    functions = [decorate(function) for decorate in decorators for function in (double, awaited, yielded)]
    copied = [call(pickle.loads(cloudpickle.dumps(function)), "ab") for function in functions]
    sent = joblib.Parallel(n_jobs=2)(joblib.delayed(call)(function, "ab") for function in functions)
    print(json.dumps(copied + sent))
"""


@pytest.mark.parametrize("tracing", ["on", "off"])
def test_a_pickled_function_gives_its_result(tmp_path, tracing):
    assert json.loads(script(PROGRAM, tmp_path / "s", tracing).stdout) == ["abab"] * 42
    if tracing == "on":
        assert rows(tmp_path / "s", "select distinct output from spans where tool_name = 'double'") == [
            ("abab",)
        ]


REUSED_WORKERS = """
    import sys
    import joblib
    import mechtrace as mt

    @mt.memory_write
    def save(key, content):
        pass

    if __name__ == "__main__":
        mt.init(sys.argv[1])
        for user in ("alice", "bob"):
            with mt.run(scope=user):
                joblib.Parallel(2, backend=sys.argv[2])(joblib.delayed(save)(n, user) for n in range(20))
"""


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_a_joblib_job_is_in_the_run_that_sent_it(tmp_path, backend):
    script(REUSED_WORKERS, tmp_path / "s", backend)
    counted = "select scope, content, count(*) from writes group by all order by all"
    assert rows(tmp_path / "s", counted) == [("alice", "alice", 20), ("bob", "bob", 20)]


EARLY_WORKER = """
    import sys
    from concurrent.futures import ProcessPoolExecutor
    import mechtrace as mt

    @mt.tool
    def echo(text):
        return text

    if __name__ == "__main__":
        mt.init(sys.argv[1])
        with ProcessPoolExecutor(1) as pool:
            pool.submit(echo, "early").result()
            mt.init(**{"capture": "hash"} if sys.argv[2] == "capture" else {"redact": lambda text: "gone"})
            pool.submit(echo, "private").result()
"""


@pytest.mark.parametrize("setting", ["capture", "redact"])
def test_a_worker_that_began_earlier_keeps_no_private_text(tmp_path, setting):
    script(EARLY_WORKER, tmp_path / "s", setting)
    outputs = rows(tmp_path / "s", "select left(output, 7) from spans order by start_ns")
    assert outputs == [("early",), ("sha256:",)]
