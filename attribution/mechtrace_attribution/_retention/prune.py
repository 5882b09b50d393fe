"""`prune`: drops old runs, and leaves of them what lineage still needs."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from mechtrace._interface import store_path
from mechtrace_attribution._api import PathLike, Store
from mechtrace_attribution._audit import derived
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._retention import files
from mechtrace_attribution._retention.survey import Segment, Survey, held
from mechtrace_attribution._retention.tombstones import needed_spans, tombstone
from mechtrace_attribution._store import judgements
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.schema import IDENTITY
from mechtrace_attribution._store.segments import retire_segment, write_segment
from mechtrace_attribution._store.unfinished import sign_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST_NS = 2**62
_CUTS_KEPT = 20
_UNFINISHED = """
SELECT run_id FROM _runs SEMI JOIN _going USING (run_id) WHERE NOT finished AND NOT pruned
ORDER BY end_ns DESC LIMIT 1000
"""


@dataclass(frozen=True)
class Pruned:
    """What `prune` removed."""

    before: datetime
    runs: int
    spans: int
    remnants: int  # how many of those spans stay, stripped, for lineage
    bytes_before: int  # of the live segments
    bytes_after: int | None  # None in a dry run
    dry_run: bool


def prune(
    store: Store | PathLike | None = None, *, older_than: timedelta | datetime, dry_run: bool = False
) -> Pruned:
    """Drops the runs, and spans outside runs, that ended before a time. Their memories keep their lineage.

    Args:
        store: A folder, or what `open` returned.
        older_than: An age, or a time. One with no zone is in UTC.
        dry_run: Only count.
    """
    before = _moment(older_than)
    cut = min(max((before - _EPOCH) // timedelta(microseconds=1) * 1000, 0), _LATEST_NS)
    folder = store.path if isinstance(store, Store) else store_path(store)
    with held(folder, dry_run=dry_run) as manifest:
        size = _size(folder, manifest)
        survey = Survey(folder, manifest, dry_run=dry_run)
        counts = _drop(folder, manifest, survey, cut, dry_run=dry_run)
        if changed := counts["segments"] and not dry_run:
            unfinished = [sign_of(run_id) for run_id in survey.query(_UNFINISHED)["run_id"]]
            manifest.pruned = [
                *manifest.pruned[1 - _CUTS_KEPT :],
                {"before_ns": cut, "at_ns": time.time_ns(), "unfinished": unfinished},
            ]
            manifest.save(folder)
        after = None if dry_run else _size(folder, manifest)
    if changed:
        derived.drop(folder)
        judgements.drop_embeddings(folder)
    if not dry_run:
        files.empty_inbox(folder)
    return Pruned(before, counts["runs"], counts["spans"], counts["remnants"], size, after, dry_run)


def _moment(older_than: timedelta | datetime) -> datetime:
    if isinstance(older_than, datetime):
        return older_than.replace(tzinfo=older_than.tzinfo or UTC)
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise MechtraceError(f"older_than is a datetime, or a timedelta of 0 or more; not {older_than!r}")
    now = datetime.now(UTC)
    return now - min(older_than, now - _EPOCH)


def _size(store: Path, manifest: Manifest) -> int:
    return sum(path.stat().st_size for path in manifest.paths(store))


def _drop(store: Path, manifest: Manifest, survey: Survey, cut: int, *, dry_run: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    if survey.provide("_going", survey.ask("units_before_cut", cut=cut)).is_empty():
        return counts
    counts["runs"] = survey.query(
        "SELECT count(*) FROM _runs SEMI JOIN _going USING (run_id) WHERE NOT pruned"
    ).item()
    needed, orphaned = needed_spans(survey, cut), survey.ask("orphaned")
    for path in survey.paths:
        segment = Segment(survey, path)
        going = segment.ask("removed_in_segment")
        new = {known["row"]: tombstone(stored, known) for stored, known in segment.understood(needed)}
        fresh = going.filter(~pl.col("pruned"))["row"]
        counts.update(spans=len(fresh), remnants=len(new.keys() & fresh.to_list()))
        heads = segment.spans.join(orphaned, IDENTITY)
        for number, scope, row in zip(heads["row"], heads["scope"], segment.rows(heads["row"]), strict=True):
            new[number] = row | {"run_scope": scope}
        if dry_run or (going.is_empty() and not new):
            continue
        if not (table := segment.changed(going["row"], new)).equals(segment.table):
            counts["segments"] += 1
            write_segment(store, manifest, table)
            retire_segment(manifest, segment.name)
    return counts
