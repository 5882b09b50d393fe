"""The tables and views over a stored analysis. Each is defined when a query first names it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from mechtrace_attribution._audit import interpretation, tool_tables
from mechtrace_attribution._audit.database import SQL, Database, file_of, from_files, read_sql
from mechtrace_attribution._audit.index import Index
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._audit.registry import CAUSES
from mechtrace_attribution._audit.stages.job import OUTPUTS
from mechtrace_attribution._store.reruns import load_result

# The files of sql/totals/, each after those that it reads.
TOTALS = ("_judged_calls", "_occurrences", "_findings", "_stale_runs")
VIEWS = frozenset(file.name.removesuffix(".sql") for file in (SQL / "views").iterdir())
PUBLIC = sorted(name for name in VIEWS if not name.startswith("_"))

# `_runs` is stored too, but is quick to make without an analysis.
_ANALYSED = frozenset({*OUTPUTS, *TOTALS, *tool_tables.NAMES, "_owners"} - {"_runs"})
_NAMES = _ANALYSED | VIEWS | {"_stored", "_interpreted", "_runs", "_causes", "_culprits"}
# A query that uses one of these may be about any view.
_CATALOG = ("duckdb_", "pragma_", "sqlite_", "pg_", "information_schema", "query", '"')

_inputs_of_views: dict[str, set[str]] = {}


class Tables(Database):
    def __init__(self, inputs: Inputs, index: Index | None, **config: Any) -> None:
        """Without an index, only the spans and the runs can be read."""
        super().__init__(inputs, **config)
        self.index = index
        self._defined: set[str] = set()

    def query(self, sql: str, parameters: dict[str, Any] | None = None) -> pl.DataFrame:
        self.define_for(sql)
        return super().query(sql, parameters)

    def provide(self, name: str, frame: pl.DataFrame) -> None:
        """Makes it a table for later queries."""
        self.db.register(name, frame.to_arrow())
        self._defined.add(name)

    def define_for(self, sql: str) -> None:
        for name in self._names_in(sql):
            self._define(name)

    def needs_analysis(self, sql: str) -> bool:
        return any(map(self._is_analysed, self._names_in(sql)))

    def _is_analysed(self, name: str) -> bool:
        return name in _ANALYSED or (name in VIEWS and any(map(self._is_analysed, self._inputs_of(name))))

    def _inputs_of(self, view: str) -> set[str]:
        if view not in _inputs_of_views:
            _inputs_of_views[view] = self._names_in(read_sql(f"views/{view}"))
        return _inputs_of_views[view]

    def _names_in(self, sql: str) -> set[str]:
        """The tables of ours that a query names, as DuckDB's parser finds them."""
        found: set[str] = set()

        def note(node: dict[str, Any]) -> None:
            if node.get("type") in ("BASE_TABLE", "SHOW_REF"):
                found.update(str(node.get(part)).lower() for part in ("schema_name", "table_name"))
            if "function_name" in node:
                found.add(f"{node['function_name']}()")

        [(tree,)] = self.db.execute(
            "SELECT json_serialize_sql(?::VARCHAR, skip_empty := true)", [sql]
        ).fetchall()
        try:
            json.loads(tree, object_hook=note)
        except RecursionError:
            return set(PUBLIC)
        return found & _NAMES | set(PUBLIC if any(name.startswith(_CATALOG) for name in found) else ())

    def _define(self, name: str) -> None:
        if name in self._defined:
            return
        if name in VIEWS:
            for other in self._inputs_of(name):
                self._define(other)
            self.add_view(name, read_sql(f"views/{name}"))
        elif name == "_stored":
            self.add_segments(name, self.inputs.segments)
        elif name == "_interpreted":
            self._interpret()
        elif name == "_causes":
            self.add(name, pa.Table.from_pylist([cause._asdict() for cause in CAUSES]))
        elif name == "_culprits":
            self.add(name, _culprits(self.inputs.blames))
        elif self.index is None:
            self._define("_spans")
            self.run("scopes/02_runs")
        elif name == "_owners":
            self.add_view(name, from_files([file_of(self.index.path(self.index.facts), name)]))
        elif name in OUTPUTS:
            self.add_view(name, self._live_rows(self.index, name))
        else:
            self.add_view(name, from_files([file_of(self.index.path(self.index.totals), name)]))
        self._defined.add(name)

    def _interpret(self) -> None:
        self._define("_stored")
        if self.index is None:
            interpretation.work_out(self)
        else:
            interpretation.load(self, self.index.path(self.index.facts), self.index.interpretation)

    def _live_rows(self, index: Index, table: str) -> str:
        """A bucket's rows about a scope that has since moved to another are left out."""
        rows = f"SELECT t.* EXCLUDE (bucket) {from_files(index.files(table))} t"
        if (scope := OUTPUTS[table]) is None or index.places["live"].all():
            return rows
        if "_moved" not in self._defined:
            self.add("_moved", index.places.filter(~pl.col("live")).select("bucket", "scope"))
            self._defined.add("_moved")
        return f"{rows} ANTI JOIN _moved m ON m.bucket = t.bucket AND m.scope = t.{scope}"


def _culprits(blames: Sequence[Path]) -> pa.Table:
    rows = [
        culprit | {"blame": path.parent.name, "run_id": result["blamed_run"], "run_scope": result["scope"]}
        for path in blames
        if (result := load_result(path))["question"] == "blame"
        for culprit in result["culprits"]
    ]
    texts = dict.fromkeys(
        ("blame", "run_id", "run_scope", "channel", "source", "key", "excerpt"), pa.string()
    )
    lists = dict.fromkeys(("hashes", "findings"), pa.list_(pa.string()))
    # With `is_entry`, the excerpt alone was proven, and not the whole item.
    return pa.Table.from_pylist(rows, pa.schema(texts | lists | {"is_entry": pa.bool_()}))
