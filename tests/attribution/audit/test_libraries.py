"""Spans in the shapes that OpenLLMetry, Google ADK and Strands give them."""

import json
import random
import shutil

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import mechtrace_attribution as ma
from mechtrace_attribution._audit.stages import buckets
from tests.attribution.audit.tangle import results
from tests.attribution.audit.test_conventions import NEW, OLD, Agent, findings, messages, search, write

ADK, USER = "gcp.vertex.agent.", "traceloop.association.properties.user_id"
MAPPING = """\
tools:
  save: {kind: memory_write, key: title, content: body}
  get: {kind: memory_read, key: title, empty: No such note}
"""
dumps = json.dumps


class Libraries(Agent):
    def limit(self, **limits):
        provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(**limits))
        provider.add_span_processor(SimpleSpanProcessor(self.ended))
        self.tracer = provider.get_tracer("app")

    def entity(self, kind, name, given, returned, **more):
        attributes = {"span.kind": kind, "entity.name": name}
        attributes |= {"entity.input": dumps(given), "entity.output": dumps(returned)}
        return self.span(f"{name}.{kind}", {f"traceloop.{k}": v for k, v in attributes.items()} | more)

    def strands(self, operation, *events, **attributes):
        named = {"gen_ai.operation.name": operation, "gen_ai.system": "strands-agents"}
        with self.span(operation, named | attributes) as span:
            for name, content in events:
                span.add_event(name, {"message" if name == "gen_ai.choice" else "content": content})

    def recalled(self, user):
        """Opens a run that has read what an earlier one wrote."""
        self.run(user, write(OLD))
        return self.op("invoke_agent", {"user.id": user})


@pytest.fixture
def agent(tmp_path):
    return Libraries(tmp_path / "store")


def blocks(*texts):
    return dumps([{"text": text} for text in texts])


def serialised(kind, content):
    return {"lc": 1, "type": "constructor", "kwargs": {"content": content, "type": kind}}


def turn(role, *parts):
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def call_llm(*contents, reply="Done", **config):
    request = {"model": "m", "config": {"system_instruction": "Be brief"} | config, "contents": contents}
    response = {"content": turn("model", {"text": "Hmm", "thought": True}, reply)}
    return {ADK + "llm_request": dumps(request), ADK + "llm_response": dumps(response)}


def adk_tool(name, arguments, result):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        ADK + "llm_request": "{}",
    }
    return attributes | {ADK + "tool_call_args": dumps(arguments), ADK + "tool_response": dumps(result)}


def decorated(agent, name, arguments, result):
    with agent.entity("tool", name, {"args": [], "kwargs": arguments}, result):
        pass


def langchain(agent, name, arguments, result):
    given = {"input_str": str(arguments), "tags": [], "inputs": arguments, "kwargs": {}}
    with agent.entity("tool", name, given, {"output": serialised("tool", result), "kwargs": {}}):
        pass


def adk(agent, name, arguments, result):
    agent.emit("tool", adk_tool(name, arguments, {"result": result}))


def strands_events(agent, name, arguments, result):
    events = ("gen_ai.tool.message", dumps(arguments)), ("gen_ai.choice", blocks(result))
    agent.strands("execute_tool", *events, **{"gen_ai.tool.name": name})


def strands_latest(agent, name, arguments, result):
    call = {"name": name, "call.arguments": dumps(arguments), "call.result": blocks(result)}
    agent.strands("execute_tool", **{f"gen_ai.tool.{k}": v for k, v in call.items()})


@pytest.mark.parametrize("call", [decorated, langchain, adk, strands_events, strands_latest])
def test_one_mapping_file_serves_every_library(agent, call):
    histories = {"stale": ((OLD, NEW), OLD), "lost": ((OLD,), "No such note"), "healthy": ((OLD, NEW), NEW)}
    for user, (bodies, got) in histories.items():
        for body in bodies:
            with agent.op("invoke_agent", {"user.id": user}):
                call(agent, "save", {"title": "host", "body": body}, "ok")
        with agent.op("invoke_agent", {"user.id": user}):
            call(agent, "get", {"title": "host"}, got)
    agent.limit(max_attribute_length=30)
    with agent.op("invoke_agent", {"user.id": "cut"}):
        call(agent, "get", {"title": "host"}, OLD)
    store = agent.opened()
    (store.path / "mapping.yaml").write_text(MAPPING)
    assert findings(store) == [("lost", "lost_write"), ("stale", "stale_read")]
    assert store.sql("select observable from reads where scope = 'cut'").rows() == [(False,)]
    assert store.audit().mapping_warnings == []


def test_openllmetry_runs(agent):
    who = {USER: "ann", "traceloop.association.properties.session_id": "s1"}
    offer = {
        "llm.request.functions.0.name": "find",
        "llm.request.functions.0.parameters": '{"required": ["q"]}',
    }
    with agent.entity("workflow", "chat", {"args": ["Which host?"], "kwargs": {}}, "db-17", **who):
        agent.emit("openai.chat", {"llm.request.type": "chat"} | offer)
        agent.emit("openai.embeddings", {"llm.request.type": "embedding", "gen_ai.prompt.0.content": "host"})
        for name in ("find", "find_impl"):
            with agent.entity("tool", name, {"args": ["host"], "kwargs": {"k": 2}}, None):
                pass
    agent.do("create_agent")
    asked = {"inputs": {"messages": [{"role": "user", "content": "Hi"}]}, "tags": [], "kwargs": {}}
    state = {"messages": [serialised("tool", OLD), serialised("ai", "Hello")]}
    with agent.entity("workflow", "graph", asked, {"outputs": state}, **{USER: "bo"}):
        retrieve = {"gen_ai.operation.name": "vector_db_retrieve"}
        with agent.entity(
            "task", "kb", {"query": "host"}, {"documents": [{"page_content": OLD}]}, **retrieve
        ):
            pass
    with agent.entity("workflow", "chain", {"inputs": {"question": "Hi"}}, {"outputs": {"context": OLD}}):
        pass
    store = agent.opened()
    assert store.sql(
        "select scope, labels ->> 'conversation', input, output from runs order by start_time"
    ).rows() == [
        ("ann", "s1", "Which host?", "db-17"),
        ("bo", None, "Hi", "Hello"),
        ("default", None, "Hi", None),
    ]
    query = "select kind, input, output, tools_offered from spans where scope = 'ann' order by start_ns"
    assert store.sql(query).rows()[1:4] == [
        ("llm", None, None, ["find"]),
        ("step", None, None, None),
        ("tool", '{"args":["host"],"k":2}', "null", None),
    ]
    assert store.sql("select content from reads").rows() == [(OLD,)]
    assert findings(store) == []


def test_a_forgotten_user_of_openllmetry_does_not_arrive_again(agent):
    def chat():
        with agent.entity("workflow", "chat", {"args": ["Hi"], "kwargs": {}}, "Hello", **{USER: "ann"}):
            pass

    agent.clock = iter(range(10**18, 2 * 10**18, 10**9))
    chat()
    ma.forget(agent.opened().path, scope="ann")
    chat()
    assert agent.opened().sql("from spans").is_empty()


def test_adk_runs(agent):
    tools = [
        {"function_declarations": [{"name": "load_memory", "parameters_json_schema": {"type": "object"}}]}
    ]
    preloaded = turn("user", f"The following content is from your previous conversations\n{NEW}")
    history = turn("user", "Hi"), turn("model", "Hello"), turn("user", "Which host?"), preloaded
    inner = {
        "gen_ai.operation.name": "generate_content",
        ADK + "event_id": "e",
        "gen_ai.usage.input_tokens": 9,
    }
    memories = [{"id": name, "content": turn("user", OLD)} for name in "ab"]
    with agent.span("invocation", {"user.id": "ann"}), agent.op("invoke_agent"):
        with agent.span("call_llm", call_llm(*history, tools=tools) | {"gen_ai.usage.input_tokens": 9}):
            agent.emit("generate_content", inner)
        for result in ({"memories": memories}, {"memories": []}, "<not serializable>"):
            agent.emit("load", adk_tool("load_memory", {"query": "host"}, {"result": result}))
        agent.emit("off", adk_tool("load_memory", {}, {}))
        agent.emit("merged", adk_tool("(merged tools)", "N/A", []))
        with (
            agent.span("call_llm", call_llm(turn("user", OLD), reply="db-17")),
            agent.span("generate", inner),
        ):
            agent.do("chat", {"input.messages": messages(OLD), "output.messages": messages("db-17")})
    store = agent.opened()
    assert store.sql("select scope, input, output, tool_calls from runs").rows() == [
        ("ann", "Which host?", "db-17", 4)
    ]
    calls = store.sql("select name, output, tools_offered from spans where kind = 'llm' order by start_ns")
    assert calls.rows() == [("call_llm", "Done", ["load_memory"]), ("chat", "db-17", None)]
    assert store.sql("select found from reads order by start_time")["found"].to_list() == [
        True,
        True,
        False,
        None,
        None,
    ]
    assert store.sql("select prompts from costs").rows() == [(1,), (1,)]
    assert (findings(store), store.audit().cost["input_tokens"]) == ([], 18)


def test_a_call_is_not_offered_only_if_every_offer_is_known(agent):
    offer = call_llm(turn("user", "Hi"), tools=[{"function_declarations": [{"name": "ping"}]}])
    for user, other in (("adk", offer), ("adk cut", {ADK + "llm_request": '{"model": "m", "con'})):
        with agent.op("invoke_agent", {"user.id": user}):
            agent.emit("call_llm", offer)
            agent.emit("call_llm", other)
            agent.emit("tool", adk_tool("pong", {"n": 1}, {}))
    for user, known in (("strands", {}), ("strands, added later", {"gen_ai.tool.json_schema": "{}"})):
        named = {"gen_ai.system": "strands-agents", "gen_ai.agent.tools": '["ping"]', "user.id": user}
        with agent.span(user, named | {"gen_ai.operation.name": "invoke_agent"}):
            agent.strands("execute_tool", **{"gen_ai.tool.name": "pang"} | known)
    assert findings(agent.opened()) == [("adk", "invalid_call"), ("strands", "invalid_call")]


def test_a_library_prompt_shows_that_something_is_missing_only_if_it_is_whole(agent):
    system, hi = ("gen_ai.system.message", blocks("Be brief")), ("gen_ai.user.message", blocks("Hi"))
    result = dumps([{"toolResult": {"toolUseId": "1", "content": [{"json": {"note": OLD}}]}}])
    finished = {"gen_ai.response.finish_reasons": ["end_turn"]}

    def chat(*events, **attributes):
        return lambda: agent.strands("chat", *events, **attributes)

    def span(attributes):
        return lambda: agent.emit("model", attributes)

    def flat(*texts):
        attributes = {"llm.request.type": "chat"}
        for n, text in enumerate(texts):
            attributes |= {f"gen_ai.prompt.{n}.role": "user", f"gen_ai.prompt.{n}.content": text}
        return attributes | {"gen_ai.completion.0.role": "assistant"}

    def after_a_whole_one():
        agent.emit("model", flat("Hi"))
        agent.emit("model", flat(OLD, *["Hi"] * 70))

    response = {"function_response": {"name": "get", "response": {"result": OLD}}}
    prompts = {
        "strands": (True, chat(system, hi, ("gen_ai.tool.message", result))),
        "strands injected": (
            True,
            chat(system, ("gen_ai.user.message", blocks("Hi", f"<entry>{OLD}</entry>"))),
        ),
        "strands attributes": (True, chat(**{"gen_ai.input.messages": messages(OLD)} | finished)),
        "strands absent": (False, chat(system, hi)),
        "strands absent, no system prompt": (False, chat(hi, **finished)),
        "strands, system prompt unknown": (None, chat(hi)),
        "strands redacted": (None, chat(("gen_ai.system.message", "[REDACTED]"), hi)),
        "strands cut": (None, chat(system, hi, ("gen_ai.tool.message", result[:50]))),
        "strands dropped": (None, chat(system, ("gen_ai.tool.message", result), *[hi] * 128, **finished)),
        "adk": (True, span(call_llm(turn("user", response)))),
        "adk system": (True, span(call_llm(turn("user", "Hi"), system_instruction=OLD))),
        "adk absent": (False, span(call_llm(turn("user", "Hi")))),
        "adk off": (None, span({ADK + "llm_request": "{}"})),
        "adk cut": (None, span({ADK + "llm_request": call_llm(turn("user", OLD))[ADK + "llm_request"][:90]})),
        "flat": (True, span(flat("Hi", OLD))),
        "flat absent": (False, span(flat("Hi"))),
        "flat cut": (None, span(flat("Hi", "word" * 1024))),
        "flat dropped": (None, after_a_whole_one),
    }
    for user, (_, model_call) in prompts.items():
        with agent.recalled(user):
            agent.do(*search(OLD))
            model_call()
    store = agent.opened()
    expected = {user: delivered for user, (delivered, _) in prompts.items()}
    assert dict(store.sql("select scope, delivered from uses").rows()) == expected
    assert findings(store) == sorted((user, "not_delivered") for user in expected if expected[user] is False)


def test_strands_memory(agent, monkeypatch):
    def searching(hits, count, failures=0, *, as_event=True):
        counts = {"memory.result.count": count, "memory.store.failure_count": failures}
        events = [("memory.query", "host"), ("memory.results", hits)] if as_event else []
        return lambda: agent.strands(
            "memory.search", *events, **counts | ({} if events else {"content": hits})
        )

    hit = dumps([{"content": OLD, "store_name": "notes", "metadata": None}])
    searches = {
        "found": (True, searching(hit, 1)),
        "found as an attribute": (True, searching(hit, 1, as_event=False)),
        "nothing": (False, searching("[]", 0)),
        "cut": (None, searching(hit[:30], 1)),
        "store failed": (None, searching("[]", 0, 1)),
    }
    for user, (_, look) in searches.items():
        with agent.op("invoke_agent", {"user.id": user}):
            agent.strands("memory.add", ("memory.content", OLD))
        for _ in range(3):
            with agent.op("invoke_agent", {"user.id": user}):
                look()
    agent.strands("memory.extract", **{"memory.entry.count": 2})
    agent.strands("memory.add", content=NEW)
    agent.strands("invoke_agent", ("gen_ai.user.message", blocks("Hi")), ("gen_ai.choice", "[1] Hello\n"))
    store = agent.opened()
    assert dict(store.sql("select scope, found from reads").rows()) == {k: v[0] for k, v in searches.items()}
    assert store.sql("select distinct traced from reads where found").item()
    assert store.sql("select max(query) from spans where scope = 'found'").item() == "host"
    assert store.sql("select input, output from runs where scope = 'default'").rows() == [("Hi", "[1] Hello")]
    assert findings(store) == [("nothing", "never_read")]
    audit = store.audit()
    assert (audit.spans_outside_runs, audit.unscoped_events) == (2, 2)
    monkeypatch.setattr(buckets, "SIZE", 1)
    shutil.rmtree(store.path / "derived")
    assert results(store.audit()) == results(audit)


def test_content_of_any_shape_is_survived(agent):
    rng = random.Random(0)
    names = [
        "args",
        "kwargs",
        "inputs",
        "outputs",
        "output",
        "messages",
        "lc",
        "content",
        "contents",
        "parts",
        "role",
    ]
    names += [
        "config",
        "tools",
        "function_declarations",
        "function_call",
        "result",
        "memories",
        "documents",
        "text",
    ]

    def value(depth=4):
        if not depth or rng.random() < 0.2:
            return rng.choice([None, 7, True, "", "user", "\ud800", [], {}])
        if rng.random() < 0.4:
            return [value(depth - 1) for _ in range(2)]
        return {name: value(depth - 1) for name in rng.sample(names, 5)}

    def text():
        return rng.choice([dumps(value()), dumps(value()), "[" * 600 + "]" * 600, "[" * 5000])

    for _ in range(30):
        for kind in ("workflow", "tool"):
            agent.emit(
                "x",
                {
                    "traceloop.span.kind": kind,
                    "traceloop.entity.input": text(),
                    "traceloop.entity.output": text(),
                },
            )
        agent.emit("x", {ADK + "llm_request": text(), ADK + "llm_response": rng.choice([7, text()])})
        agent.emit("x", adk_tool("load_memory", value(), value()))
        for operation in ("invoke_agent", "chat", "execute_tool", "memory.search", "memory.add"):
            events = [(name, text()) for name in ("gen_ai.tool.message", "gen_ai.choice", "memory.results")]
            agent.strands(operation, *events, content=7)
    assert agent.opened().audit().spans == 270


def test_a_mapping_may_also_go_through_a_librarys_wrapping(agent):
    for tool, body, result in (("save", OLD, "ok"), ("save", NEW, "ok"), ("get", None, OLD)):
        with agent.op("invoke_agent"):
            strands_latest(agent, tool, {"title": "host", "body": body}, result)
    store = agent.opened()
    (store.path / "mapping.yaml").write_text(MAPPING.replace("empty: No such note", "content: result.0.text"))
    assert (findings(store), store.audit().mapping_warnings) == ([("default", "stale_read")], [])
