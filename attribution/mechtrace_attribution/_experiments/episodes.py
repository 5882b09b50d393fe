"""What every kind of experiment reports of its episodes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from mechtrace_attribution._experiments.arms import Unit
from mechtrace_attribution._experiments.ledger import Entry
from mechtrace_attribution._experiments.suite import SuiteStep

UNFINISHED = ("crashed", "timed_out", "skipped")


def row(unit: Unit, step: SuiteStep, entry: Entry, **measured: object) -> dict[str, Any]:
    return {
        "family": unit.family.name,
        "task": step.name,
        "stage": step.stage,
        "arm": unit.arm,
        "trial": unit.trial,
        "switches": "+".join(unit.switches),
        "status": entry.status,
        "score": entry.score,
        **measured,
        "run_id": entry.run_id,
        "error": entry.error,
    }


def unfinished(entries: Iterable[Entry]) -> dict[str, int]:
    counts = Counter(entry.status for entry in entries)
    return {status: counts[status] for status in UNFINISHED}


def error_notes(entries: Iterable[Entry]) -> list[str]:
    errors = Counter(entry.error for entry in entries if entry.error)
    return [
        f"{times:,} of the episodes did not finish, and were left out: {error}"
        for error, times in errors.most_common(3)
    ]
