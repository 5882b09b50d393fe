"""Adds spans to the segments so that each is held once, and merges small segments.

These functions write files and change the manifest. Nothing takes effect until the caller saves it.
"""

import itertools
import os
import time
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace._interface import make_file, make_folder
from mechtrace_attribution._store import damage, ids
from mechtrace_attribution._store.manifest import SEGMENTS, Manifest, sync_folder
from mechtrace_attribution._store.schema import IDENTITY, RECORD, SCHEMA

# Of two copies: the newer importer's, then the one that ends later, then the one from a fuller source.
_RANK = ["revision", "end_ns", "detail"]
_SMALL_BYTES = 4 * 2**20
_SMALL_SPANS = 50_000
_MERGE_AT = 8

_TIMES = ("start_ns", "end_ns")
# A dictionary of these would be as long as the column, and zstd finds their repeats anyway.
_VARIED = (
    *("trace_id", "span_id", "parent_id", "run_id", "input", "output", "query"),
    *("tool_arguments", "tool_result", "attributes"),
)
_PARQUET = {
    "compression": "zstd",
    "compression_level": 3,
    "row_group_size": 32_768,
    "column_encoding": dict.fromkeys(_TIMES, "DELTA_BINARY_PACKED"),
    "use_dictionary": [
        *(name for name in SCHEMA.names if name not in _TIMES + _VARIED),
        *(f"records.list.element.{field.name}" for field in RECORD if field.name != "content"),
    ],
}


def add_spans(store: Path, manifest: Manifest, table: pa.Table) -> None:
    if not len(table):
        return
    hashes = ids.hashes_of(table)
    rivals = _may_hold(store, manifest, hashes)
    if rivals or (hashes[1:] == hashes[:-1]).any():
        table = _winners(store, manifest, table, rivals)
    write_segment(store, manifest, table)


def merge_small(store: Path, manifest: Manifest) -> None:
    """None goes into a merge unless that doubles it, so a span is rewritten only a few times."""
    small = [
        name
        for name, checksum in manifest.seals.items()
        if checksum.size < _SMALL_BYTES and manifest.segments.get(name, _SMALL_SPANS) < _SMALL_SPANS
    ]
    small = sorted(small, key=manifest.segments.__getitem__)[: 2 * _MERGE_AT]
    counts = [manifest.segments[name] for name in small]
    totals = list(itertools.accumulate(counts))
    ends = [end for end in range(_MERGE_AT, len(small) + 1) if totals[end - 1] >= 2 * counts[end - 1]]
    if ends:
        chosen = [name for name in sorted(small[: ends[-1]]) if _readable(store, manifest, name)]
        tables = [read_segment(store / SEGMENTS / name) for name in chosen]
        write_segment(store, manifest, pa.concat_tables([SCHEMA.empty_table(), *tables]))
        for name in chosen:
            retire_segment(manifest, name)


def stored_copies(store: Path, manifest: Manifest, wanted: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Those of `wanted` (trace_id, span_id) that the segments hold."""
    wanted = wanted.select(IDENTITY)
    holding = _may_hold(store, manifest, ids.hashes_of(wanted.to_arrow())) if len(wanted) else []
    held = (pl.scan_parquet(store / SEGMENTS / name, glob=False).select(columns) for name in holding)
    found = [spans.join(wanted.lazy(), on=IDENTITY, how="semi").collect() for spans in held]
    return pl.concat(found) if found else pl.DataFrame(SCHEMA.empty_table().select(columns))


def read_segment(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read().cast(SCHEMA)


def write_segment(store: Path, manifest: Manifest, table: pa.Table) -> None:
    """Adds a segment of spans that no other live one holds."""
    if not len(table):
        return
    manifest.generation += 1
    path = store / SEGMENTS / f"{manifest.generation:08d}-{os.urandom(4).hex()}.parquet"
    make_folder(store, path.parent)
    try:
        with make_file(store, path).open("wb") as file:
            pq.write_table(table, file, **_PARQUET)
            file.flush()
            os.fsync(file.fileno())
        sync_folder(path.parent)
        ids.save(store, path.name, ids.hashes_of(table))
    except OSError:
        path.unlink(missing_ok=True)  # on a full disk, the writers need the room
        raise
    manifest.segments[path.name] = len(table)
    manifest.seals[path.name] = damage.checksum_of(path, table)


def retire_segment(manifest: Manifest, name: str) -> None:
    """Its file stays a while, for readers that have it open."""
    del manifest.segments[name]
    manifest.seals.pop(name, None)
    manifest.retired[name] = time.time()


def _winners(store: Path, manifest: Manifest, table: pa.Table, rivals: list[str]) -> pa.Table:
    """The arriving spans that beat every other copy. Stored copies that they beat are removed."""
    arriving = pl.DataFrame(table.select(IDENTITY + _RANK)).with_row_index("row")
    held = [_copies_in(store / SEGMENTS / name, arriving) for name in rivals]
    copies = pl.concat([*held, arriving.with_columns(segment=pl.lit(""))])
    ranked = copies.with_columns(pl.col(_RANK).fill_null(0)).sort(_RANK, descending=True, maintain_order=True)
    ranked = ranked.with_columns(wins=pl.struct(IDENTITY).is_first_distinct())
    for (name,), lost in ranked.filter(~pl.col("wins"), pl.col("segment") != "").group_by("segment"):
        old = read_segment(store / SEGMENTS / str(name))
        rest = old.filter((~pl.int_range(len(old), eager=True).is_in(lost["row"].to_list())).to_arrow())
        retire_segment(manifest, str(name))
        write_segment(store, manifest, rest)
    return table.take(ranked.filter("wins", segment="")["row"].sort().to_arrow())


def _may_hold(store: Path, manifest: Manifest, hashes: ids.Hashes) -> list[str]:
    found, wanted = [], ids.Wanted(hashes)
    for name in list(manifest.segments):
        held = ids.load(store, name)
        if held is None and _readable(store, manifest, name):
            held = ids.hashes_of(pq.ParquetFile(store / SEGMENTS / name).read(IDENTITY))
            ids.save(store, name, held)
        if held is not None and wanted.any_in(held) and _readable(store, manifest, name):
            found.append(name)
    return found


def _readable(store: Path, manifest: Manifest, name: str) -> bool:
    """Checked before a segment is copied from, so that damage never gets a new checksum."""
    if not (whole := damage.is_whole(store, manifest, name)):
        damage.lose(manifest, name)
    return whole


def _copies_in(path: Path, wanted: pl.DataFrame) -> pl.DataFrame:
    held = pl.scan_parquet(path, glob=False).select(IDENTITY + _RANK).with_row_index("row")
    return held.join(wanted.lazy(), on=IDENTITY, how="semi").with_columns(segment=pl.lit(path.name)).collect()
