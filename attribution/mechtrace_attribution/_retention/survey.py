"""Asks the analysis about a store, and about one segment at a time."""

import contextlib
import dataclasses
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace_attribution._audit.inputs import Inputs, Rules
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.ingest import locked, up_to_date
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.rows import Row
from mechtrace_attribution._store.schema import IDENTITY, SCHEMA
from mechtrace_attribution._store.segments import read_segment

_SQL = resources.files(__package__) / "sql"
# The rules that find the most, so that no finding which another audit would show is overlooked.
_KEENEST = Rules(grace=0, skew=0)


@contextlib.contextmanager
def held(store: Path, *, dry_run: bool) -> Iterator[Manifest]:
    """The store's manifest, under its lock unless nothing will be changed."""
    try:
        with contextlib.nullcontext(up_to_date(store)) if dry_run else locked(store) as manifest:
            yield manifest
    except (OSError, duckdb.Error, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise MechtraceError(f"cannot use the store: {error}") from None


class Survey:
    def __init__(self, store: Path, manifest: Manifest, *, dry_run: bool) -> None:
        self.paths, self._keep = manifest.paths(store), not dry_run
        self._results = Results(Inputs.of(store, manifest), keep=self._keep)

    def ask(self, name: str, **parameters: Any) -> pl.DataFrame:
        """Runs a file of sql/."""
        return self.query((_SQL / f"{name}.sql").read_text(encoding="utf-8"), **parameters)

    def query(self, sql: str, **parameters: Any) -> pl.DataFrame:
        return self._results.query(sql, parameters or None)

    def keenest(self) -> Results:
        return Results(dataclasses.replace(self._results.inputs, rules=_KEENEST), keep=self._keep)

    def provide(self, name: str, frame: pl.DataFrame) -> pl.DataFrame:
        """Makes it a table for later questions."""
        self._results.provide(name, frame)
        return frame


class Segment:
    """One segment, and the changes to make to it. Its spans are named by their `row`."""

    def __init__(self, survey: Survey, path: Path) -> None:
        self.name, self.table, self._survey = path.name, read_segment(path), survey
        self.spans = pl.DataFrame(self.table.select([*IDENTITY, "start_ns"])).with_row_index("row")

    def ask(self, name: str, among: pl.DataFrame | None = None) -> pl.DataFrame:
        """Runs a file of sql/ on its spans, or on those in `among`, whose other columns go with them."""
        here = self.spans if among is None else self.spans.join(among, IDENTITY)
        self._survey.provide("_here", here.drop("start_ns"))
        times = here["start_ns"]
        return self._survey.ask(name, first=times.min() or 0, last=times.max() or 0)

    def rows(self, numbers: pl.Series) -> Iterator[Row]:
        for batch in self.table.take(numbers.to_arrow()).to_batches(1024):
            yield from batch.to_pylist()

    def understood(self, among: pl.DataFrame) -> Iterator[tuple[Row, Row]]:
        """Those of its spans that are in `among`: each as it is stored, and as the analysis takes it."""
        if not self.spans.join(among, IDENTITY, "semi").is_empty():
            known = self.ask("interpreted_spans", among)
            yield from zip(self.rows(known["row"]), known.iter_rows(named=True), strict=True)

    def changed(self, dropped: pl.Series, replaced: dict[int, Row]) -> pa.Table:
        numbers = self.spans["row"]
        kept = numbers.filter(~numbers.is_in(dropped.implode()) & ~numbers.is_in(list(replaced)))
        new = pa.Table.from_pylist(list(replaced.values()), SCHEMA)
        order = pl.concat([kept, pl.Series(list(replaced), dtype=kept.dtype)]).arg_sort()
        return pa.concat_tables([self.table.take(kept.to_arrow()), new]).take(order.to_arrow())
