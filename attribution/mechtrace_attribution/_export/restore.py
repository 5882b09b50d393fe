"""Turns the rows of segments back into OTLP spans: the inverse of _store/rows.py."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from mechtrace._interface import catalogues
from mechtrace._interface import conventions as names
from mechtrace_attribution._store.rows import Row
from mechtrace_attribution._store.schema import IDENTITY, TYPED

# The serialised resource and instrumentation scope that a span came with, and the span.
Restored = tuple[bytes, Span]

_ROWS_AT_ONCE = 1024
_TRACER_ORDER = ("id", "hash", "words", "content", "scope", "whole_hash", "deleted")
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def spans_in(segments: list[Path], chosen: pl.DataFrame | None) -> Iterator[Restored]:
    """All spans, or those whose ids are in `chosen`."""
    with contextlib.ExitStack() as stack:
        # Opened at once, since a merge may delete a segment during a long export.
        for file in [stack.enter_context(path.open("rb")) for path in segments]:
            for row in _rows(pq.ParquetFile(file), chosen):
                yield row["envelope"], _span(row, segments[0].parent.parent)


def _rows(segment: pq.ParquetFile, chosen: pl.DataFrame | None) -> Iterator[Row]:
    wanted, offset = None, 0
    if chosen is not None:
        ids = pl.DataFrame(segment.read(IDENTITY))
        marked = ids.join(chosen.with_columns(wanted=True), on=IDENTITY, how="left", maintain_order="left")
        wanted = marked["wanted"].fill_null(False)
        if not wanted.any():
            return
    for batch in segment.iter_batches(_ROWS_AT_ONCE, use_threads=False):
        kept = batch if wanted is None else batch.filter(wanted.slice(offset, len(batch)).to_arrow())
        offset += len(batch)
        filled = [name for name in kept.column_names if kept[name].null_count < len(kept)]
        yield from kept.select(filled).to_pylist()


def _span(row: Row, store: Path) -> Span:
    span = Span(
        trace_id=bytes.fromhex(row["trace_id"]),
        span_id=bytes.fromhex(row["span_id"]),
        parent_span_id=bytes.fromhex(row.get("parent_id") or ""),
        name=row["name"],
        start_time_unix_nano=row["start_ns"],
        end_time_unix_nano=row["end_ns"],
    )
    if row["status_code"] or row.get("status_message"):
        span.status.code, span.status.message = row["status_code"], row.get("status_message") or ""
    for key, value in catalogues.put_back(store, _attributes(row)).items():
        _put(span.attributes.add(key=key).value, value)
    span.MergeFromString(row["rest"])
    return span


def _attributes(row: Row) -> dict[str, Any]:
    fields = names.FIELDS.get((row.get("kind") or "").partition("_")[0], names.FIELDS["memory"])
    typed = {name: row.get(column) for name, (column, _) in TYPED.items()}
    typed |= {fields.key: row.get("key"), fields.source: row.get("source"), fields.query: row.get("query")}
    if (records := row.get("records")) is not None:
        typed[fields.records] = _to_json(
            [{name: one[name] for name in _TRACER_ORDER if one[name] is not None} for one in records]
        )
    # Where a column holds only a reading of an attribute, the JSON has the original.
    exact: dict[str, Any] = json.loads(row.get("attributes") or "{}")
    return {name: value for name, value in typed.items() if value is not None} | exact


def _put(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, list):
        target.array_value.SetInParent()
        for item in value:
            _put(target.array_value.values.add(), item)
    elif isinstance(value, dict):
        target.kvlist_value.SetInParent()
        for key, item in value.items():
            _put(target.kvlist_value.values.add(key=key).value, item)
