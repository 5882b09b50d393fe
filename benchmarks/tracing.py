"""CPU for one traced call, beside a stock OpenTelemetry span with the same attributes."""

import json
import tempfile
import time

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import mechtrace as mt

CALLS = 20_000
TEXT = "Expenses over 500 euros go on form B-42, with the receipts attached as one file. " * 6


class Encode(SpanExporter):
    def export(self, spans):
        encode_spans(spans).SerializeToString()
        return SpanExportResult.SUCCESS


def microseconds(call, finish=lambda: None):
    """The best of three, counting every thread's CPU."""
    times = []
    for _ in range(3):
        start = time.process_time()
        for _ in range(CALLS):
            call()
        finish()
        times.append(time.process_time() - start)
    return min(times) / CALLS * 1e6


def load(key):
    return TEXT


def main():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Encode(), max_queue_size=CALLS))
    tracer = provider.get_tracer("baseline")

    def stock():
        with tracer.start_as_current_span("memory_read form") as span:
            span.set_attributes(
                {
                    "mechtrace.kind": "memory_read",
                    "mechtrace.run.id": "0123456789abcdef",
                    "mechtrace.run.scope": "alice",
                    "gen_ai.operation.name": "search_memory",
                    "gen_ai.memory.record.id": "form",
                    "gen_ai.memory.records": json.dumps([{"id": "form", "content": load("form")}]),
                }
            )

    traced = mt.memory_read(load)
    baseline = microseconds(stock, provider.force_flush)
    idle = microseconds(lambda: traced("form")) - microseconds(lambda: load("form"))
    with tempfile.TemporaryDirectory() as store:
        mt.init(store)
        with mt.run(scope="alice"):
            active = microseconds(lambda: traced("form"))
    print(f"stock span, batched and encoded  {baseline:7.1f} us")
    print(f"traced read, on disk             {active:7.1f} us  {active / baseline:.2f} x stock")
    print(f"traced read before init, added   {idle:7.2f} us  {idle / baseline:.4f} x stock")


if __name__ == "__main__":
    main()
