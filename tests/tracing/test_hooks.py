"""Each private part of another library that the tracer uses is taken away, as a new version might do."""

import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk import trace as sdk

import mechtrace as mt
from mechtrace._core._recorder import Recorder
from mechtrace._integrations._shared import suppress_errors
from tests.helpers import rows, script, tree_of
from tests.tracing.collectors import http_collector

# Loads a module of a real library with some of its names changed.
RENAMING = """
import re, sys
from importlib.machinery import SourceFileLoader

module, names = sys.argv[1:3]
get_code = SourceFileLoader.get_code

def renamed(loader, name):
    if not re.fullmatch(module, name):
        return get_code(loader, name)
    return compile(re.sub(rf"\\b({names})\\b", r"\\1_renamed", loader.get_source(name)), loader.path, "exec")

SourceFileLoader.get_code = renamed
import mechtrace as mt
"""
SDK = r"opentelemetry\.sdk\.trace"


@pytest.mark.parametrize(
    "fields", ["_name", "_context", "_parent", "_start_time", "_end_time", "_attributes|_events|_links|_kind"]
)
def test_spans_are_whole_when_the_sdk_renames_their_fields(fields):
    program = """
from opentelemetry import trace
mt.init("store", otlp_endpoint=sys.argv[3])
with mt.run("r"), mt.step("s"):
    trace.get_current_span().set_attribute("added", 1)
    print(trace.get_current_span().name, f"{trace.get_current_span().get_span_context().span_id:016x}")
"""
    with http_collector() as collector:
        done = script(RENAMING + program, SDK, fields, collector.endpoint)
    assert (done.stderr, [span.name for span in collector.spans]) == ("", ["s", "r"])
    assert tree_of("store") == {"r": None, "s": "r"}
    [(span_id, attributes)] = rows("store", "select span_id, attributes from spans where name = 's'")
    assert (done.stdout.split(), json.loads(attributes)) == (["s", span_id], {"added": 1})


def test_the_quick_span_is_used_with_the_installed_sdk(store):
    with mt.run("r"):
        assert type(trace.get_current_span()).__name__ == "LoneSpan"


def test_an_sdk_that_cannot_be_kept_on_is_said_to_be_off():
    variables = {"OTEL_SDK_DISABLED": "true", "MECHTRACE_ALWAYS_ON": "true"}
    done = script(RENAMING + "mt.init()", SDK, "_disabled", env=variables)
    assert "MECHTRACE_ALWAYS_ON does not work with this version" in done.stderr


def test_a_provider_that_cannot_be_joined_is_named(caplog):
    class Foreign(trace.TracerProvider):
        def get_tracer(self, *args, **kwargs):
            return sdk.TracerProvider().get_tracer("foreign")

    mt.init("store", tracer_provider=Foreign())
    with mt.run("r"):
        pass
    [said] = caplog.messages
    assert "Foreign holds no SDK provider" in said
    assert tree_of("store") == {"r": None}


def test_a_graph_whose_checkpoint_cannot_be_seen_gives_no_old_state_as_its_output():
    program = """
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
mt.init("store")
mt.instrument("langgraph")
graph = StateGraph(dict).add_node("node", lambda state: {"form": "A-17"}).set_entry_point("node")
for name, saver in {"kept": InMemorySaver(), "fresh": None}.items():
    state = graph.compile(saver, name=name).invoke({}, {"configurable": {"thread_id": "t"}})
    assert state == {"form": "A-17"}
"""
    done = script(RENAMING + program, r"langgraph\.pregel\._loop", "_first")
    assert "is not recorded as history or as output: it has no _first" in done.stderr
    assert dict(rows("store", "select name, output from runs")) == {"kept": None, "fresh": '{"form":"A-17"}'}


def test_a_batched_store_whose_task_cannot_be_found_is_named():
    program = """
import asyncio
from langgraph.store.base.batch import AsyncBatchedBaseStore
mt.instrument("langgraph")

class Batched(AsyncBatchedBaseStore):
    def batch(self, ops): ...
    async def abatch(self, ops):
        return [None for _ in ops]

async def main():
    assert await Batched().aget(("u",), "k") is None

asyncio.run(main())
"""
    done = script(RENAMING + program, r"langgraph\.store\.base\.batch", "_task")
    assert "Batched's calls may be recorded twice" in done.stderr


def test_the_openai_sdk_is_left_whole_when_a_module_has_moved():
    done = script("""
        import sys
        import agents.run_internal, mechtrace as mt
        from agents.run import AgentRunner
        sys.modules["agents.run_internal.session_persistence"] = None
        del agents.run_internal.session_persistence
        before = AgentRunner.run
        mt.instrument("openai_agents")
        assert AgentRunner.run is before
    """)
    assert "openai-agents cannot be traced: it has no _session_get_items" in done.stderr


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("import mcp; del mcp.Client.list_tools; mt.instrument('mcp')", "Client.list_tools cannot be traced"),
        ("import gevent; gevent.Greenlet = object", "not carried through this version of gevent"),
        ("import multiprocessing as mp; del mp.current_process()._config", "only if it calls init itself"),
    ],
)
def test_any_other_missing_hook_is_named(change, said):
    assert said in script(f"import mechtrace as mt; {change}; mt.init()").stderr


def broken(*_):
    raise ZeroDivisionError


def integration():
    with suppress_errors("an integration failed"):
        broken()


PLACES = [mt.step("s")(lambda: None), lambda: mt.score("run", 1), integration]


@pytest.mark.parametrize("call", PLACES)
def test_the_tracers_bugs_are_raised_in_these_tests(call, store, monkeypatch):
    monkeypatch.setattr(Recorder, "finish", broken)
    with pytest.raises(ZeroDivisionError):
        call()


@pytest.mark.parametrize("call", PLACES)
def test_a_user_is_only_warned_of_them(call, store, monkeypatch, caplog, forgiving):
    monkeypatch.setattr(Recorder, "finish", broken)
    call()
    assert "(ZeroDivisionError). Your agent is not affected" in caplog.text
