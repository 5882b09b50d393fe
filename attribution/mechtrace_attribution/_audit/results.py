"""The one reader of the analysis. It has the stored one brought up to date when a query first needs it."""

import dataclasses
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace._interface import ToolMap
from mechtrace_attribution._audit import derived, query_guard
from mechtrace_attribution._audit.database import FAILURES, StepError
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._audit.tables import PUBLIC, Tables
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.ingest import up_to_date, verified

T = TypeVar("T")

# Below this, an analysis is too quick for anyone to mind that it is not kept.
_WORTH_KEEPING = 100_000

_log = logging.getLogger("mechtrace")


class Results(Tables):
    def __init__(self, inputs: Inputs, *, keep: bool = True) -> None:
        """With `keep=False`, nothing is written to the store."""
        super().__init__(inputs, derived.current(inputs))
        self._keep, self._is_damaged = keep, False
        self._lock = threading.Lock()

    def ask(self, question: Callable[..., T], *arguments: Any) -> T:
        """Calls `question` with this reader, one thread at a time. If it fails, the files are checked."""
        with self._lock:
            try:
                return question(self, *arguments)
            except FAILURES as error:
                self._is_damaged = isinstance(error, derived.Outdated) or self._finds_damage()
                raise

    def define_for(self, sql: str) -> None:
        if self.index is None and self.needs_analysis(sql):
            self.analyse()
        super().define_for(sql)

    def analyse(self) -> None:
        if self.index is None and self._keep:
            try:
                self.index = derived.updated(self.inputs)
            except (OSError, StepError) as error:
                if not isinstance(error.__cause__ or error, OSError | duckdb.IOException):
                    raise
                if self.inputs.spans >= _WORTH_KEEPING:
                    _log.warning("This analysis cannot be kept for the next: %s", error)
        if self.index is None:
            self.index = derived.updated_elsewhere(self.inputs, Path(tempfile.mkdtemp(dir=self.scratch)))

    def user_query(self, sql: str) -> pl.DataFrame:
        try:
            select = query_guard.select_in(self.db, sql)
            self.define_for(select)
            with query_guard.reading(self.db, select):
                return pl.DataFrame(_with_intervals_as_text(self.db.sql(sql)).pl())
        except duckdb.CatalogException as error:
            hint = f"\nThe views are: {', '.join(PUBLIC)}" if "Table with name" in str(error) else ""
            raise MechtraceError(f"{error}{hint}") from None
        except (duckdb.ParserException, duckdb.BinderException) as error:
            raise MechtraceError(str(error)) from None
        except (duckdb.Error, pl.exceptions.PolarsError, pa.ArrowException) as error:
            raise StepError(str(error)) from None

    def is_unusable(self) -> bool:
        """Whether a segment or a folder that it reads has been deleted, or was found damaged or outdated."""
        folders = [] if self.index is None else map(self.index.path, self.index.folders())
        return self._is_damaged or not all(map(os.path.exists, [*self.inputs.segments, *folders]))

    def _finds_damage(self) -> bool:
        """A damaged segment is set aside, so that the next reader does without it."""
        if self.index is not None and not derived.is_whole(self.index):
            return True
        return up_to_date(self.inputs.store, quiet=True).lost != verified(self.inputs.store).lost


def analysed(store: Path, *, quiet: bool = False) -> Results:
    """The store as it is now, under the default rules."""
    return Results(Inputs.of(store, up_to_date(store, quiet=quiet)))


def unmapped(store: Path, segments: Iterable[Path] | None = None) -> Results:
    """For queries of spans and runs as they were recorded, with no mapping, in all or some segments."""
    inputs = Inputs.of(store, up_to_date(store, quiet=segments is not None), tools=ToolMap())
    if segments is not None:
        inputs = dataclasses.replace(
            inputs, segments={str(path): inputs.segments.get(str(path), 0) for path in segments}
        )
    return Results(inputs, keep=False)


def _with_intervals_as_text(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Polars has no type for DuckDB's intervals, and `end_time - start_time` is a natural thing to ask."""
    types = [str(kind) for kind in result.types]
    if not any("INTERVAL" in kind for kind in types):
        return result
    quoted = ('"' + name.replace('"', '""') + '"' for name in result.columns)
    casts = (f"#{n}::{kind.replace('INTERVAL', 'VARCHAR')}" for n, kind in enumerate(types, 1))
    return result.project(", ".join(f"{cast} AS {name}" for cast, name in zip(casts, quoted, strict=True)))
