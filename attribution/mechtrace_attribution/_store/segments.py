"""Adds spans to the segments so that each is held once, and merges small segments."""

import os
import time
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace_attribution._store.manifest import SEGMENTS, Manifest
from mechtrace_attribution._store.schema import SCHEMA

_IDENTITY = ["trace_id", "span_id"]
# Of two copies: the newer importer's, then the one that ends later, then the one from a fuller source.
_RANK = ["revision", "end_ns", "detail"]
_SMALL_BYTES = 4 * 2**20
_MERGE_AT = 8


def add_spans(store: Path, manifest: Manifest, table: pa.Table) -> None:
    """Writes files and changes `manifest`. Nothing takes effect until the caller saves it."""
    if not len(table):
        return
    arriving = pl.DataFrame(table.select(_IDENTITY + _RANK)).with_row_index("row")
    copies = pl.concat(
        [
            *(_copies_in(path, arriving) for path in manifest.paths(store)),
            arriving.with_columns(segment=pl.lit("")),
        ]
    ).with_columns(pl.col(_RANK).fill_null(0))
    ranked = copies.sort(_RANK, descending=True, maintain_order=True)
    ranked = ranked.with_columns(wins=pl.struct(_IDENTITY).is_first_distinct())
    for (name,), lost in ranked.filter(~pl.col("wins"), pl.col("segment") != "").group_by("segment"):
        old = read_segment(store / SEGMENTS / str(name))
        rest = old.filter((~pl.int_range(len(old), eager=True).is_in(lost["row"].to_list())).to_arrow())
        retire_segment(manifest, str(name))
        write_segment(store, manifest, rest)
    write_segment(store, manifest, table.take(ranked.filter("wins", segment="")["row"].sort().to_arrow()))


def merge_small(store: Path, manifest: Manifest) -> None:
    small = [path for path in manifest.paths(store) if path.stat().st_size < _SMALL_BYTES][: 2 * _MERGE_AT]
    if len(small) >= _MERGE_AT:
        write_segment(store, manifest, pa.concat_tables(map(read_segment, small)))
        for path in small:
            retire_segment(manifest, path.name)


def stored_ids(store: Path, manifest: Manifest, ids: pl.DataFrame) -> pl.DataFrame:
    """Those of `ids` (trace_id, span_id) that the segments hold."""
    found = [_copies_in(path, ids).select(_IDENTITY) for path in manifest.paths(store)]
    return pl.concat([ids.select(_IDENTITY).clear(), *found])


def _copies_in(path: Path, ids: pl.DataFrame) -> pl.DataFrame:
    held = pl.scan_parquet(path, glob=False).select(_IDENTITY + _RANK).with_row_index("row")
    return held.join(ids.lazy(), on=_IDENTITY, how="semi").with_columns(segment=pl.lit(path.name)).collect()


def read_segment(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read().cast(SCHEMA)


def write_segment(store: Path, manifest: Manifest, table: pa.Table) -> None:
    """Adds a segment of spans that no other live one holds. It counts once the caller saves `manifest`."""
    if not len(table):
        return
    manifest.generation += 1
    name = f"{manifest.generation:08d}-{os.urandom(4).hex()}.parquet"
    (store / SEGMENTS).mkdir(exist_ok=True)
    with (store / SEGMENTS / name).open("wb") as file:
        pq.write_table(table, file, compression="zstd", row_group_size=32_768)
        file.flush()
        os.fsync(file.fileno())
    manifest.segments[name] = len(table)


def retire_segment(manifest: Manifest, name: str) -> None:
    """Drops a segment from `manifest`. Its file stays a while, for readers that have it open."""
    del manifest.segments[name]
    manifest.retired[name] = time.time()
