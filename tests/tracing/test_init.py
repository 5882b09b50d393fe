"""What a second `init` keeps, what children inherit, and the switches."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import mechtrace as mt
from mechtrace._api._interventions import Intervention
from mechtrace._core._rerun import Rerun
from tests.helpers import inbox_batches, rows, script, span_in, tree_of
from tests.tracing.collectors import http_collector


def write(key="k"):
    with mt.memory_write(key=key, content="private words"):
        pass


def is_private(store):
    written = b"".join(path.read_bytes() for path in Path(store, "inbox").iterdir())
    assert b"memory_write" in written
    return b"private" not in written


def test_a_bare_call_keeps_every_setting():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with http_collector() as collector:
        options = {"otlp_endpoint": collector.endpoint, "tracer_provider": provider, "clock": lambda: 7}
        mt.init("store", capture="hash", holdout=1, **options)
        mt.init()
        with mt.run("r"):
            write()
        assert mt.flush()
    assert is_private("store")
    assert not Path(".mechtrace").exists()
    assert [span.start_time_unix_nano for span in collector.spans] == [7, 7]
    assert "withheld" in exporter.get_finished_spans()[1].attributes["mechtrace.labels"]


def test_a_bare_call_looks_up_a_default_store_again(monkeypatch):
    mt.init(capture="hash")
    monkeypatch.setenv("MECHTRACE_STORE", "moved")
    mt.init()
    write()
    assert is_private("moved")


@pytest.mark.parametrize(
    ("private", "clear"),
    [({"capture": "hash"}, {"capture": "full"}), ({"redact": lambda text: text[:3]}, {"redact": str})],
)
def test_privacy_lasts_until_a_call_gives_another_value_or_store(private, clear):
    mt.init("first", sample=0, **private)
    mt.init("first")
    write()
    assert is_private("first")
    mt.init("second")
    write()
    assert not is_private("second")
    mt.init("third", **private)
    mt.init("third", **clear)
    write()
    assert not is_private("third")


def test_a_call_with_no_store_changes_only_what_it_gives():
    mt.init("store", capture="hash", sample=0, clock=lambda: 7)
    mt.init(sample=1)
    write()
    assert is_private("store")
    assert span_in(*inbox_batches(Path("store"))).start_time_unix_nano == 7


def test_a_program_that_only_exports_is_given_no_store_and_loses_no_open_span():
    with http_collector() as collector:
        mt.init(False, otlp_endpoint=collector.endpoint)
        with mt.run("r"):
            write()
            mt.init()
        assert mt.flush()
    assert (len(collector.spans), list(Path().iterdir())) == (2, [])


def test_privacy_that_was_asked_for_while_disabled_is_kept(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    mt.init("store", capture="hash")
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    mt.init()
    write()
    assert is_private("store")


@pytest.mark.parametrize(
    ("at_import", "in_main", "store"),
    [
        ("mt.init()", "mt.init('store', capture='hash')", "store"),
        ("mt.instrument('folder', '.')", "mt.init('store', redact=lambda text: text[:3])", "store"),
        ("mt.init('own')", "mt.init('store', capture='hash')", "own"),
    ],
)
def test_a_child_that_calls_init_is_as_private_as_its_parent(at_import, in_main, store):
    script(f"""
        import multiprocessing
        import mechtrace as mt
        {at_import}

        def work():
            mt.init()
            with mt.memory_write(key="k", content="private words"):
                pass

        if __name__ == "__main__":
            {in_main}
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start()
            child.join()
    """)
    assert is_private(store)


def test_a_disabled_sdk_is_said_once(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    mt.init("store")
    mt.init()
    write()
    [said] = caplog.messages
    assert "OTEL_SDK_DISABLED" in said
    assert "MECHTRACE_ALWAYS_ON=true" in said
    assert not Path("store").exists()


@pytest.mark.parametrize("has_provider", [False, True])
def test_it_can_stay_on_beside_a_disabled_sdk(has_provider, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("MECHTRACE_ALWAYS_ON", "true")
    with http_collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint)
        mt.init("store", tracer_provider=TracerProvider() if has_provider else None)
        with mt.run("r"), mt.step("s"):
            trace.get_current_span().set_attribute("added", 1)
        assert mt.flush()
    assert tree_of("store") == {"r": None, "s": "r"}
    assert json.loads(rows("store", "select attributes from spans where name = 's'")[0][0]) == {"added": 1}
    assert (len(collector.spans), caplog.messages) == (2, [])


def test_it_stays_on_in_children():
    code = """
        import multiprocessing, subprocess, sys
        import mechtrace as mt

        def mark(name):
            with mt.step(name):
                pass

        if __name__ == "__main__":
            mt.init("store")
            with mt.run("r"):
                for method in ("fork", "spawn"):
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        pool.apply(mark, [method])
            program = "import mechtrace as mt; mt.init('store'); mt.step('program')(lambda: 0)()"
            subprocess.run([sys.executable, "-c", program])
    """
    assert script(code, env={"OTEL_SDK_DISABLED": "true", "MECHTRACE_ALWAYS_ON": "true"}).stderr == ""
    assert tree_of("store") == {"r": None, "fork": "r", "spawn": "r", "program": None}


def test_threads_and_pools_can_be_left_unpatched():
    script("""
        import sys, threading, gevent
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        from multiprocessing.pool import Pool

        def methods():
            return threading.Thread.start, ThreadPoolExecutor.submit, ProcessPoolExecutor.submit, Pool.map

        import mechtrace as mt
        before = methods(), list(sys.meta_path)
        mt.init("store", propagate=False)
        mt.init("store")
        assert (methods(), sys.meta_path) == before
        with mt.withhold("memory"), mt.run("r"), ThreadPoolExecutor() as pool:
            pool.submit(mt.step("plain")(lambda: 0)).result()
            pool.submit(mt.bind(mt.step("bound")(lambda: 0))).result()
            gevent.spawn(mt.step("greenlet")(lambda: 0)).get()
        assert methods() == before[0]
    """)
    assert tree_of("store") == {"r": None, "plain": None, "bound": "r", "greenlet": None}


def test_earlier_patches_carry_nothing_once_they_are_turned_off_except_in_a_rerun(store):
    mt.init(store, propagate=False)
    with mt.run("r"):
        thread = threading.Thread(target=mt.step("s")(lambda: 0))
        thread.start()
        thread.join()
    assert tree_of(store) == {"r": None, "s": None}
    with Intervention((), Rerun(read_only=True)), ThreadPoolExecutor() as pool:
        assert not pool.submit(mt.writes_allowed).result()
