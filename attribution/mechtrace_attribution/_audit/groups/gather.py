"""Puts together what the groups handed over, and runs the steps across scopes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from mechtrace_attribution._audit.database import ACROSS_STEPS, Database, literal
from mechtrace_attribution._audit.groups import job


def open_results(tables: Database, root: str, places: pl.DataFrame, names: Iterable[str]) -> None:
    """`places` has a `live` column: a part's rows about a scope that has since moved on are left out."""
    parts = places["part"].unique().sort()
    tables.add("_moved", places.filter(~pl.col("live")).select("part", "home"))
    for table in names:
        home = job.HANDED_OVER[table]
        tables.add_files(f"_all{table}", (literal(job.result(root, part, table)) for part in parts))
        live = f"ANTI JOIN _moved m ON m.part = t.part AND m.home = t.{home}" if home else ""
        tables.db.execute(f"CREATE VIEW {table} AS SELECT t.* FROM _all{table} t {live}")


def gather(tables: Database, root: str, places: pl.DataFrame, blames: Sequence[Path]) -> None:
    open_results(tables, root, places, job.HANDED_OVER)
    tables.add_verdicts(blames)
    tables.run(*ACROSS_STEPS)
