"""Runs the SQL files over the whole of one snapshot of a store, as far as a question needs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace._interface import ToolMap
from mechtrace_attribution._audit import read_only
from mechtrace_attribution._audit.database import (
    ACROSS_STEPS,
    LINEAGE_STEPS,
    SCOPE_STEPS,
    Database,
    StepError,
)
from mechtrace_attribution._audit.database import Rules as Rules
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.manifest import Manifest

Depth = bool | Literal["lineage"]

_STEPS: dict[Depth, tuple[str, ...]] = {
    False: ("02_runs",),
    "lineage": (*LINEAGE_STEPS, "06_lineage_views"),
    True: (*SCOPE_STEPS, "06_lineage_views", *ACROSS_STEPS, "across/5_evidence"),
}
# Below this, planning queries and waking threads take longer than the work.
_TINY_SPANS = 5000
# A user's query that has none of these words needs only spans and runs, which is far quicker.
_BEYOND_RUNS = re.compile(
    r"(?i)reads|writes|versions|findings|evidence|uses|costs|pathways|catalogues|show|tables|views|columns|\b_"
)


class Analysis(Database):
    def __init__(
        self, segments: list[Path], rules: Rules, blames: Sequence[Path] = (), tools: ToolMap | None = None
    ) -> None:
        store = segments[0].parent.parent if segments else None
        manifest = Manifest.load(store) if store else Manifest()
        self._is_tiny = sum(manifest.segments.values()) < _TINY_SPANS
        super().__init__(rules, manifest.lost_times(), store, **{"threads": 1} if self._is_tiny else {})
        self._tools = tools or ToolMap()
        self.add_segments("_stored", segments)
        self.add_verdicts(blames)

    def query(
        self, sql: str, parameters: dict[str, Any] | None = None, *, audit: Depth = True
    ) -> pl.DataFrame:
        """`audit=False` is for a query that needs only spans and runs."""
        self._prepare(audit)
        return super().query(sql, parameters)

    def provide(self, name: str, frame: pl.DataFrame) -> None:
        self.db.register(name, frame.to_arrow())

    def user_query(self, sql: str) -> pl.DataFrame:
        try:
            select = read_only.select_in(self.db, sql)
            self._prepare(audit=bool(_BEYOND_RUNS.search(sql)))
            with read_only.reading(self.db, select):
                return pl.DataFrame(_with_intervals_as_text(self.db.sql(sql)).pl())
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise MechtraceError(str(error)) from None
        except (duckdb.Error, pl.exceptions.PolarsError, pa.ArrowException) as error:
            raise StepError(str(error)) from None

    def _prepare(self, audit: Depth) -> None:
        self.interpret(self._tools, at_once=self._is_tiny)
        self.run(*_STEPS[audit])


def _with_intervals_as_text(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Polars has no type for DuckDB's intervals, and `end_time - start_time` is a natural thing to ask."""
    types = [str(kind) for kind in result.types]
    if not any("INTERVAL" in kind for kind in types):
        return result
    quoted = ('"' + name.replace('"', '""') + '"' for name in result.columns)
    casts = (f"#{n}::{kind.replace('INTERVAL', 'VARCHAR')}" for n, kind in enumerate(types, 1))
    return result.project(", ".join(f"{cast} AS {name}" for cast, name in zip(casts, quoted, strict=True)))
