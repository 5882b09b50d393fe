"""Parquet."""

import dataclasses
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace_attribution._compare.rows import quoted
from mechtrace_attribution._compare.table import Table, from_frame
from mechtrace_attribution._errors import MechtraceError

MAX_ROWS = 10_000_000
MAX_COLUMN_BYTES = 2**30


def read(path: Path) -> Table:
    try:
        footer = pq.read_metadata(path)
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        if max(footer.num_rows, sum(group.num_rows for group in groups)) > MAX_ROWS:
            raise MechtraceError(f"{path} is over the limit of {MAX_ROWS:,} rows")
        chunks = (group.column(number) for group in groups for number in range(group.num_columns))
        sizes = [(f"{c.path_in_schema}.", max(c.total_uncompressed_size, 8 * c.num_values)) for c in chunks]
        table = from_frame(str(path), pl.scan_parquet(path.absolute(), glob=False))
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise MechtraceError(f"{path} is not valid Parquet: {str(error).partition(chr(10))[0]}") from None

    def column(name: str) -> pl.Series:
        """The footer counts a repeated text once, so the column is measured again when it is read."""
        if sum(size for leaf, size in sizes if leaf.startswith(f"{name}.")) <= MAX_COLUMN_BYTES:
            cells = table.column(name)
            if cells.str.len_bytes().cast(pl.Int64).sum() <= MAX_COLUMN_BYTES:
                return cells
        raise MechtraceError(
            f"{path}: the column {quoted(name)} is over the limit of {MAX_COLUMN_BYTES // 2**30} GiB"
        )

    return dataclasses.replace(table, column=column)
