"""Finds the scopes whose audit new spans may have changed, and deals their spans anew."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from mechtrace._mapping import ToolMap
from mechtrace_attribution._audit.database import Database, literal, read_sql
from mechtrace_attribution._audit.groups import dealing, job
from mechtrace_attribution._audit.groups.index import Index
from mechtrace_attribution._audit.groups.job import Extent

_SPARE_PARTS = 8

_SHELVED = """
CREATE OR REPLACE VIEW {name} AS
SELECT s.* EXCLUDE (part, shelf) FROM read_parquet(getvariable('{name}_files'), hive_partitioning = true) s
SEMI JOIN {name}_places p ON p.home = s.home AND p.part = s.part
"""
_HOLDING = """
SELECT DISTINCT filename FROM read_parquet(getvariable('_all_files'), hive_partitioning = false)
WHERE trace_id IN (FROM _traces)
"""
_MOVING = """
CREATE TABLE _moving AS
FROM _changed
UNION ALL BY NAME
SELECT DISTINCT ON (identity) * EXCLUDE (home, shared)
FROM _unsettled_shelves SEMI JOIN _unsettled USING (identity) ANTI JOIN _changed USING (identity)
"""
_AGAIN = """
CREATE VIEW _again AS FROM _routed UNION ALL BY NAME FROM _dirty_shelves ANTI JOIN _moving USING (identity)
"""
_EXPIRED = """
SELECT home FROM read_parquet($files, hive_partitioning = false) SEMI JOIN _shelved_places USING (home, part)
WHERE ns <= $now
"""


class Changes:
    def __init__(self, tables: Database, root: str, index: Index) -> None:
        self._tables, self._root, self._index = tables, root, index
        self._live = index.places.filter("live")

    def find(self, segments: Sequence[Path], spans: int, tools: ToolMap) -> Extent | None:
        """The store's extent now; or None if everything must be done again, as when spans are gone."""
        tables, before, seen = self._tables, self._index.extent, set(self._index.segments)
        self._open_shelves("_shelved", self._live["home"])
        tables.add_segments("_all", segments)
        tables.add_segments("_new", [path for path in segments if path.name not in seen])
        tables.db.execute(f"CREATE TABLE _traces AS {read_sql('groups/traces')}")
        tables.add_segments("_holding", tables.query(_HOLDING)["filename"].to_list())
        tables.db.execute("CREATE TABLE _stored AS FROM _holding WHERE trace_id IN (FROM _traces)")
        tables.interpret(tools)
        tables.run("groups/copies", "groups/changes")
        added = tables.query("SELECT count(*) FROM _fresh ANTI JOIN _before USING (identity)").item()
        has_scopes, latest_ns = tables.query("FROM _extent").row(0)
        if self._index.spans + added != spans or has_scopes > before.has_scopes:
            return None
        return Extent(before.has_scopes, max(before.latest_ns, latest_ns))

    def deal(self, extent: Extent, first_part: int, size: int) -> tuple[pl.Series, pl.DataFrame]:
        """The scopes that leave their places, and the new places."""
        tables = self._tables
        unsettled = tables.query("SELECT DISTINCT home FROM _unsettled")["home"]
        self._open_shelves("_unsettled_shelves", unsettled)
        tables.db.execute(_MOVING)
        tables.run("groups/homes")
        expiries = [
            literal(job.result(self._root, part, "_expiries")) for part in self._live["part"].unique()
        ]
        dirty = pl.concat(
            [
                unsettled,
                tables.query("SELECT DISTINCT home FROM _homes")["home"],
                tables.query(_EXPIRED, {"files": expiries, "now": extent.latest_ns})["home"],
                self._untidy(size),
            ]
        ).unique()
        self._open_shelves("_dirty_shelves", dirty)
        tables.db.execute(_AGAIN)
        sizes = tables.query("SELECT home, count(*) AS spans FROM _again GROUP BY home")
        return dirty, dealing.deal(tables, "_again", sizes, self._root, first_part, size)

    def _untidy(self, size: int) -> pl.Series:
        """The scopes of parts that most have left, and of small parts once there are many."""
        spans, live = pl.col("spans"), pl.col("live")
        parts = self._index.places.group_by("part").agg(all=spans.sum(), left=spans.filter(live).sum())
        small = pl.col("left") < size / 4
        untidy = parts.filter((pl.col("left") < pl.col("all") / 2) | (small & (small.sum() > _SPARE_PARTS)))
        return self._live.join(untidy, "part", "semi")["home"]

    def _open_shelves(self, name: str, homes: pl.Series) -> None:
        """A view of the live spans of these scopes."""
        places = self._live.filter(pl.col("home").is_in(homes.implode()))
        # With no place, any shelf gives the view its columns.
        shelves = (places if len(places) else self._live.head(1)).select("part", "shelf").unique()
        patterns = [job.shelves(self._root, part, shelf) for part, shelf in shelves.iter_rows()]
        self._tables.add(f"{name}_places", places)
        self._tables.db.execute(f"SET VARIABLE {name}_files = ?", [patterns])
        self._tables.db.execute(_SHELVED.format(name=name))
