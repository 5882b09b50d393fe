"""The whole store at a glance: the funnel, scores over time, and the latest failed runs."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from mechtrace_attribution._queries.scores import IN_SLICE, slice_of
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._views.snapshot import Snapshot

_MOST_PERIODS = 30
_UNITS = {"minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)

# For each version, a stage is true, false, or null where the trace cannot tell.
_FUNNEL = f"""
WITH
unseen AS (
    SELECT place, key, max(end_ns) AS ns FROM _events
    WHERE is_read AND items IS NULL AND NOT failed AND kind <> 'skill_list' GROUP BY ALL
),
lost AS (
    SELECT unnest([r.scope, e.scope]) AS scope, r.end_ns FROM _runs r LEFT JOIN _events e USING (run_id)
    WHERE r.lost_reads
),
later AS (
    SELECT version,
        CASE WHEN bool_or(delivered) THEN true WHEN count(delivered) = count(*) THEN false END AS delivered,
        CASE WHEN bool_or(used) THEN true WHEN count(used) = count(*) THEN false END AS used
    FROM _uses WHERE from_earlier_run GROUP BY version
),
stages AS (
    SELECT v.channel, v.traced,
        CASE WHEN r.version IS NOT NULL THEN true
            WHEN greatest(search.ns, by_key.ns, lost.ns, 0) < v.since_ns THEN false END AS was_read,
        if(was_read, l.delivered, was_read) AS delivered,
        if(was_read, l.used, was_read) AS used
    FROM (FROM _versions ANTI JOIN _corpus USING (version) WHERE {IN_SLICE.format(time="_time(since_ns)")}) v
    LEFT JOIN _reuse r ON r.version = v.version
    LEFT JOIN later l ON l.version = v.version
    LEFT JOIN (SELECT scope, max(end_ns) AS ns FROM lost GROUP BY scope) lost ON lost.scope = v.scope
    LEFT JOIN (FROM unseen WHERE key IS NULL) search ON search.place = v.place
    LEFT JOIN unseen by_key ON by_key.place = v.place AND by_key.key = v.key
)
SELECT channel, count(*) AS written, count(*) FILTER (NOT traced) AS untraced,
    count(*) FILTER (was_read) AS "read", count(*) - count(was_read) AS read_unknown,
    count(*) FILTER (delivered) AS delivered, count(*) - count(delivered) AS delivered_unknown,
    count(*) FILTER (used) AS used, count(*) - count(used) AS used_unknown
FROM stages GROUP BY channel ORDER BY channel
"""

_BY_MINUTE = f"""
SELECT score, epoch(date_trunc('minute', _time(at_ns)))::BIGINT AS second, sum(value) AS "sum", count(*) AS n
FROM _measures WHERE channel IS NULL AND {IN_SLICE.format(time="_time(at_ns)")} GROUP BY ALL
"""

_FAILED = """
SELECT run_id, name, scope, start_time, left(input, 200) AS input, left(output, 200) AS output,
    count(*) OVER () AS total
FROM runs WHERE failed ORDER BY start_time DESC, run_id LIMIT $limit
"""


@dataclass(frozen=True)
class Trend:
    period: str
    starts: list[datetime]
    counts: dict[tuple[str, int], tuple[float, int]]  # (score, index in starts): (sum, count)


def funnel(store: Snapshot, scope: str | None = None, since: datetime | None = None) -> pl.DataFrame:
    return store.once(("funnel", scope, since), lambda: store.query(_FUNNEL, slice_of(scope, since)))


def trend(store: Snapshot, scope: str | None = None, since: datetime | None = None) -> Trend:
    return store.once(
        ("trend", scope, since), lambda: _trend(store.query(_BY_MINUTE, slice_of(scope, since)))
    )


def failed_runs(store: Snapshot, limit: int) -> pl.DataFrame:
    return store.once(("failed_runs", limit), lambda: store.query(_FAILED, {"limit": limit}))


def verdicts(store: Snapshot, scope: str | None, since: datetime | None) -> list[Verdict]:
    """Those about a run of this scope and time; with neither given, all."""
    if scope is None and since is None:
        return store.verdicts()
    within = f"SELECT run_id FROM _runs WHERE {IN_SLICE.format(time='_time(end_ns)')}"
    runs = set(store.query(within, slice_of(scope, since))["run_id"])
    return [verdict for verdict in store.verdicts() if verdict.blamed_run in runs]


def _trend(minutes: pl.DataFrame) -> Trend:
    if minutes.is_empty():
        return Trend("day", [], {})
    seconds = minutes["second"].sort() - int(_MONDAY.timestamp())
    first, last = seconds[0], seconds[-1]
    weeks = (last - first) // _UNITS["week"] // (_MOST_PERIODS - 1) + 1
    period, size = next(
        ((name, size) for name, size in _UNITS.items() if last // size - first // size < _MOST_PERIODS),
        (f"{max(weeks, 2):,} weeks", max(weeks, 2) * _UNITS["week"]),
    )
    index = (pl.col("second") - int(_MONDAY.timestamp())) // size - first // size
    sums = minutes.group_by("score", index).agg(pl.col("sum", "n").sum())
    starts = [_MONDAY + timedelta(seconds=n * size) for n in range(first // size, last // size + 1)]
    return Trend(period, starts, {(score, n): (total, count) for score, n, total, count in sums.iter_rows()})
