"""What an import needs to know of the spans that earlier ones stored, and has to take back."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import conventions as names
from mechtrace._interface import put_attributes
from mechtrace_attribution._store.schema import PRUNED, REMNANT_DETAIL, SCHEMA

_IMPORTED = "mechtrace.import"
_RANK = (names.REVISION, names.DETAIL)


def stored_spans(segments: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(segments, glob=False) if segments else pl.DataFrame(SCHEMA.empty_table()).lazy()


class Leftovers:
    """The spans that an older importer made of a run, and that its successor no longer makes."""

    def __init__(self, segments: list[Path]) -> None:
        self._segments = segments
        self._roots: list[tuple[str, int, int, int, int]] = []

    def note(self, batch: TracesData) -> None:
        libraries = (library for group in batch.resource_spans for library in group.scope_spans)
        for span in (s for library in libraries if library.scope.name == _IMPORTED for s in library.spans):
            values = {} if span.parent_span_id else {pair.key: pair.value for pair in span.attributes}
            if {names.KIND, *_RANK} <= values.keys() and values[names.KIND].string_value == "run":
                revision, detail = (values[name].int_value for name in _RANK)
                # What came before a fork began is its origin's, so it may be withdrawn.
                is_fork = names.LABELS in values and "parent_session_id" in values[names.LABELS].string_value
                times = (0 if is_fork else span.start_time_unix_nano, span.end_time_unix_nano)
                start, end = (min(time, 2**62) for time in times)
                self._roots.append((span.trace_id.hex(), revision, detail, start, end))

    def withdrawals(self, sent: set[tuple[str, str]]) -> Iterator[bytes]:
        """A stored span can only be replaced, so each gives way to an empty one, pruned and in no run."""
        if not (self._roots and self._segments):
            return
        roots = pl.LazyFrame(
            self._roots, ["trace_id", "new_revision", "new_detail", "new_start", "new_end"], orient="row"
        )
        older = stored_spans(self._segments).join(roots, on="trace_id")
        is_earlier = pl.col("end_ns") < pl.col("new_start")
        # What this import did not read is no leftover: a sub-agent's file, a conversation that came before
        # or after the one in this log, or a fuller source.
        unread = (
            pl.col("name").str.starts_with("sub-agent ")
            | (is_earlier & (is_earlier & (pl.col("kind") == "llm")).any().over("trace_id"))
            | (pl.col("end_ns") > pl.col("new_end"))
            | (pl.col("detail") // 2 > pl.col("new_detail") // 2)
        )
        columns = ("trace_id", "span_id", "parent_id", "start_ns", "new_revision")
        rows = (
            older.filter(pl.col("revision") < pl.col("new_revision"))
            .select(*columns, unread)
            .collect()
            .rows()
        )
        left = {(row[0], row[1]): row for row in rows if (row[0], row[1]) not in sent}
        children = defaultdict(list)
        for span, row in left.items():
            children[row[0], row[2]].append(span)
        kept = [span for span, row in left.items() if row[-1]]
        while kept:
            left.pop(span := kept.pop(), None)
            kept += children.pop(span, [])
        for trace_id, span_id, _, time, revision, _ in left.values():
            yield _empty_span(trace_id, span_id, time, revision)


def _empty_span(trace_id: str, span_id: str, time: int, revision: int) -> bytes:
    batch = TracesData()
    span = batch.resource_spans.add().scope_spans.add().spans.add()
    span.trace_id, span.span_id = bytes.fromhex(trace_id), bytes.fromhex(span_id)
    span.start_time_unix_nano = span.end_time_unix_nano = time
    attributes = {names.KIND: "step", names.REVISION: revision, names.DETAIL: REMNANT_DETAIL, PRUNED: True}
    put_attributes(span.attributes, attributes)
    return batch.SerializeToString()
