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
