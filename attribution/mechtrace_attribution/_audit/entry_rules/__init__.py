"""The rules that follow single entries from the write on, and the table of entries that they leave."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from mechtrace_attribution._audit import entry_history
from mechtrace_attribution._audit.database import Database
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules import (
    bloat,
    expired_fact,
    lost_fact,
    provenance,
    tool_notes,
    unsaved_claim,
    untrusted_source,
    usage,
)
from mechtrace_attribution._audit.entry_rules.records import Bucket, Fault, Scope, id_of

_ENTRIES: dict[str, Any] = {
    **dict.fromkeys(("entry_id", "heading", "text"), pl.String),
    **dict.fromkeys(
        ("version", "last_version", "until_ns", "reads", "prompts", "uses", "length", "bytes"), pl.Int64
    ),
    **dict.fromkeys(("origin", "origin_run_id", "origin_span_id", "origin_tool", "parent_id"), pl.String),
    "is_current": pl.Boolean,
}


def add(tables: Database) -> None:
    """Makes `_entries` and `_unused_shares`, and adds to `_faults`."""
    histories = dict(entry_history.by_scope(tables.query(entry_history.ALL_VERSIONS), with_fields=True))
    bucket = Bucket(tables, histories)
    answers = unsaved_claim.answers_that_may_promise(bucket)
    compactions, loads = (_by_scope(tables, view) for view in ("_compactions", "_large_loads"))
    outdated = {pair.split()[0] for pair in tables.query("SELECT pair FROM _judged WHERE score > 0")["pair"]}
    faults: list[Fault] = []
    entries: list[tuple[Any, ...]] = []
    shares: list[tuple[int, float]] = []
    for name in sorted({*histories, *answers, *compactions}):
        scope = Scope(name, histories.get(name, []), bucket)
        origins, used = provenance.origins(scope), usage.count(scope)
        found = {
            "untrusted_source": untrusted_source.find(scope, origins),
            "unsaved_claim": unsaved_claim.find(scope, answers.get(name, [])),
            "lost_fact": lost_fact.find(scope, compactions.get(name, []), outdated),
            "expired_fact": expired_fact.find(scope),
            "bloat": bloat.find(scope, loads.get(name, []), used),
            "stale_skill": tool_notes.find(scope),
        }
        faults += [fault | {"kind": kind} for kind, some in found.items() for fault in some]
        entries += _rows(scope, origins, used)
        shares += usage.unused_shares(scope, used)
    tables.add("_entries", pl.DataFrame(entries, _ENTRIES, orient="row"))
    tables.add(
        "_unused_shares", pl.DataFrame(shares, {"version": pl.Int64, "share": pl.Float64}, orient="row")
    )
    if faults:
        tables.add("_entry_faults", pl.DataFrame(faults, infer_schema_length=None))
        tables.execute("entry rules", "INSERT INTO _faults BY NAME FROM _entry_faults")


def _by_scope(tables: Database, view: str) -> dict[str, list[dict[str, Any]]]:
    parts = tables.query(f"FROM {view}").partition_by("scope", as_dict=True)
    return {str(scope): rows.to_dicts() for (scope,), rows in parts.items()}


def _rows(
    scope: Scope, origins: dict[StoredEntry, provenance.Origin], used: dict[StoredEntry, usage.Usage]
) -> Iterator[tuple[Any, ...]]:
    for entry in scope.entries:
        origin, counts = origins.get(entry, provenance.Origin(None)), used[entry]
        yield (
            *(id_of(entry), entry.heading or None, entry.text),
            *(entry.first["version"], entry.last["version"], entry.until_ns),
            *(counts.reads, counts.prompts, len(counts.users) if counts.judged else None),
            *(len(entry.text), len(entry.text.encode())),
            *(
                *(origin.origin, origin.run_id, origin.span_id, origin.tool),
                origin.parent and id_of(origin.parent),
                entry.is_current,
            ),
        )
