"""Deals spans onto shelves by scope. A part is a few shelves, and is audited as one group."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace._interface import ToolMap
from mechtrace_attribution._audit.database import Database
from mechtrace_attribution._audit.groups import job
from mechtrace_attribution._audit.groups.job import Extent

GROUP_SPANS = 200_000
# To audit one scope again, only its shelf is read.
_SHELVES_IN_GROUP = 3
# Each batch adds a file to each shelf. DuckDB's own partitioned write would sort all the spans on disk.
_BATCH_BYTES = 256 * 2**20
_PARQUET = {"compression": "zstd", "compression_level": 1, "use_dictionary": False, "write_statistics": False}
_TARGETS = """
CREATE TABLE _targets AS SELECT DISTINCT unit, shared, part, shelf FROM {homes} JOIN _places USING (home)
"""
_PLACED = """
SELECT s.*, t.* EXCLUDE (unit) FROM {spans} s
JOIN _targets t ON t.unit = _unit(s.run_id, s.trace_id, s.span_id)
"""

PLACES = pl.Schema({"home": pl.String(), "spans": pl.Int64(), "part": pl.Int32(), "shelf": pl.Int32()})


@dataclass(frozen=True)
class Dealer:
    root: str
    size: int  # of a group, in spans
    filesystem: Any = None  # fsspec's, if the root is a URL

    def deal_all(
        self, tables: Database, segments: Sequence[Path | str], tools: ToolMap
    ) -> tuple[pl.DataFrame, Extent]:
        """Deals a whole store, and closes `tables`."""
        with tables.db as db:
            tables.add_segments("_stored", segments)
            tables.interpret(tools)
            tables.run("groups/macros", "groups/copies")
            db.execute("CREATE TABLE _homes AS FROM _homes_of('_copies')")
            extent = Extent(*tables.query("FROM _extent_of('_homes')").row(0))
            return self.deal(tables, "_copies", "_homes", 0), extent

    def deal(self, tables: Database, spans: str, homes: str, first_part: int) -> pl.DataFrame:
        """Writes each unit of the view `spans` to each shelf with one of its `homes`. Returns PLACES."""
        sizes = tables.query(f"SELECT home, sum(weight)::BIGINT AS spans FROM {homes} GROUP BY home")
        places = pl.DataFrame(self._packed(sizes, first_part), PLACES, orient="row")
        tables.add("_places", places)
        tables.db.execute(_TARGETS.format(homes=homes))
        # Left to its estimates, the planner may hold the spans in memory rather than their homes.
        tables.db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        placed = tables.db.sql(_PLACED.format(spans=spans))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for number, batch in enumerate(_batches(placed.to_arrow_reader(2048))):
                self._shelve(batch, f"{number}.parquet", pool)
        tables.db.execute("RESET disabled_optimizers")
        return places

    def _shelve(self, batch: pa.Table, name: str, pool: ThreadPoolExecutor) -> None:
        def write(part: int, shelf: int, rows: pl.Series) -> None:
            folder = job.shelf_folder(self.root, part, shelf)
            if self.filesystem is None:
                Path(folder).mkdir(parents=True, exist_ok=True)
            with (self.filesystem.open if self.filesystem else open)(f"{folder}/{name}", "wb") as file:
                pq.write_table(spans.take(rows.to_arrow()), file, store_schema=False, **_PARQUET)

        spans = batch.drop_columns("shelf")
        shelves = (
            pl.DataFrame(batch.select(["part", "shelf"])).with_row_index().group_by("part", "shelf").all()
        )
        list(pool.map(write, *shelves))

    def _packed(self, sizes: pl.DataFrame, part: int) -> Iterator[tuple[str, int, int, int]]:
        """The largest first. A scope is never split, so one that is over the size is a part by itself."""
        shelf = in_part = on_shelf = 0
        for home, spans in sizes.sort("spans", "home", descending=True).iter_rows():
            if in_part and in_part + spans > self.size:
                part, shelf, in_part, on_shelf = part + 1, 0, 0, 0
            elif on_shelf >= self.size / _SHELVES_IN_GROUP:
                shelf, on_shelf = shelf + 1, 0
            in_part, on_shelf = in_part + spans, on_shelf + spans
            yield home, spans, part, shelf


def _batches(pieces: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.get_total_buffer_size()
        if size >= _BATCH_BYTES:
            yield pa.Table.from_batches(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held).combine_chunks()
