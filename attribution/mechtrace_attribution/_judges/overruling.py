"""A person's word that a judgement is wrong. It holds against every judge, and against the rules."""

from pathlib import Path

from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import judgements

_JUDGEMENT = (
    "SELECT coalesce(home, scope), pair FROM _findings LEFT JOIN _owners USING (scope) WHERE id = $id"
)
_OVERRULED = "SELECT older || ' ' || newer FROM overruled WHERE finding = ?"


def overrule(tables: Tables, finding_id: str) -> None:
    found = tables.query(_JUDGEMENT, {"id": finding_id}).rows()
    if not found and is_overruled(tables, finding_id):
        return
    if not found:
        raise MechtraceError(f"no finding has the id {finding_id!r}")
    [(scope, pair)] = found
    if pair is None:
        raise MechtraceError(
            f"{finding_id} is no judgement: only a finding that names a judge can be overruled"
        )
    with judgements.writing(tables.inputs.store) as db:
        db.execute("REPLACE INTO overruled VALUES (?, ?, ?, ?)", [scope, *pair.split(), finding_id])


def is_overruled(tables: Tables, finding_id: str) -> bool:
    """The analysis may be from before that. A finding that now rests on another pair is not overruled."""
    pairs = {pair for (pair,) in judgements.read(tables.inputs.store, _OVERRULED, finding_id)}
    return bool(pairs) and {*tables.query(_JUDGEMENT, {"id": finding_id})["pair"]} <= pairs


def undo(store: Path, finding_id: str) -> None:
    if not judgements.read(store, _OVERRULED, finding_id):
        raise MechtraceError(f"no finding with the id {finding_id!r} was overruled")
    with judgements.writing(store) as db:
        db.execute("DELETE FROM overruled WHERE finding = ?", [finding_id])
