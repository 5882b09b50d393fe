"""Finds the scopes whose audit new spans may have changed, and deals their spans anew."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from mechtrace._mapping import ToolMap
from mechtrace_attribution._audit.database import Database, literal, read_sql
from mechtrace_attribution._audit.groups import gather, job
from mechtrace_attribution._audit.groups.dealing import Dealer
from mechtrace_attribution._audit.groups.index import Index
from mechtrace_attribution._audit.groups.job import Extent

_SPARE_PARTS = 8

_HOLDING = """
SELECT DISTINCT filename FROM read_parquet(getvariable('_all_files'), hive_partitioning = false)
WHERE trace_id IN (FROM _traces)
"""
_DIRTY = """
SELECT home FROM _unsettled UNION SELECT home FROM _homes UNION SELECT home FROM _expiries WHERE ns <= $now
"""
_AGAIN = """
CREATE VIEW _again AS
FROM _routed UNION ALL BY NAME FROM _dirty_shelves ANTI JOIN _moving USING (trace_id, span_id)
"""


class Changes:
    def __init__(self, tables: Database, dealer: Dealer, index: Index) -> None:
        self._tables, self._dealer, self._index = tables, dealer, index
        self._live = index.places.filter("live")

    def find(self, segments: Sequence[Path], spans: int, tools: ToolMap) -> Extent | None:
        """The store's extent now; or None if everything must be done again, as when spans are gone."""
        tables, before, seen = self._tables, self._index.extent, set(self._index.segments)
        gather.open_results(tables, self._dealer.root, self._index.places, ("_marks", "_expiries"))
        tables.add_segments("_all", segments)
        tables.add_segments("_new", [path for path in segments if path.name not in seen])
        tables.db.execute(f"CREATE TABLE _traces AS {read_sql('groups/traces')}")
        tables.add_segments("_holding", tables.query(_HOLDING)["filename"].to_list())
        tables.db.execute("CREATE TABLE _stored AS FROM _holding WHERE trace_id IN (FROM _traces)")
        tables.interpret(tools)
        tables.run("groups/copies", "groups/marks", "groups/changes")
        added = tables.query("SELECT count(*) FROM _fresh ANTI JOIN _before USING (identity)").item()
        has_scopes, latest_ns = tables.query("FROM _extent").row(0)
        if self._index.spans + added != spans or has_scopes > before.has_scopes:
            return None
        return Extent(before.has_scopes, max(before.latest_ns, latest_ns))

    def deal(self, extent: Extent) -> tuple[pl.Series, pl.DataFrame]:
        """The scopes that leave their places, and the new places."""
        tables = self._tables
        self._open_shelves("_unsettled_shelves", tables.query("SELECT DISTINCT home FROM _unsettled")["home"])
        tables.run("groups/moving", "groups/homes")
        dirty = pl.concat([tables.query(_DIRTY, {"now": extent.latest_ns})["home"], self._untidy()]).unique()
        self._open_shelves("_dirty_shelves", dirty)
        tables.db.execute(_AGAIN)
        sizes = tables.query("SELECT home, count(*) AS spans FROM _again GROUP BY home")
        first_part = self._index.places.select(pl.col("part").max() + 1).item()
        return dirty, self._dealer.deal(tables, "_again", sizes, first_part)

    def _untidy(self) -> pl.Series:
        """The scopes of parts that most have left, and of small parts once there are many."""
        spans, live = pl.col("spans"), pl.col("live")
        parts = self._index.places.group_by("part").agg(all=spans.sum(), left=spans.filter(live).sum())
        small = pl.col("left") < self._dealer.size / 4
        untidy = parts.filter((pl.col("left") < pl.col("all") / 2) | (small & (small.sum() > _SPARE_PARTS)))
        return self._live.join(untidy, "part", "semi")["home"]

    def _open_shelves(self, name: str, homes: pl.Series) -> None:
        """A view of these scopes' spans. A shelf may still have those of a scope that has moved on."""
        places = self._live.filter(pl.col("home").is_in(homes.implode()))
        # With no place, any shelf gives the view its columns.
        shelves = (places if len(places) else self._live.head(1)).select("part", "shelf").unique()
        folders = (job.shelf_folder(self._dealer.root, part, shelf) for part, shelf in shelves.iter_rows())
        self._tables.add_files(f"_all{name}", (f"{literal(folder)}/*.parquet" for folder in folders))
        self._tables.add(f"{name}_places", places)
        self._tables.db.execute(
            f"CREATE VIEW {name} AS "
            f"SELECT s.* EXCLUDE (part) FROM _all{name} s SEMI JOIN {name}_places USING (home, part)"
        )
