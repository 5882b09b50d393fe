"""Finds the scopes whose audit new spans may have changed, and deals their spans anew."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from mechtrace._interface import ToolMap
from mechtrace_attribution._audit.database import Database, literal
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
SELECT home FROM _unsettled UNION SELECT home FROM _settled UNION SELECT home FROM _expiries WHERE ns <= $now
"""
_SHELVES = """
CREATE VIEW {homes}_shelves AS FROM {homes}_files s
SEMI JOIN {homes} h ON h.unit = _unit(s.run_id, s.trace_id, s.span_id) AND h.part = s.part
"""
_AGAIN = """
CREATE VIEW _again AS FROM _with_changes('_leaving_shelves');
CREATE TABLE _again_homes AS FROM _homes_now SEMI JOIN _dirty USING (home);
"""


class Changes:
    def __init__(self, tables: Database, dealer: Dealer, index: Index) -> None:
        self._tables, self._dealer, self._index = tables, dealer, index
        self._live = index.places.filter("live")

    def find(self, segments: Sequence[Path], spans: int, tools: ToolMap) -> Extent | None:
        """The store's extent now; or None if everything must be done again, as when spans are gone."""
        tables, before, seen = self._tables, self._index.extent, set(self._index.segments)
        gather.open_results(tables, self._dealer.root, self._index.places, ("_marks", "_homes", "_expiries"))
        tables.add_segments("_all", segments)
        tables.add_segments("_new", [path for path in segments if path.name not in seen])
        tables.run("groups/macros", "groups/traces")
        tables.add_segments("_holding", tables.query(_HOLDING)["filename"].to_list())
        tables.db.execute("CREATE TABLE _stored AS FROM _holding WHERE trace_id IN (FROM _traces)")
        tables.interpret(tools)
        tables.run("groups/copies", "groups/changes")
        self._open_shelves("_unsettled")
        tables.run("groups/moving")
        added = tables.query("SELECT count(*) FROM _fresh ANTI JOIN _before USING (identity)").item()
        now = Extent(*tables.query("FROM _extent_of('_homes_now')").row(0))
        only_grew = now.has_scopes == before.has_scopes and now.latest_ns >= before.latest_ns
        return now if only_grew and self._index.spans + added == spans else None

    def deal(self, extent: Extent) -> tuple[pl.Series, pl.DataFrame]:
        """The scopes that leave their places, and the new places."""
        tables = self._tables
        dirty = pl.concat([tables.query(_DIRTY, {"now": extent.latest_ns})["home"], self._untidy()]).unique()
        tables.add("_dirty", dirty.to_frame())
        tables.db.execute("CREATE TABLE _leaving AS FROM _homes SEMI JOIN _dirty USING (home)")
        self._open_shelves("_leaving")
        tables.db.execute(_AGAIN)
        first_part = self._index.places.select(pl.col("part").max() + 1).item()
        return dirty, self._dealer.deal(tables, "_again", "_again_homes", first_part)

    def _untidy(self) -> pl.Series:
        """The scopes of parts that most have left, and of small parts once there are many."""
        spans, live = pl.col("spans"), pl.col("live")
        parts = self._index.places.group_by("part").agg(all=spans.sum(), left=spans.filter(live).sum())
        small = pl.col("left") < self._dealer.size / 4
        untidy = parts.filter((pl.col("left") < pl.col("all") / 2) | (small & (small.sum() > _SPARE_PARTS)))
        return self._live.join(untidy, "part", "semi")["home"]

    def _open_shelves(self, homes: str) -> None:
        """A view of the units in a table of `_homes` rows, which opens only the shelves that have them."""
        places = self._live.join(self._tables.query(f"SELECT DISTINCT home FROM {homes}"), "home", "semi")
        # With no place, any shelf gives the view its columns.
        shelves = (places if len(places) else self._live.head(1)).select("part", "shelf").unique()
        folders = (job.shelf_folder(self._dealer.root, part, shelf) for part, shelf in shelves.iter_rows())
        self._tables.add_files(f"{homes}_files", (f"{literal(folder)}/*.parquet" for folder in folders))
        self._tables.db.execute(_SHELVES.format(homes=homes))
