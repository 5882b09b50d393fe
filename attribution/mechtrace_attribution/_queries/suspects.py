"""Which of the items that a run read, and which of their entries, a finding objects to."""

from typing import Any

from mechtrace._interface import mentions
from mechtrace_attribution._audit.tables import Tables

Suspect = dict[str, Any]

_SUSPECTS = """
SELECT s.id, s.channel, s.source, s.key, s.hash, f.entry, coalesce(w.old, []) AS old
FROM _suspects s JOIN _findings f USING (id) LEFT JOIN _finding_values w USING (id)
WHERE if($run::VARCHAR IS NULL, s.run_scope = $scope, s.run_id = $run)
ORDER BY f.kind <> 'stale_use', f.failed_runs DESC, s.id
"""


def of(tables: Tables, run_id: str | None, scope: str | None = None) -> list[Suspect]:
    """Those of one run, or else of a scope's runs."""
    return tables.query(_SUSPECTS, {"run": run_id, "scope": scope}).to_dicts()


def is_about(suspect: Suspect, entry: str) -> bool:
    """A finding about one entry of a file, or one old value, has nothing against the other entries."""
    if own := suspect["entry"]:
        return own in entry or entry in own
    return not suspect["old"] or mentions(entry, tuple(suspect["old"]))
