"""Whether a finding that touched a failed run may have to do with its failure."""

from typing import Any

import polars as pl

from mechtrace_attribution._audit.text.overlap import terms_in_text
from mechtrace_attribution._views import evidence
from mechtrace_attribution._views.findings import board
from mechtrace_attribution._views.snapshot import Snapshot

Finding = dict[str, Any]

# Their rules already tie them to what the run was asked or did.
_OF_THE_OUTCOME = (
    *("expired_fact", "harmful_memory", "invalid_call", "missed_recall"),
    *("stale_skill", "stale_use", "unsaved_claim", "failed_write"),
)
# They name the run that wrote an item or loaded too much, whatever became of it.
_OF_HOUSEKEEPING = ("bloat", "duplicate", "lost_update", "never_read", "never_used", "tool_neighbour")

_ITEM = """
SELECT bool_or(u.used) AS used, count(u.version) AS reads, string_agg(v.excerpt, ' ') AS text
FROM _versions v LEFT JOIN (FROM _uses WHERE run_id = $run) u USING (version) WHERE v.version_id = $version
"""


def bears_on(store: Snapshot, finding: Finding, run: dict[str, Any]) -> bool:
    """An item is ruled out if the run shows no use of it, and was asked about something else."""
    if finding["kind"] in _OF_THE_OUTCOME or _is_culprit(store, finding, run["run_id"]):
        return True
    if finding["kind"] in _OF_HOUSEKEEPING:
        return False
    if finding["kind"] == "lost_fact" and finding["cause"] != "unread":
        return True
    this = {"run": run["run_id"], "version": finding["version_id"]}
    used, reads, text = store.query(_ITEM, this).row(0)
    if (used and not finding["entry"]) or (used is None and reads) or not run["input"]:
        return used is not False
    item = terms_in_text(f"{(finding['key'] or '').replace('_', ' ')} {finding['entry'] or text or ''}")
    return not item.isdisjoint(terms_in_text(f"{run['input']} {(run['output'] or '') * bool(used)}"))


def suspect(store: Snapshot, run: dict[str, Any]) -> Finding | None:
    """The finding that best explains the run's failure, if any bears on it."""
    touching = board(store).audit.findings.filter(
        pl.col("severity") != "hint", pl.col("run_ids").list.contains(run["run_id"])
    )
    ranked = touching.sort(
        pl.col("evidence") != "confirmed",
        "severity",
        pl.col("version_id").is_null(),
        pl.col("evidence") != "observed",
        maintain_order=True,
    )
    return next((one for one in ranked.head(20).iter_rows(named=True) if bears_on(store, one, run)), None)


def _is_culprit(store: Snapshot, finding: Finding, run_id: str) -> bool:
    return any(one["run_id"] == run_id for one in evidence.culprits(store, finding["id"]))
