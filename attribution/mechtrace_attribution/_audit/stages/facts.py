"""Stage 1: interprets the traces that have new spans, and notes which scopes each run touched."""

from pathlib import Path

from mechtrace_attribution._audit import interpretation
from mechtrace_attribution._audit.database import Database, file_of, from_files, read_sql
from mechtrace_attribution._audit.index import Index


def update(tables: Database, before: Index, folder: str) -> list[str]:
    """Writes the facts of every span into `folder`, and returns the tables that hold their interpretation."""
    inputs = tables.inputs
    if not before.facts:
        tables.add_segments("_stored", inputs.segments)
        names = interpretation.work_out(tables)
        for name in names:
            tables.save(f"FROM {name}", folder, name)
        tables.save(read_sql("facts/pieces"), folder, "_pieces")
        _save_owners(tables, folder)
        return names

    _open_changed_traces(tables, before)
    new = {name: f"FROM {name}" for name in interpretation.work_out(tables)}
    new["_pieces"] = read_sql("facts/pieces")
    old = {name: _unchanged(before, name, "_trace_hash(trace_id)") for name in before.interpretation}
    old["_pieces"] = _unchanged(before, "_pieces", "trace")
    for name in old | new:
        rows = [f"(\n{queries[name]}\n)" for queries in (old, new) if name in queries]
        tables.save(" UNION ALL ".join(rows), folder, name)
    _save_owners(tables, folder)
    return [name for name in old | new if name != "_pieces"]


def _save_owners(tables: Database, folder: str) -> None:
    tables.add_view("_pieces", from_files([file_of(folder, "_pieces")]))
    tables.save(read_sql("facts/_owners"), folder, "_owners")


def _open_changed_traces(tables: Database, before: Index) -> None:
    """Makes `_stored` a view of their spans, which reads only the segments that have any."""
    segments, seen = tables.inputs.segments, set(before.segments)
    tables.add_segments("_new", (path for path in segments if Path(path).name not in seen))
    tables.add_view("_old_pieces", from_files([file_of(before.path(before.facts), "_pieces")]))
    tables.run("facts/changed_traces")
    changed = "WHERE _trace_hash(trace_id) IN (FROM _changed_traces)"
    holding = (
        tables.query(f"SELECT DISTINCT filename {from_files(segments)} {changed}")["filename"]
        if segments
        else ()
    )
    tables.add_segments("_holding", holding)
    tables.add_view("_stored", f"FROM _holding {changed}")


def _unchanged(before: Index, table: str, trace: str) -> str:
    rows = from_files([file_of(before.path(before.facts), table)])
    return f"{rows} WHERE {trace} NOT IN (FROM _changed_traces)"
