"""The audit of one group of scopes: from its shelves of spans to the tables that it hands over."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

import mechtrace
from mechtrace_attribution._audit.database import SCOPE_STEPS, Database, Gaps, Rules, literal

# Table: its column that names the scope which answers for a row. One with none may repeat rows.
HANDED_OVER = {
    **dict.fromkeys(("_runs", "_offers", "_run_offers", "_tool_calls", "_skill_texts"), "scope"),
    **dict.fromkeys(("_suspected", "_suspects", "_last_asked", "_authored", "_retrieved"), "home"),
    **dict.fromkeys(("_stray_writes", "_stray_reads", "_run_facts", "_intervened", "_reused"), "home"),
    **dict.fromkeys(("_tally", "_recorded", "_expiries", "_homes"), "home"),
    **dict.fromkeys(("_definitions", "_marked", "_marks", "_called_tools")),
}
_PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, WRITE_BLOOM_FILTER false"


@dataclass(frozen=True)
class Extent:
    """The `_extent` view of 01_spans.sql."""

    has_scopes: bool = False
    latest_ns: int = 0


@dataclass(frozen=True)
class Job:
    root: str
    part: int
    scopes: list[str]
    spans: int
    rules: Rules
    gaps: Gaps
    extent: Extent

    @property
    def folder(self) -> str:
        return folder(self.root, self.part)

    def run(self, filesystem: Any = None, **config: Any) -> None:
        """`filesystem` is an fsspec one, for a root that is a URL. `config` is DuckDB's."""
        tables = Database(self.rules, self.gaps, **config)
        with tables.db as db:
            if filesystem is not None:
                db.register_filesystem(filesystem)
            tables.add_files("_shelves", [f"{literal(self.folder)}/shelf-*/*.parquet"])
            tables.add("_extent", pl.DataFrame([self.extent]))
            tables.add("_owned", pl.DataFrame({"home": self.scopes}, {"home": pl.String}))
            tables.run("groups/macros", "groups/load", *SCOPE_STEPS)
            for table, home in HANDED_OVER.items():
                owned = f"{home} IN (FROM _owned)" if home else "true"
                rows = f"SELECT *, {self.part} AS part FROM {table} WHERE {owned}"
                db.execute(f"COPY ({rows}) TO ? ({_PARQUET})", [result(self.root, self.part, table)])


def jobs(root: str, places: pl.DataFrame, rules: Rules, gaps: Gaps, extent: Extent) -> list[Job]:
    """One for each part of dealing.PLACES."""
    parts = places.group_by("part", maintain_order=True).agg("home", pl.col("spans").sum())
    return [Job(root, part, scopes, spans, rules, gaps, extent) for part, scopes, spans in parts.iter_rows()]


def folder(root: str, part: int) -> str:
    return f"{root}/part-{part}"


def result(root: str, part: int, table: str) -> str:
    return f"{folder(root, part)}/{table[1:]}.parquet"


def shelf_folder(root: str, part: int, shelf: int) -> str:
    return f"{folder(root, part)}/shelf-{shelf}"


@functools.cache
def code_digest() -> str:
    """Results from other rules, or with another DuckDB's hashes, are of no use."""
    audit, tracer = Path(__file__).parent.parent, Path(mechtrace.__file__).parent
    files = sorted(audit.rglob("*.py")) + sorted(audit.rglob("*.sql")) + sorted(tracer.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest() + duckdb.__version__
