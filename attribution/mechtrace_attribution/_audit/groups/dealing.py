"""Deals spans onto shelves by scope. A part is a few shelves, and is audited as one group."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from mechtrace._mapping import ToolMap
from mechtrace_attribution._audit.database import Database
from mechtrace_attribution._audit.groups.job import PARQUET, Extent

GROUP_SPANS = 200_000
# To audit one scope again, only its shelf is read.
_SHELVES_IN_GROUP = 3

PLACES = pl.Schema({"home": pl.String(), "spans": pl.Int64(), "part": pl.Int32(), "shelf": pl.Int32()})

_DEAL = f"""
COPY (SELECT s.*, p.part, p.shelf FROM {{spans}} s JOIN _places p USING (home)) TO ?
({PARQUET}, PARTITION_BY (part, shelf), OVERWRITE_OR_IGNORE, ROW_GROUP_SIZE 4096, DICTIONARY_SIZE_LIMIT 100)
"""
_SETTINGS = """
SET preserve_insertion_order = false;
SET partitioned_write_flush_threshold = 100000;
SET partitioned_write_max_open_files = 200;
"""


def deal(
    tables: Database, spans: str, sizes: pl.DataFrame, root: str, first_part: int, size: int
) -> pl.DataFrame:
    """Writes the view `spans` by its `home`. `sizes` has each home's number of spans. Returns PLACES."""
    places = pl.DataFrame(_packed(sizes, first_part, size), PLACES, orient="row")
    if len(places):
        tables.add("_places", places)
        tables.db.execute(_SETTINGS)
        tables.db.execute(_DEAL.format(spans=spans), [root])
    return places


def deal_all(
    tables: Database, segments: Sequence[Path | str], tools: ToolMap, root: str, size: int
) -> tuple[pl.DataFrame, Extent]:
    """Deals a whole store, and closes `tables`."""
    with tables.db as db:
        tables.add_segments("_stored", segments)
        tables.interpret(tools)
        tables.run("groups/copies")
        db.execute("CREATE VIEW _moving AS FROM _copies")
        tables.run("groups/homes")
        sizes = tables.query("SELECT home, sum(spans)::BIGINT AS spans FROM _homes GROUP BY home")
        return deal(tables, "_routed", sizes, root, 0, size), Extent(*tables.query("FROM _extent").row(0))


def _packed(sizes: pl.DataFrame, part: int, size: int) -> Iterator[tuple[str, int, int, int]]:
    """The largest first. A scope is never split, so one that is over `size` is a part by itself."""
    shelf = in_part = on_shelf = 0
    for home, spans in sizes.sort("spans", "home", descending=True).iter_rows():
        if in_part and in_part + spans > size:
            part, shelf, in_part, on_shelf = part + 1, 0, 0, 0
        elif on_shelf >= size / _SHELVES_IN_GROUP:
            shelf, on_shelf = shelf + 1, 0
        in_part, on_shelf = in_part + spans, on_shelf + spans
        yield home, spans, part, shelf
