"""Gives each span its kind and its run, as the view `_interpreted`."""

from collections.abc import Collection, Iterable

import pyarrow as pa

from mechtrace_attribution._audit import mapped
from mechtrace_attribution._audit.database import Database, file_of, from_files, read_sql
from mechtrace_attribution._audit.libraries import function as libraries


def work_out(tables: Database) -> list[str]:
    """Interprets the spans in `_stored`, and returns the names of the tables that hold the outcome.

    With no third-party span and no mapping, it pays for neither.
    """
    tools = tables.inputs.tools
    if not tools.rules and not tables.db.sql("SELECT 1 FROM _stored WHERE kind IS NULL LIMIT 1").fetchall():
        tables.run("third_party/none", "spans/placed", "spans/interpreted")
        return ["_placed"]
    libraries.register(tables.db)
    tables.run("third_party/macros", "third_party/libraries", "third_party/conventions")
    calls: Iterable[pa.RecordBatch] = ()
    if tools.rules:
        found = tables.db.sql(read_sql("third_party/calls"), params=mapped.parameters(tools))
        calls = found.to_arrow_reader(2048)
    tables.add("_mapped", mapped.operations(tools, calls))
    tables.run("third_party/runs", "third_party/known", "spans/placed", "spans/interpreted")
    return ["_placed", "_meanings"]


def load(tables: Database, folder: str, names: Collection[str]) -> None:
    """Interprets the spans in `_stored` with the tables that `work_out` once made."""
    for name in names:
        tables.add_view(name, from_files([file_of(folder, name)]))
    known = ("third_party/macros", "third_party/known") if "_meanings" in names else ("third_party/none",)
    tables.run(*known, "spans/interpreted")
