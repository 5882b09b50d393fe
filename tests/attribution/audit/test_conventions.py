"""Spans from the stock OpenTelemetry SDK, with no mechtrace attribute."""

import contextlib
import itertools
import json

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import mechtrace_attribution as ma
from mechtrace._capture._content import content_hash, count_words
from tests.helpers import SECOND, deliver

OLD, NEW = "The billing host is db-17.internal", "The billing host is db-42.internal"
KIND = "openinference.span.kind"


class Agent:
    def __init__(self, store):
        self.store, self.ended = store, InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self.ended))
        self.tracer, self.clock = provider.get_tracer("app"), itertools.count(1_800_000_000 * SECOND, SECOND)

    @contextlib.contextmanager
    def span(self, name, attributes=None):
        span = self.tracer.start_span(name, attributes=attributes, start_time=next(self.clock))
        with trace.use_span(span):
            yield span
        span.end(next(self.clock))

    def op(self, operation, attributes=None):
        named = {k if k == "user.id" else f"gen_ai.{k}": v for k, v in (attributes or {}).items()}
        return self.span(operation, {"gen_ai.operation.name": operation} | named)

    def do(self, operation, attributes=None):
        with self.op(operation, attributes):
            pass

    def emit(self, name, attributes):
        with self.span(name, attributes):
            pass

    def run(self, user, *calls):
        with self.op("invoke_agent", {"user.id": user}):
            for call in calls:
                self.do(*call)

    def opened(self):
        deliver(self.store, [encode_spans(self.ended.get_finished_spans())])
        return ma.open(self.store)


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path / "store")


def write(content, key="host"):
    return "upsert_memory", {"memory.records": json.dumps([{"id": key, "content": content}])}


def search(content, key="host"):
    return "search_memory", {"memory.records": [{"id": key, "content": content, "score": 0.9}]}


def messages(*texts, role="user"):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]} for text in texts])


def documents(*contents):
    flat = {f"retrieval.documents.{n}.document.content": text for n, text in enumerate(contents)}
    return {KIND: "RETRIEVER", "input.value": "billing"} | flat


def findings(store):
    return sorted(store.sql("select scope, kind from findings").rows())


def test_memory_operations_are_audited_and_the_unknown_raises_no_alarm(agent):
    nothing = ("search_memory", {"memory.record.id": "host", "memory.record.count": 0})
    histories = {
        "stale": [write(OLD), write(NEW), search(OLD)],
        "lost": [write(OLD), nothing],
        "deleted": [write(OLD), ("delete_memory", {"memory.record.id": "host"}), search(OLD)],
        "cleared": [write(OLD), ("delete_memory_store",), search(OLD)],
        "perhaps kept": [write(OLD), ("delete_memory",), search(OLD)],
        "perhaps gone": [write(OLD), ("delete_memory",), nothing, nothing, nothing],
        "none deleted": [write(OLD), ("delete_memory", {"memory.record.count": 0}), nothing],
        "perhaps restored": [write(OLD), write(NEW), ("update_memory",), search(OLD)],
        "unseen": [write(OLD), *[("search_memory", {"memory.record.count": 2})] * 3],
        "unread": [write(OLD), *[("search_memory", {"memory.record.count": 0})] * 3],
    }
    for user, calls in histories.items():
        for call in calls:
            agent.run(user, call)
    store = agent.opened()
    assert findings(store) == [
        ("cleared", "stale_read"),
        ("deleted", "stale_read"),
        ("lost", "lost_write"),
        ("none deleted", "lost_write"),
        ("stale", "stale_read"),
        ("unread", "never_read"),
    ]
    query = "select distinct scope, observable, found from reads where scope like 'un%' order by 1"
    assert store.sql(query).rows() == [("unread", True, False), ("unseen", False, None)]


def test_a_prompt_shows_delivery_only_if_it_was_recorded_whole(agent):
    chat, llm = {"gen_ai.operation.name": "chat"}, {KIND: "LLM"}

    def flat(n, text, field="content"):
        return {
            f"llm.input_messages.{n}.message.role": "user",
            f"llm.input_messages.{n}.message.{field}": text,
        }

    answer = [{"role": "tool", "parts": [{"type": "tool_call_response", "response": {"note": OLD}}]}]
    only_hi = {"gen_ai.input.messages": messages("Hi")}
    prompts = {
        "text": (True, chat | {"gen_ai.input.messages": messages("Hi", OLD)}),
        "structured": (True, chat | {"gen_ai.input.messages": answer}),
        "system": (True, chat | {"gen_ai.system_instructions": OLD, "gen_ai.input.messages": messages("Hi")}),
        "flat": (True, llm | flat(0, "Hi") | flat(1, OLD)),
        "flat parts": (True, llm | flat(0, OLD, "contents.0.message_content.text")),
        "absent": (False, chat | {"gen_ai.input.messages": messages("Hi")}),
        "flat absent": (False, llm | flat(0, "Hi")),
        "only system": (None, chat | {"gen_ai.system_instructions": "Be brief"}),
        "cut": (None, chat | {"gen_ai.input.messages": messages("Hi", OLD)[:70]}),
        "system cut": (None, chat | {"gen_ai.system_instructions": '[{"type": "te', **only_hi}),
        "system hidden": (None, chat | {"gen_ai.system_instructions": "[REDACTED]", **only_hi}),
        "messages hidden": (None, chat | {"gen_ai.input.messages": "[REDACTED]"}),
        "dropped": (None, llm | flat(3, "Hi")),
        "hidden": (None, llm | flat(0, "__REDACTED__") | {"input.value": "__REDACTED__"}),
    }
    for user, (_, attributes) in prompts.items():
        agent.run(user, write(OLD))
        with agent.op("invoke_agent", {"user.id": user}):
            agent.do(*search(OLD))
            agent.emit("model", attributes)
    store = agent.opened()
    assert dict(store.sql("select scope, delivered from uses").rows()) == {
        k: v[0] for k, v in prompts.items()
    }
    assert findings(store) == [("absent", "not_delivered"), ("flat absent", "not_delivered")]


def test_a_corpus_gives_hits_and_causes_no_finding(agent):
    copied = "Refunds over 500 euros need the approval of Maria Keller, 経理部"
    agent.run("ann", write(OLD))
    agent.run("ann", write(NEW))
    agent.run("admin", ("upsert_memory", write(copied, "doc")[1] | {"memory.store.id": "kb"}))
    for _ in range(4):
        agent.run("admin")
        with agent.op("invoke_agent", {"user.id": "ann", "output.messages": messages("Good morning")}):
            agent.emit("retriever", documents(copied, OLD.replace("is", "is still"), NEW))
            listed = [{"id": "doc", "content": copied}, {"id": 2, "content": copied}, {"id": "bare"}]
            agent.do("retrieval", {"data_source.id": "kb", "retrieval.documents": listed})
            agent.do("chat", {"input.messages": messages(NEW)})
    with agent.span("odd", {"user.id": "bo"}):
        agent.emit("none", documents() | {"output.value": '{"documents": []}'})
        agent.emit("unknown", documents())
        agent.emit("hidden", documents("__REDACTED__"))
        agent.do("retrieval", {"retrieval.documents": '[{"id": "cut sho'})
    store = agent.opened()
    assert store.sql("select key, kind from findings").rows() == [("host", "never_used")]
    hits = store.sql("select distinct key, content_hash from reads where source = 'kb' order by 1").rows()
    assert hits == [("2", content_hash(copied)), ("bare", None), ("doc", content_hash(copied))]
    assert store.sql("select words from _links where key = '2'")["words"][0] == count_words(copied)
    odd = store.sql("select found from reads where scope = 'bo' order by start_time")
    assert odd["found"].to_list() == [False, None, None, None]


def test_a_retrieval_from_a_store_that_is_written_is_judged(agent):
    for content in (OLD, NEW):
        agent.run("ann", ("upsert_memory", write(content)[1] | {"memory.store.id": "kb"}))
    found = json.dumps([{"id": "host", "content": OLD}])
    agent.run("ann", ("retrieval", {"data_source.id": "kb", "retrieval.documents": found}))
    assert findings(agent.opened()) == [("ann", "stale_read")]


def test_runs_take_their_texts_and_scope_from_the_agent(agent):
    asked = {"input.messages": messages("Hi", "Which host?"), "output.messages": messages("db-17")}
    with agent.span("POST /chat"):
        agent.do("invoke_agent", asked | {"user.id": "ann", "conversation.id": "c1"})
    agent.do("invoke_agent", {"conversation.id": "c1"})
    with agent.span("recalls first"):
        agent.do(*search(OLD))
        agent.do("invoke_agent", {"input.messages": messages(OLD)})
    with agent.span("batch"):
        for user in ("bo", "cy"):
            agent.run(user, ("invoke_agent",), write(OLD))
    caller = trace.NonRecordingSpan(trace.SpanContext(7, 7, True, trace.TraceFlags(1)))
    with trace.use_span(caller):
        agent.run("di", ("chat", {"output.messages": messages("Done")}))
    query = "select name, scope, labels ->> 'conversation', input, output, spans from runs where finished"
    assert agent.opened().sql(query + " order by start_time").rows() == [
        ("POST /chat", "ann", "c1", "Hi\nWhich host?", "db-17", 2),
        ("invoke_agent", "ann", "c1", None, None, 1),
        ("recalls first", "default", None, None, None, 3),
        ("invoke_agent", "bo", None, None, None, 3),
        ("invoke_agent", "cy", None, None, None, 3),
        ("invoke_agent", "di", None, None, "Done", 2),
    ]


def test_tools_skills_and_tokens(agent):
    schema = json.dumps({"type": "function", "function": {"name": "ping"}})
    with agent.op("invoke_agent"):
        agent.do(
            "chat", {"usage.input_tokens": 5, "tool.definitions": [{"type": "function", "name": "ping"}]}
        )
        agent.emit("m", {KIND: "LLM", "llm.token_count.prompt": 7, "llm.tools.0.tool.json_schema": schema})
        agent.do("chat", {"usage.prompt_tokens": "9", "tool.definitions": "not JSON"})
        agent.do("execute_tool", {"tool.name": "a", "tool.call.arguments": {"n": 1}, "tool.call.result": [2]})
        agent.emit("b", {KIND: "TOOL", "input.value": "in", "output.value": "out"})
        load = {"tool.name": "load_skill", "skill.name": "deploy", "tool.call.result": "Run make"}
        agent.do("execute_tool", load)
        agent.do("execute_tool", load | {"skill.resource.name": "notes.md"})
    store = agent.opened()
    query = "select kind, tool_name, input, output, input_tokens, tools_offered from spans order by start_ns"
    assert store.sql(query).rows()[1:] == [
        ("llm", None, None, None, 5, ["ping"]),
        ("llm", None, None, None, 7, ["ping"]),
        ("llm", None, None, None, 9, None),
        ("tool", "a", '{"n":1}', "[2]", None, None),
        ("tool", "b", "in", "out", None, None),
        ("skill_read", "load_skill", None, "Run make", None, None),
        ("tool", "load_skill", None, "Run make", None, None),
    ]
    assert store.sql("select channel, key, content from reads").rows() == [("skill", "deploy", "Run make")]


def test_a_mapping_applies_to_both_conventions(agent):
    for body in (OLD, NEW):
        call = {"tool.name": "save", "tool.call.arguments": {"title": "host", "body": body}}
        with agent.op("invoke_agent"), agent.op("execute_tool", call):
            agent.emit("save", {KIND: "TOOL"})
    agent.emit("find", {KIND: "TOOL", "output.value": str([{"title": "host", "body": OLD}])})
    store = agent.opened()
    (store.path / "mapping.yaml").write_text(
        "tools:\n  save: {kind: memory_write, key: title, content: body}\n"
        "  find: {kind: memory_read, hits: result, key: title, content: body}\n"
    )
    assert findings(store) == [("default", "stale_read")]
    assert store.sql("select content from writes order by end_time")["content"].to_list() == [OLD, NEW]


@pytest.mark.samples
def test_the_sample_traces(sample_logs):
    ma.import_logs(sample_logs / "otlp", "s")
    store = ma.open("s")
    audit = store.audit()
    assert (len(audit.findings), audit.cost["input_tokens"]) == (0, 629 + 2256 + 2392)
    assert set(audit.scores.values()) == {None}
    assert store.sql("select count(*) from reads where found").item() == 3
    assert store.sql("select delivered, used from uses").rows() == [(True, True)]
    rag, helm = store.sql("select input, output from runs where finished order by start_time").rows()
    assert rag[0] == "what was meta's revenue in Q4 2023"
    assert rag[1].endswith("was $40.1 billion.")
    assert helm[1].startswith("There are two Helm releases")
