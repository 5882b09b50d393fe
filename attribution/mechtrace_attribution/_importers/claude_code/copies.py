"""Counts a record once, though a session that is forked or sent to the background repeats it.

A copy has the uuid and time of its original, and need not say where it came from. So a record belongs to
the first run that is imported with it, and an import reads the likely originals first.
"""

import math
from collections import defaultdict

import polars as pl

from mechtrace_attribution._importers.job import Probe
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import keyword, nanoseconds

AGENT = "claude-code"
CONVERSATION = ("user", "assistant", "attachment", "system")
_OUT_OF_ORDER_NS = 3600 * 10**9  # how much older than a transcript's first record its others may be
_MAX_AT_ONCE = 16  # runs with a span at the same instant, so that comparing them stays linear


def precedence(probe: Probe) -> tuple[float, bool, float]:
    """When a transcript's conversation began, whether it shows signs of being a copy, and its last change."""
    queued = 0  # a copy notes its own first prompt before the records that it repeats
    for record in probe.objects:
        time = nanoseconds(record.get("timestamp")) or 0
        if time and keyword(record.get("type")) in CONVERSATION:
            is_copy = "forkedFrom" in record or record.get("sessionKind") == "bg" or queued > time
            return time, is_copy, probe.path.stat().st_mtime
        queued = queued or (time if record.get("type") == "queue-operation" else 0)
    return math.inf, False, probe.path.stat().st_mtime


class Owners:
    """Which runs have which spans, in the store or from this import."""

    def __init__(self, stored: pl.LazyFrame, beginnings: list[float], coming: set[str]) -> None:
        """This import is going to read the sessions in `coming`, from files with these `beginnings`."""
        self._coming = coming
        self._spans: dict[str, set[str]] = defaultdict(set)
        self._starts: dict[int, list[str]] = defaultdict(list)
        since = 0 if math.inf in beginnings else int(min(beginnings)) - _OUT_OF_ORDER_NS
        recent = stored.filter(pl.col("start_ns") >= since).select("run_id", "span_id", "start_ns")
        for row in recent.drop_nulls().collect().iter_rows():
            self._add(*row)

    def settle(self, run: RunBuilder, run_id: str) -> str | None:
        """Takes out of a run what others have, and returns the one that has the last of it."""
        self._coming.discard(run_id)

        def has(other: str, draft: Draft) -> bool:
            return RunBuilder(AGENT, 0, other, "").span_id(draft.anchor) in self._spans[other]

        def keeps(other: str, draft: Draft) -> bool:
            """A store from an older importer has both copies. The one that is read first is kept."""
            is_ours = other == run_id or (other in self._coming and has(run_id, draft))
            return not is_ours and has(other, draft)

        # Times only find the related runs quickly: a copied reply may seem to start at another time.
        related = sorted(
            {other for d in run.drafts for other in self._starts.get(d.start, ()) if keeps(other, d)}
        )
        copies = {draft: other for draft in run.drafts for other in related if keeps(other, draft)}
        self._spans[run_id] -= {run.span_id(draft.anchor) for draft in copies}
        run.leave_out(copies)
        for draft in run.drafts:
            draft.parent = run.root if draft.parent in copies else draft.parent
            self._add(run_id, run.span_id(draft.anchor), draft.start)
        return copies[max(copies, key=lambda draft: draft.start)] if copies else None

    def _add(self, run_id: str, span_id: str, start: int) -> None:
        self._spans[run_id].add(span_id)
        if run_id not in (runs := self._starts[start]) and len(runs) < _MAX_AT_ONCE:
            runs.append(run_id)
