"""A DuckDB database in memory, and the SQL files to run in it."""

import functools
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace._interface import WORD, ToolMap
from mechtrace_attribution._audit import mapped, tool_tables
from mechtrace_attribution._audit.libraries import function as libraries
from mechtrace_attribution._audit.registry import CAUSES, KINDS, TOOL_KINDS
from mechtrace_attribution._audit.text import events, functions, lexicon
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.reruns import load_result
from mechtrace_attribution._store.schema import SCHEMA

# These read `_spans`, and what they say of a scope rests only on the runs that touched it.
LINEAGE_STEPS = ("02_runs", "03_events", "04_versions", "05_links")
SCOPE_STEPS = (
    *LINEAGE_STEPS,
    *("07_passages", "08_terms", "_disagreements", "09_updates", "10_spoken", "11_uses", "12_costs"),
    *("13_offers", "14_faults", *(f"findings/{kind}" for kind in KINDS if kind not in TOOL_KINDS)),
    *("15_suspected", "16_counts", "17_recorded"),
)
# These read only the tables in groups.job.HANDED_OVER.
ACROSS_STEPS = (
    *("across/0_agents", "_tool_tables", "across/1_tools"),
    *("across/2_occurrences", "across/3_findings", "across/4_scores"),
)

_ASCII = "".join(map(chr, range(0x21, 0x7F)))
_TEXT_VARIABLES = {
    "token": lexicon.TOKEN,
    "denied": lexicon.DENIED,
    "outdated": lexicon.OUTDATED,
    "outdated_after": lexicon.OUTDATED_AFTER,
    "diary": events.DIARY,
    "word": WORD.pattern.replace(r"\w", r"[\pL\pN_]"),
    "narrow": f"{_ASCII} ---'",
    "wide": "".join(chr(ord(character) + 0xFEE0) for character in _ASCII) + "\u3000\u2010\u2011\u2212\u2019",
}

Gaps = Sequence[tuple[int, int]]


class StepError(MechtraceError):
    pass


# What a damaged file makes a query raise.
FAILURES = (StepError, duckdb.Error)


@dataclass(frozen=True)
class Rules:
    grace: int = 3
    skew: float = 2.0
    settle: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.grace <= 10_000:
            raise MechtraceError(f"grace is a number of runs from 0 to 10,000, not {self.grace}")
        for name, seconds in (("skew", self.skew), ("settle", self.settle)):
            if not 0 <= seconds <= 1e8:
                raise MechtraceError(f"{name} is a number of seconds from 0 to 100,000,000, not {seconds}")


class Database:
    def __init__(self, rules: Rules, gaps: Gaps = (), store: Path | None = None, **config: Any) -> None:
        """`gaps` are the times in which spans were lost. `store` is where catalogues are looked up."""
        self._store = store
        self._done: set[str] = set()
        spill = tempfile.mkdtemp(prefix="mechtrace-")  # DuckDB would make one that anyone can read
        weakref.finalize(self, shutil.rmtree, spill, ignore_errors=True)
        self.db = db = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": spill, **config}
        )
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # The planner underestimates filtered tables, and would make ASOF joins on them quadratic loops.
        db.execute("SET asof_loop_join_threshold = 0; SET nested_loop_join_threshold = 0")
        numbers = {"grace": rules.grace, "skew_ns": rules.skew * 1e9, "settle_ns": rules.settle * 1e9}
        for name, number in numbers.items():
            db.execute(f"SET VARIABLE {name} = ?::BIGINT", [round(number)])
        for name, value in _TEXT_VARIABLES.items():
            db.execute(f"SET VARIABLE {name} = ?", [value])
        functions.register(db)
        self.add("_gaps", pl.DataFrame(gaps, {"start_ns": pl.Int64, "end_ns": pl.Int64}, orient="row"))
        self.run("00_macros")

    def query(self, sql: str, parameters: dict[str, Any] | None = None) -> pl.DataFrame:
        return pl.DataFrame(self.db.sql(sql, params=parameters).pl())

    def add(self, name: str, rows: pl.DataFrame | pa.Table) -> None:
        self.db.from_arrow(rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows).create(name)

    def add_files(self, name: str, patterns: Iterable[str]) -> None:
        """A view of Parquet files. See `literal` for a path that is not a pattern."""
        self.db.execute(f"SET VARIABLE {name}_files = ?", [list(patterns)])
        self.db.execute(
            f"CREATE OR REPLACE VIEW {name} AS "
            f"FROM read_parquet(getvariable('{name}_files'), hive_partitioning = false)"
        )

    def add_segments(self, name: str, segments: Sequence[Path | str]) -> None:
        if segments:
            self.add_files(name, map(literal, segments))
        else:
            self.add(name, SCHEMA.empty_table())

    def add_verdicts(self, blames: Sequence[Path]) -> None:
        """What ACROSS_STEPS need to word and confirm findings."""
        self.add("_causes", pa.Table.from_pylist([cause._asdict() for cause in CAUSES]))
        self.add("_culprits", _culprits(blames))

    def interpret(self, tools: ToolMap, *, at_once: bool = False) -> None:
        """Makes `_spans` of `_stored`. With no third-party span and no mapping, it pays for neither.

        `at_once` holds third-party spans in memory, instead of working out their text in each query.
        """
        if "01_spans" in self._done:
            return
        if tools.rules or self.db.sql("SELECT 1 FROM _stored WHERE kind IS NULL LIMIT 1").fetchall():
            libraries.register(self.db)
            self.run("third_party/libraries", "third_party/conventions")
            calls: Iterable[pa.RecordBatch] = ()
            if tools.rules:
                found = self.db.sql(read_sql("third_party/calls"), params=mapped.parameters(tools))
                calls = found.to_arrow_reader(2048)
            self.add("_mapped", mapped.operations(tools, calls))
            self.run("third_party/runs")
            if at_once:
                self.db.execute(
                    "CREATE TABLE _held AS FROM _known; CREATE OR REPLACE VIEW _known AS FROM _held"
                )
        else:
            self.run("third_party/none")
        self.run("01_spans")

    def run(self, *steps: str) -> None:
        """Those that have not run yet."""
        for step in steps:
            if step not in self._done:
                try:
                    self._run(step)
                except duckdb.Error as error:
                    raise StepError(f"the analysis stopped at {step}: {error}") from error
                self._done.add(step)

    def _run(self, step: str) -> None:
        query = functools.partial(Database.query, self)
        if step == "_tool_tables":
            for name, frame in tool_tables.tables(query, self._store).items():
                self.add(name, frame)
        elif step == "_disagreements":
            self.add(step, functions.disagreements(query("SELECT DISTINCT * FROM _candidates")))
        elif kind := step.partition("findings/")[2]:
            self.db.execute(
                f"INSERT INTO _faults BY NAME SELECT ? AS kind, * FROM (\n{read_sql(step)}\n)", [kind]
            )
        else:
            self.db.execute(f"BEGIN;\n{read_sql(step)}\nCOMMIT")


def read_sql(step: str) -> str:
    return (resources.files(__package__) / "sql" / f"{step}.sql").read_text(encoding="utf-8")


def literal(path: Path | str) -> str:
    """DuckDB takes a path as a glob."""
    return "".join(f"[{character}]" if character in "*?[" else character for character in str(path))


def _culprits(blames: Sequence[Path]) -> pa.Table:
    rows = [
        culprit | {"blame": path.parent.name, "run_id": result["blamed_run"], "run_scope": result["scope"]}
        for path in blames
        if (result := load_result(path))["question"] == "blame"
        for culprit in result["culprits"]
    ]
    texts = dict.fromkeys(("blame", "run_id", "run_scope", "channel", "source", "key"), pa.string())
    return pa.Table.from_pylist(rows, pa.schema(texts | {"hashes": pa.list_(pa.string())}))
