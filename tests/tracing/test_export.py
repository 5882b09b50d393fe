import socket
from pathlib import Path

import pytest

import mechtrace as mt
from tests.helpers import rows, script
from tests.tracing.collectors import grpc_collector, http_collector

BURST = """
    import sys, mechtrace as mt
    mt.init("store")
    with mt.run("r"):
        for n in range(int(sys.argv[1]) - 1):
            with mt.memory_read(key=f"k{n}") as read:
                read.returned("v")
"""


@pytest.mark.parametrize(("start", "protocol"), [(http_collector, "http/protobuf"), (grpc_collector, "grpc")])
def test_the_standard_variables_send_a_burst_whole_by_exit(start, protocol):
    with start() as collector:
        variables = {"ENDPOINT": collector.endpoint, "PROTOCOL": protocol, "HEADERS": "x-team=blue"}
        script(BURST, 10_000, env={f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()})
    assert len({span.span_id for span in collector.spans}) == 10_000
    assert collector.headers["x-team"] == "blue"
    assert rows("store", "select count(*) from spans") == [(10_000,)]


def test_with_no_store_it_only_exports():
    with http_collector() as collector:
        mt.init(store=False, otlp_endpoint=collector.endpoint)
        with mt.memory_write(key="k", content="c"):
            pass
        assert mt.flush()
    attributes = {pair.key: pair.value.string_value for pair in collector.spans[0].attributes}
    assert (attributes["gen_ai.operation.name"], attributes["gen_ai.memory.record.id"]) == (
        "upsert_memory",
        "k",
    )
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("protocol", "listens"), [("http/protobuf", False), ("http/protobuf", True), ("grpc", True)]
)
def test_a_dead_or_silent_collector_neither_raises_nor_holds_up_exit(protocol, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        variables = {
            "ENDPOINT": f"http://127.0.0.1:{dead.getsockname()[1]}",
            "PROTOCOL": protocol,
            "TIMEOUT": "600",
        }
        env = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}
        done = script(BURST + "    print(mt.flush())", 2000, env=env, timeout=60)
    assert done.stdout == "False\n"
    assert rows("store", "select count(*) from spans") == [(2000,)]


@pytest.mark.parametrize(("start", "protocol"), [(http_collector, "http/protobuf"), (grpc_collector, "grpc")])
def test_forked_children_export_too(start, protocol):
    code = """
        import multiprocessing, sys, mechtrace as mt
        mt.init(False, otlp_endpoint=sys.argv[1], otlp_protocol=sys.argv[2])
        @mt.step
        def work(n): ...
        work(0)
        mt.flush()
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=work, args=(1,))
        child.start()
        child.join()
        assert child.exitcode == 0
        with fork.Pool(2) as pool:
            pool.map(work, range(4))
    """
    with start() as collector:
        script(code, collector.endpoint, protocol)
    assert len({span.span_id for span in collector.spans}) == len(collector.spans) == 6
