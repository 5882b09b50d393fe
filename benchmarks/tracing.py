"""CPU for one traced call, beside a stock OpenTelemetry span with the same attributes.

The stock span is handed the attributes that the tracer recorded for the same call, hashes and all, and only
turns the structured ones into JSON. The two take turns in short rounds, each ending with a flush. A figure is
the median round, and counts every thread of this process. The collector is another process.
Large values are timed on the clock, since what counts is how long the caller waits.
"""

import argparse
import asyncio
import base64
import contextlib
import functools
import gc
import http.cookiejar
import imaplib
import inspect
import itertools
import json
import multiprocessing
import statistics
import tempfile
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import mechtrace as mt
from mechtrace import _conventions as names
from mechtrace._core import _recorder
from mechtrace._export._inbox import HEADER
from mechtrace_fixtures._load import Traffic

CALLS = 512  # in a round: one full batch
TARGET, IDLE_TARGET, LARGE_TARGET = 1.25, 1 / 50, 10
STRUCTURED = (names.FIELDS["memory"].records, names.TOOL_ARGUMENTS)

answers = {}


def search(query):
    return answers[query]


def save(key, content):
    pass


def book(about, limit):
    return answers[about]


def search_in_block(query):
    with mt.memory_read(query=query) as read:
        return read.returned(answers[query])


def save_in_block(key, content):
    with mt.memory_write(key=key, content=content):
        pass


def book_in_block(about, limit):
    with mt.tool("book", arguments={"about": about, "limit": limit}) as call:
        call.result = answers[about]


CASES = {
    "read, with": (search, search_in_block),
    "read, decorated": (search, mt.memory_read(search)),
    "write, with": (save, save_in_block),
    "write, decorated": (save, mt.memory_write(save)),
    "tool call, with": (book, book_in_block),
    "tool call, decorated": (book, mt.tool(book)),
}


def rounds_of_arguments(rounds, hits_per_read):
    """For each bare function, the arguments of each round's calls. No text is used twice in a round."""
    episodes = list(itertools.islice(Traffic().episodes(10**9), rounds * CALLS * 4))
    writes = [write for episode in episodes for write in episode.writes]
    hits = itertools.cycle({"id": write.key, "content": write.content} for write in writes)
    calls = {search: [], save: [], book: []}
    for episode, write in zip(episodes[: rounds * CALLS], writes, strict=False):
        answers[episode.input], answers[episode.output] = (
            list(itertools.islice(hits, hits_per_read)),
            episode.result,
        )
        calls[search].append((episode.input,))
        calls[save].append((write.key, write.content))
        calls[book].append((episode.output, len(episode.input)))
    return {bare: [made[n * CALLS : (n + 1) * CALLS] for n in range(rounds)] for bare, made in calls.items()}


def microseconds(function, calls, flush=lambda: None):
    start = time.process_time()
    for arguments in calls:
        function(*arguments)
    flush()
    return (time.process_time() - start) / len(calls) * 1e6


def spans_in(payload):
    groups = TracesData.FromString(payload).resource_spans
    return [span for group in groups for library in group.scope_spans for span in library.spans]


def take_spans(store):
    """What the store's inbox holds. It is left empty."""
    spans = []
    for path in sorted(Path(store).glob("inbox/*")):
        with path.open("rb") as file:
            while header := file.read(HEADER.size):
                spans += spans_in(file.read(HEADER.unpack(header)[0]))
        path.unlink()
    return spans


def as_stock_call(span):
    attributes = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}
    structured = {name: json.loads(attributes.pop(name)) for name in STRUCTURED if name in attributes}
    return span.name, attributes, structured


class Encode(SpanExporter):
    def export(self, spans):
        encode_spans(spans).SerializeToString()
        return SpanExportResult.SUCCESS


def collect(port, count):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            spans = spans_in(self.rfile.read(int(self.headers["Content-Length"])))
            with count.get_lock():
                count.value += len(spans)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    port.put(server.server_port)
    server.serve_forever()


@contextlib.contextmanager
def collector():
    """Yields its URL, and how many spans it has been sent."""
    context = multiprocessing.get_context("spawn")
    port, count = context.Queue(), context.Value("q")
    process = context.Process(target=collect, args=(port, count), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{port.get(timeout=60)}/v1/traces", count
    finally:
        process.kill()


@contextlib.contextmanager
def stock_spans(exporter):
    """Yields a function that times stock copies of some spans."""
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("baseline")

    def stock(name, attributes, structured):
        encoded = {key: json.dumps(value) for key, value in structured.items()}
        with tracer.start_as_current_span(name, attributes=attributes | encoded):
            pass

    def time_copies(spans):
        with tracer.start_as_current_span("run"):
            taken = microseconds(stock, [*map(as_stock_call, spans)], provider.force_flush)
        provider.force_flush()
        return taken

    yield time_copies
    provider.shutdown()


def time_traced(traced, calls, store):
    """And the spans that reached the store."""
    with mt.run(scope="alice"):
        taken = microseconds(traced, calls, mt.flush)
    mt.flush()
    return taken, take_spans(store)[:-1]


def medians(pairs):
    """Of ours, the stock span, and their ratio within a round."""
    return map(statistics.median, zip(*[(ours, stock, ours / stock) for ours, stock in pairs], strict=True))


def after_init(arguments, store, url=None, received=None):
    mt.init(store, otlp_endpoint=url)
    for case, (bare, traced) in CASES.items():
        pairs, lost = [], 0
        with stock_spans(OTLPSpanExporter(url) if url else Encode()) as time_copies:
            for calls in arguments[bare]:
                expected = url and received.value + len(calls) + 1  # with the run
                taken, spans = time_traced(traced, calls, store)
                lost += len(calls) - len(spans) + (expected - received.value if url else 0)
                pairs.append((taken, time_copies(spans)))
        ours, stock, ratio = medians(pairs)
        met = verdict(ratio <= TARGET and not lost)
        print(f"  {case:21} {ours:6.1f} us   stock {stock:6.1f} us   {ratio:.2f} x   {lost} dropped   {met}")


def before_init(arguments, store):
    for case, (bare, traced) in CASES.items():
        mt.init(store)
        _, spans = time_traced(traced, arguments[bare][0], store)
        _recorder.active = None  # all that a call can tell of `init`
        with stock_spans(Encode()) as time_copies:
            ours, stock, share = medians(
                (microseconds(traced, calls * 8) - microseconds(bare, calls * 8), time_copies(spans))
                for calls in arguments[bare]
            )
        met = verdict(share < IDLE_TARGET)
        print(f"  {case:21} {ours:6.2f} us   stock {stock:6.1f} us   1/{1 / share:<5.0f}  {met}")


def large_calls():
    """For each, a value and the call that traces it."""

    def prompt(messages):
        with mt.llm("model", prompt=messages) as call:
            call.output = "Done."

    def read(hits):
        with mt.memory_read(query="what is known?") as read:
            read.returned(hits)

    modules = (
        argparse,
        http.cookiejar,
        imaplib,
        urllib.request,
    )  # full of words such as "password" and "key"
    code = "".join(inspect.getsource(module)[-25_000:] for module in modules)
    rng = np.random.default_rng(0)
    image = {"url": "data:image/png;base64," + base64.b64encode(rng.bytes(1_500_000)).decode()}
    hits = [
        {"id": f"m{n}", "text": f"Note {n} on the trip.", "embedding": rng.normal(size=1536)}
        for n in range(10)
    ]
    return {
        "100 KB prompt of code": ([{"role": "user", "content": code}], prompt),
        "2 MB image": ([{"role": "user", "content": [{"type": "image_url", "image_url": image}]}], prompt),
        "ten hits with vectors": (hits, read),
    }


def milliseconds(function, value):
    start = time.perf_counter()
    function(value)
    return (time.perf_counter() - start) * 1e3


async def longest_stall(function, value):
    """The longest that another task waits, during a call and while its span is exported."""
    longest, last = 0, time.perf_counter()
    asyncio.get_running_loop().call_soon(function, value)
    for _ in range(50):
        await asyncio.sleep(0.001)
        longest, last = max(longest, time.perf_counter() - last - 0.001), time.perf_counter()
    return longest * 1e3


def large_payloads(store, url, rounds):
    mt.init(store, otlp_endpoint=url)
    dumps = functools.partial(json.dumps, default=np.ndarray.tolist)
    for case, (value, traced) in large_calls().items():
        with mt.run(scope="alice"):
            ours, plain, ratio = medians(
                (milliseconds(traced, value), milliseconds(dumps, value)) for _ in range(rounds)
            )
            mt.flush()
            stall = statistics.median(asyncio.run(longest_stall(traced, value)) for _ in range(rounds))
        print(
            f"  {case:21} {ours:6.2f} ms   json {plain:6.2f} ms   {ratio:.2f} x   "
            f"event loop stalled {stall:5.1f} ms   {verdict(ratio <= LARGE_TARGET)}"
        )
    mt.flush()
    take_spans(store)


def verdict(met):
    return "met" if met else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--hits", type=int, default=5, help="for each read")
    options = parser.parse_args()
    arguments = rounds_of_arguments(options.rounds, options.hits)
    print(f"Each read has {options.hits} hits.")
    gc.freeze()  # or a full collection would charge either side for looking through the arguments
    target = f"(target: at most {TARGET} x, none dropped)"
    with tempfile.TemporaryDirectory() as store, collector() as (url, received):
        print(f"To the store, beside a stock span that is batched and encoded {target}")
        after_init(arguments, store)
        print(f"To the store and over OTLP/HTTP, beside a stock span that is only sent {target}")
        after_init(arguments, store, url, received)
        print(f"Large values on the caller's thread, beside json.dumps (target: at most {LARGE_TARGET} x)")
        large_payloads(store, url, options.rounds)
        print(f"Before init, added to the bare call (target: under 1/{1 / IDLE_TARGET:.0f} of a stock span)")
        before_init(arguments, store)


if __name__ == "__main__":
    main()
