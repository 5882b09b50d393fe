"""Beside an application that has its own TracerProvider."""

from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import mechtrace as mt
from tests.helpers import rows, script, tree_of


def application(settings=None, **options):
    provider, exporter = TracerProvider(**options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    mt.init("store", tracer_provider=provider, **settings or {})
    return provider.get_tracer("app"), exporter


def test_both_sides_get_one_whole_trace_that_may_hold_several_runs():
    tracer, exporter = application()
    with tracer.start_as_current_span("request"):
        for name in ("a", "b"):
            with mt.run(name), tracer.start_as_current_span(f"{name} http"), mt.tool(f"{name} tool"):
                pass
    exported = exporter.get_finished_spans()
    assert (len(exported), len({span.context.trace_id for span in exported})) == (7, 1)
    assert exported[0].attributes["gen_ai.tool.name"] == "a tool"
    assert not exported[1].attributes  # the application's own span is unchanged
    assert rows("store", "select name, spans from runs order by 1") == [("a", 3), ("b", 3)]
    assert (tree_of("store")["b tool"], tree_of("store")["b http"]) == ("b http", "b")


def test_the_store_ignores_the_sampler():
    tracer, exporter = application(sampler=ALWAYS_OFF)
    with (
        tracer.start_as_current_span("request"),
        mt.run("r"),
        tracer.start_as_current_span("x"),
        mt.tool("t"),
    ):
        pass
    assert exporter.get_finished_spans() == ()
    assert tree_of("store") == {"r": None, "t": "r"}


def test_the_store_ignores_span_limits():
    application(span_limits=SpanLimits(max_span_attributes=1, max_attribute_length=5))
    with mt.memory_write(key="a long key", content="long content"):
        pass
    assert rows("store", "select key, content from versions") == [("a long key", "long content")]


def test_hash_capture_covers_our_copy_of_the_applications_spans():
    tracer, _ = application({"capture": "hash"})
    with mt.run("r"), tracer.start_as_current_span("chat", attributes={"prompt": "private", "tokens": 3}):
        pass
    [(attributes,)] = rows("store", "select attributes from spans where name = 'chat'")
    assert "private" not in attributes
    assert '"tokens":3' in attributes


def test_a_global_provider_set_after_init_is_joined_not_blocked():
    done = script("""
        import mechtrace as mt
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
        mt.init("store")
        provider = TracerProvider()
        exporter = ConsoleSpanExporter(formatter=lambda span: span.name)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        with mt.run("ours"):
            assert trace.get_tracer_provider() is provider
    """)
    assert (done.stdout, done.stderr) == ("ours", "")
    assert rows("store", "select name from runs") == [("ours",)]
