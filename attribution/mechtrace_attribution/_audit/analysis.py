"""Runs the SQL files over one snapshot of a store, as far as a question needs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, Literal

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace._content import _WORD
from mechtrace._mapping import ToolMap
from mechtrace_attribution._audit import mapped, tool_tables
from mechtrace_attribution._audit.registry import CAUSES, KINDS
from mechtrace_attribution._audit.text import lexicon, tables, vocabulary
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.reruns import load_result
from mechtrace_attribution._store.schema import SCHEMA

_SQL = resources.files(__package__) / "sql"
_RUN_STEPS = ("_known", "01_spans", "02_runs")
_LINEAGE_STEPS = (*_RUN_STEPS, "03_events", "04_versions", "05_links", "06_lineage_views")
_AUDIT_STEPS = (
    *_LINEAGE_STEPS,
    *("07_passages", "_lexicon", "08_terms", "_disagreements", "09_uses", "10_costs", "11_updates"),
    *("tools/offers", "_tool_tables", "tools/views"),
    *("12_faults", *(f"findings/{kind}" for kind in KINDS), "13_findings", "14_scores"),
)
# The steps that are not SQL: table name: (query, function of its result).
_FROM_PYTHON = {
    "_lexicon": ("SELECT DISTINCT token FROM _tokens", tables.lexicon),
    "_disagreements": ("SELECT DISTINCT * FROM _candidates", tables.disagreements),
}
# A user's query that has none of these words needs only spans and runs, which is far quicker.
_BEYOND_RUNS = re.compile(
    r"(?i)reads|writes|versions|findings|evidence|uses|costs|pathways|catalogues|show|tables|views|columns|\b_"
)
_ASCII = "".join(map(chr, range(0x21, 0x7F)))
_TEXT_VARIABLES = {
    "token": lexicon.TOKEN,
    "outdated": lexicon.OUTDATED,
    "relations": sorted(vocabulary.RELATIONS),
    "narrow": f"{_ASCII} ---'",
    "wide": "".join(chr(ord(character) + 0xFEE0) for character in _ASCII) + "\u3000\u2010\u2011\u2212\u2019",
}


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


class Analysis:
    def __init__(
        self, segments: list[Path], rules: Rules, blames: Sequence[Path] = (), tools: ToolMap | None = None
    ) -> None:
        self._tools = tools or ToolMap()
        self.store = segments[0].parent.parent if segments else None
        self._done: set[str] = set()
        self._db = db = duckdb.connect(config={"autoinstall_known_extensions": False})
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # The planner underestimates filtered tables, and would make ASOF joins on them quadratic loops.
        db.execute("SET asof_loop_join_threshold = 0; SET nested_loop_join_threshold = 0")
        db.execute("SET VARIABLE grace = ?::BIGINT", [rules.grace])
        db.execute("SET VARIABLE skew_ns = ?::BIGINT", [round(rules.skew * 1e9)])
        db.execute("SET VARIABLE settle_ns = ?::BIGINT", [round(rules.settle * 1e9)])
        for name, value in _TEXT_VARIABLES.items():
            db.execute(f"SET VARIABLE {name} = ?", [value])
        db.from_arrow(pa.Table.from_pylist([cause._asdict() for cause in CAUSES])).create("_causes")
        db.from_arrow(_culprits(blames)).create("_culprits")
        if segments:
            db.execute("SET VARIABLE segments = ?", [[_literal_path(path) for path in segments]])
            db.execute(
                "CREATE VIEW _stored AS FROM read_parquet(getvariable('segments'), hive_partitioning = false)"
            )
        else:
            db.from_arrow(SCHEMA.empty_table()).create("_stored")

    def query(
        self, sql: str, parameters: dict[str, Any] | None = None, *, audit: bool | Literal["lineage"] = True
    ) -> pl.DataFrame:
        """`audit=False` is for a query that needs only spans and runs."""
        self._prepare(audit)
        return pl.DataFrame(self._db.sql(sql, params=parameters).pl())

    def provide(self, name: str, frame: pl.DataFrame) -> None:
        self._db.register(name, frame.to_arrow())

    def user_query(self, sql: str) -> pl.DataFrame:
        try:
            statements = self._db.extract_statements(sql)
            reading = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)
            if len(statements) != 1 or statements[0].type not in reading:
                raise MechtraceError("give one query that only reads, such as: select * from findings")
            self._prepare(audit=bool(_BEYOND_RUNS.search(sql)))
            return pl.DataFrame(_with_intervals_as_text(self._db.sql(sql)).pl())
        except (duckdb.Error, pl.exceptions.PolarsError, pa.ArrowException) as error:
            raise MechtraceError(str(error)) from None

    def _prepare(self, audit: bool | Literal["lineage"]) -> None:
        for step in {False: _RUN_STEPS, "lineage": _LINEAGE_STEPS, True: _AUDIT_STEPS}[audit]:
            self._run(step)

    def _run(self, step: str) -> None:
        if step in self._done:
            return
        try:
            if step == "_known":
                self._interpret()
            elif step == "_tool_tables":
                for name, frame in tool_tables.tables(
                    lambda sql: pl.DataFrame(self._db.sql(sql).pl()), self.store
                ).items():
                    self._db.from_arrow(frame.to_arrow()).create(name)
            elif step in _FROM_PYTHON:
                query, function = _FROM_PYTHON[step]
                self._db.from_arrow(function(self._db.sql(query).pl()).to_arrow()).create(step)
            elif kind := step.partition("findings/")[2]:
                self._db.execute(
                    f"INSERT INTO _faults BY NAME SELECT ? AS kind, * FROM (\n{_read(step)}\n)", [kind]
                )
            else:
                self._db.execute(f"BEGIN;\n{_read(step)}\nCOMMIT")
        except duckdb.Error as error:
            raise MechtraceError(f"the analysis stopped at {step}: {error}") from error
        self._done.add(step)

    def _interpret(self) -> None:
        """Makes `_known`. A store with no third-party span and no mapping pays for neither."""
        db, tools = self._db, self._tools
        if not tools.rules and not db.sql("SELECT 1 FROM _stored WHERE kind IS NULL LIMIT 1").fetchall():
            return self._run("third_party/none")
        db.execute("SET VARIABLE word = ?", [_WORD.pattern.replace(r"\w", r"[\pL\pN_]")])
        self._run("third_party/conventions")
        calls: Iterable[pa.RecordBatch] = ()
        if tools.rules:
            calls = db.sql(_read("third_party/calls"), params=mapped.parameters(tools)).to_arrow_reader(2048)
        db.from_arrow(mapped.operations(tools, calls)).create("_mapped")
        return self._run("third_party/runs")


def _culprits(blames: Sequence[Path]) -> pa.Table:
    rows = [
        culprit | {"blame": path.parent.name, "run_id": result["blamed_run"], "run_scope": result["scope"]}
        for path in blames
        if (result := load_result(path))["question"] == "blame"
        for culprit in result["culprits"]
    ]
    texts = dict.fromkeys(("blame", "run_id", "run_scope", "channel", "source", "key"), pa.string())
    return pa.Table.from_pylist(rows, pa.schema(texts | {"hashes": pa.list_(pa.string())}))


def _read(step: str) -> str:
    return (_SQL / f"{step}.sql").read_text(encoding="utf-8")


def _with_intervals_as_text(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Polars has no type for DuckDB's intervals, and `end_time - start_time` is a natural thing to ask."""
    types = [str(kind) for kind in result.types]
    if not any("INTERVAL" in kind for kind in types):
        return result
    quoted = ('"' + name.replace('"', '""') + '"' for name in result.columns)
    casts = (f"#{n}::{kind.replace('INTERVAL', 'VARCHAR')}" for n, kind in enumerate(types, 1))
    return result.project(", ".join(f"{cast} AS {name}" for cast, name in zip(casts, quoted, strict=True)))


def _literal_path(path: Path) -> str:
    """DuckDB takes a path as a glob."""
    return "".join(f"[{character}]" if character in "*?[" else character for character in str(path))
