"""Small stores for the tests of faults, and ways to look into them that do not audit."""

import os

import pyarrow.parquet as pq
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from mechtrace_attribution._store.ingest import up_to_date
from tests.helpers import SECOND, deliver

STRESS = os.environ.get("MECHTRACE_STRESS") == "1"
START = 1_800_000_000 * SECOND


def frame(*numbers, name="s", lasts=1):
    """A span for each number, that many minutes after START."""
    spans = [
        Span(
            trace_id=b"t" * 16,
            span_id=(number + 1).to_bytes(8),
            name=f"{name} {number}",
            start_time_unix_nano=START + number * 60 * SECOND,
            end_time_unix_nano=START + number * 60 * SECOND + lasts,
            attributes=[{"key": "text", "value": {"string_value": f"{number**3 * 7919**40:x}"}}],
        )
        for number in numbers
    ]
    return TracesData(resource_spans=[{"scope_spans": [{"spans": spans}]}])


def named(*numbers, name="s"):
    return sorted(f"{name} {number}" for number in numbers)


def with_segments(store, count, size=10):
    """Their paths. Spans are numbered from 0."""
    for start in range(0, count * size, size):
        deliver(store, [frame(*range(start, start + size))])
        manifest = up_to_date(store)
    return manifest.paths(store)


def held(store, *columns):
    """The spans' names, or the columns asked for, once the inbox is folded."""
    tables = [pq.ParquetFile(path).read(columns or ["name"]) for path in up_to_date(store).paths(store)]
    found = [tuple(row.values()) for table in tables for row in table.to_pylist()]
    return sorted(found if columns else (name for (name,) in found))


def files_of(store):
    return {path.relative_to(store): path.is_file() and path.read_bytes() for path in store.rglob("*")}
