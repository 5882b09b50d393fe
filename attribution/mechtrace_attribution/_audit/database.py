"""A DuckDB database in memory, and the SQL files to run in it."""

import contextlib
import functools
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace._interface import WORD
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.schema import SCHEMA

SQL = resources.files(__package__) / "sql"

# Below this, waking threads takes longer than the work.
_TINY_SPANS = 5000
_PARQUET = (
    "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 6, WRITE_BLOOM_FILTER false, PARQUET_VERSION v2"
)


class StepError(MechtraceError):
    pass


# What a damaged file makes a query raise.
FAILURES = (StepError, duckdb.Error)


_open: "weakref.WeakSet[Database]" = weakref.WeakSet()


def interrupt_until_ended(thread: threading.Thread, seconds: float) -> None:
    """Makes every query of this process fail until the thread ends, or the time is up.

    A thread that is inside DuckDB when Python exits aborts the process.
    """
    deadline = time.monotonic() + seconds
    while thread.is_alive() and time.monotonic() < deadline:
        for tables in list(_open):
            with contextlib.suppress(duckdb.Error):  # it is closed
                tables.db.interrupt()
        thread.join(0.02)


class Database:
    def __init__(self, inputs: Inputs, **config: Any) -> None:
        """`config` is DuckDB's."""
        self.inputs = inputs
        # It goes with this object. For its spills, DuckDB would make a folder that anyone can read.
        self.scratch = spill = tempfile.mkdtemp(prefix="mechtrace-")
        weakref.finalize(self, shutil.rmtree, spill, ignore_errors=True)
        if inputs.spans < _TINY_SPANS:
            config["threads"] = 1
        self.db = db = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": spill, **config}
        )
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET parquet_metadata_cache = true")
        # The planner underestimates filtered tables, and would make ASOF joins on them quadratic loops.
        db.execute("SET asof_loop_join_threshold = 0; SET nested_loop_join_threshold = 0")
        for filesystem in inputs.filesystems:
            db.register_filesystem(filesystem)
        self.set(word=WORD.pattern.replace(r"\w", r"[\pL\pN_]"))
        self.run("macros")
        _open.add(self)

    def query(self, sql: str, parameters: dict[str, Any] | None = None) -> pl.DataFrame:
        return pl.DataFrame(self.db.sql(sql, params=parameters).pl())

    def set(self, **variables: object) -> None:
        for name, value in variables.items():
            self.db.execute(f"SET VARIABLE {name} = ?{'::BIGINT' * isinstance(value, int)}", [value])

    def add(self, name: str, rows: pl.DataFrame | pa.Table) -> None:
        self.db.from_arrow(rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows).create(name)

    def add_view(self, name: str, select: str) -> None:
        self.db.execute(f"CREATE OR REPLACE VIEW {name} AS\n{select}")

    def add_segments(self, name: str, segments: Iterable[str]) -> None:
        if paths := list(segments):
            self.add_view(name, from_files(paths))
        else:
            self.add(name, SCHEMA.empty_table())

    def save(self, select: str, folder: str, table: str) -> None:
        try:
            self.db.execute(f"COPY (\n{select}\n) TO ? ({_PARQUET})", [file_of(folder, table)])
        except duckdb.Error as error:
            raise StepError(f"the analysis stopped at {table}: {error}") from error

    def run(self, *steps: str) -> None:
        """Each step is a file of sql/."""
        for step in steps:
            self.execute(step, f"BEGIN;\n{read_sql(step)}\nCOMMIT")

    def execute(self, step: str, sql: str) -> None:
        try:
            self.db.execute(sql)
        except duckdb.Error as error:
            raise StepError(f"the analysis stopped at {step}: {error}") from error


@functools.cache
def read_sql(step: str) -> str:
    return (SQL / f"{step}.sql").read_text(encoding="utf-8")


def new_folder(path: str) -> str:
    """An object store has no folders, so for a URL nothing is made."""
    if "://" not in path:
        Path(path).mkdir()
    return path


def file_of(folder: str, table: str) -> str:
    return f"{folder}/{table.lstrip('_')}.parquet"


def from_files(paths: Iterable[str]) -> str:
    """A query of Parquet files. DuckDB takes a path as a glob, so its wildcards are escaped."""
    literals = ("".join(f"[{one}]" if one in "*?[" else one for one in path) for path in paths)
    quoted = ("'" + path.replace("'", "''") + "'" for path in literals)
    return f"FROM read_parquet([{', '.join(quoted)}], hive_partitioning = false)"
