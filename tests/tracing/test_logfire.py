"""The real Logfire, whose provider is a proxy. It caps the SDK's version, so it is installed apart."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.helpers import ROOT, rows, tree_of

PYTHON = ROOT / ".venv" / "logfire" / "bin" / "python"
START = """
import json, logfire, mechtrace as mt
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

exporter = InMemorySpanExporter()
exporter.shutdown = lambda: None  # configuring again shuts the earlier processors down

def configure(**options):
    processors = [SimpleSpanProcessor(exporter)]
    logfire.configure(send_to_logfire=False, console=False, additional_span_processors=processors, **options)

def turn():
    with logfire.span("request"), mt.run("run"), logfire.span("model"), mt.tool("tool"):
        logfire.info("log")

def init():
    mt.init("store")
"""
END = """
spans = [s for s in exporter.get_finished_spans() if s.attributes.get("logfire.span_type") != "pending_span"]
names = {span.context.span_id: span.name for span in spans}
print(json.dumps({span.name: span.parent and names.get(span.parent.span_id) for span in spans}))
"""
WHOLE = {"run": None, "model": "run", "tool": "model", "log": "tool"}


def logfires_tree(code, **variables):
    assert PYTHON.exists(), "`make test` installs Logfire in .venv/logfire"
    Path("program.py").write_text(START + textwrap.dedent(code) + END)
    env = {name: value for name, value in os.environ.items() if not name.startswith("LOGFIRE_")}
    env |= {"PYTHONPATH": str(ROOT / "tracing"), "HOME": str(Path.cwd()), **variables}
    done = subprocess.run([PYTHON, "program.py"], capture_output=True, text=True, timeout=120, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "start", ["configure(); init()", "init(); configure()", "configure(); init(); configure()"]
)
def test_each_side_gets_the_others_spans(start):
    assert logfires_tree(f"{start}; turn()") == WHOLE | {"request": None, "run": "request"}
    assert tree_of("store") == WHOLE


@pytest.mark.parametrize("start", ["configure(); init()", "init(); configure()"])
def test_both_sides_follow_a_job_into_a_pool(start):
    theirs = logfires_tree(f"""
        from concurrent.futures import ThreadPoolExecutor
        {start}
        with ThreadPoolExecutor() as pool, logfire.span("request"):
            with mt.run("run"):
                pool.submit(mt.tool("tool")(lambda: 0)).result()
            pool.submit(logfire.info, "log").result()
    """)
    assert theirs == {"request": None, "run": "request", "tool": "run", "log": "request"}
    assert tree_of("store") == {"run": None, "tool": "run"}


def test_a_logfire_trace_is_the_run_of_an_integration():
    Path("notes").mkdir()
    Path("notes/form.md").write_text("Use form B-42")
    logfires_tree("""
        init(); configure(); mt.instrument("folder", "notes")
        with logfire.span("request"):
            open("notes/form.md").read()
    """)
    assert rows("store", "select name, reads from runs") == [("request", 1)]


@pytest.mark.parametrize(
    ("code", "theirs"),
    [
        ("configure(sampling=logfire.SamplingOptions(head=0)); turn()", set()),
        ("configure()\nwith logfire.suppress_instrumentation(): turn()", set()),
        ("configure(); logfire.suppress_scopes('mechtrace'); turn()", {"request", "model", "log"}),
    ],
)
def test_the_store_gets_the_spans_that_logfire_leaves_out(code, theirs):
    assert set(logfires_tree(f"init(); {code}")) == theirs
    assert rows("store", "select name from runs") == [("run",)]
    assert tree_of("store")["tool"] == ("model" if theirs else "run")


def test_mechtrace_can_stay_on_where_logfire_is_disabled():
    variables = {"OTEL_SDK_DISABLED": "true", "MECHTRACE_ALWAYS_ON": "true"}
    assert logfires_tree("configure(); init(); turn()", **variables) == {}
    assert tree_of("store") == {"run": None, "tool": "run"}
