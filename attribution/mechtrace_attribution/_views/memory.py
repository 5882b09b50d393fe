"""What a scope held when one of its runs began, and what that run read and changed."""

from typing import Any, NamedTuple

import polars as pl

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries.scores import IN_SCOPE
from mechtrace_attribution._store import reruns
from mechtrace_attribution._views.snapshot import Snapshot

_RUN = """
SELECT run_id, scope, coalesce(home, scope) AS home, start_ns, end_ns, failed, labels ->> 'arm' AS arm
FROM _runs LEFT JOIN _owners USING (scope) WHERE run_id = $run
"""
# Shared memory has no runs of its own, so those that read or wrote it stand for them.
_RUNS = f"""
SELECT run_id, start_ns, failed FROM _runs
WHERE $scope IS NULL OR {IN_SCOPE} OR (NOT EXISTS (FROM _runs WHERE {IN_SCOPE}) AND run_id IN (
    SELECT run_id FROM _events WHERE scope = $scope UNION SELECT run_id FROM _links WHERE scope = $scope
))
"""
_LATEST = f"SELECT run_id FROM ({_RUNS}) ORDER BY start_ns DESC, run_id DESC LIMIT 1"
_AROUND = f"""
WITH own AS MATERIALIZED ({_RUNS})
(FROM own WHERE (start_ns, run_id) < ($start, $run) ORDER BY start_ns DESC, run_id DESC LIMIT $reach)
UNION ALL
(FROM own WHERE (start_ns, run_id) > ($start, $run) ORDER BY start_ns, run_id LIMIT $reach)
"""

# A version that no traced write made is taken to have been there if it is the first that the run saw of its
# item, unless the run had by then missed that item, or written what may be it.
_ITEMS = f"""
WITH
own AS (
    FROM _versions ANTI JOIN _corpus USING (version)
    WHERE {IN_SCOPE} AND since_ns <= $end AND until_ns > $start
),
doubts AS (
    SELECT place, if(key LIKE 'sha256:%', NULL, key) AS key, start_ns
    FROM _written WHERE run_id = $run AND NOT failed
    UNION ALL
    SELECT place, key, start_ns FROM _events WHERE run_id = $run AND is_read AND key IS NOT NULL AND items = 0
),
first_seen AS (
    SELECT version FROM (
        FROM _links WHERE run_id = $run
        QUALIFY row_number() OVER (PARTITION BY artifact ORDER BY offer, position, item) = 1
    ) l
    WHERE NOT EXISTS (
        FROM doubts d WHERE d.place = l.place AND coalesce(d.key = l.key, true) AND d.start_ns < l.start_ns
    )
),
held AS (
    SELECT version FROM (SELECT *, NOT traced AND version IN (FROM first_seen) AS was_found FROM own)
    WHERE $keeps AND (was_found OR since_ns <= $start)
    QUALIFY row_number() OVER (
        PARTITION BY artifact
        ORDER BY hash IS NOT NULL AND was_found DESC, since_ns DESC, hash IS NULL, version DESC
    ) = 1
),
hits AS (SELECT version, bool_or(NOT offer) AS opened FROM _links WHERE run_id = $run GROUP BY version),
wanted AS (
    SELECT version, min(rank) AS rank FROM (
        SELECT version, 0 AS rank FROM held
        UNION ALL SELECT version, 1 FROM own WHERE run_id = $run AND traced
        UNION ALL SELECT version, 2 FROM hits ANTI JOIN _corpus USING (version)
    ) GROUP BY version
)
SELECT v.version, ['held', 'written', 'outside'][w.rank + 1] AS standing, v.scope, v.channel, v.source, v.key,
    v.home, v.traced, v.event, v.since_ns, v.until_ns <= $start AS gone, h.opened, u.used,
    if(v.end_run_id = $run, v.ended_by, NULL) AS ended_here,
    EXISTS (
        FROM _withheld k WHERE k.run_id = $run AND k.place = v.place AND (k.key = v.key OR k.hash = v.hash)
    ) AS withheld
FROM wanted w JOIN _versions v USING (version) LEFT JOIN hits h USING (version)
LEFT JOIN (SELECT version, used FROM _uses WHERE run_id = $run) u USING (version)
ORDER BY h.opened IS NOT true AND ended_here IS NULL,
    v.channel = 'session', v.channel, v.source, v.key, v.since_ns
"""

_SCOPES = """
SELECT coalesce(home, scope) AS scope FROM _runs LEFT JOIN _owners USING (scope)
GROUP BY 1 ORDER BY max(start_ns) DESC, 1
"""


class Moment(NamedTuple):
    run: dict[str, Any]
    scope: str
    before: list[dict[str, Any]]  # the scope's nearest runs, oldest first
    after: list[dict[str, Any]]
    items: pl.DataFrame  # `standing` is held, written (by this run) or outside (read, though not held)
    starts_empty: bool  # an experiment gave the run an empty folder


def scopes(store: Snapshot) -> pl.Series:
    """The one with the latest run first."""
    return store.once("scopes by latest run", lambda: store.query(_SCOPES)["scope"])


def moment(store: Snapshot, scope: str | None, run_id: str | None, reach: int) -> Moment:
    """By default, the scope's latest run, or the run's own scope."""
    run = _run(store, scope, run_id)
    scope = run["home"] if scope is None else scope
    this = {"scope": scope, "run": run["run_id"], "start": run["start_ns"]}
    around = store.query(_AROUND, this | {"reach": reach}).sort("start_ns", "run_id").to_dicts()
    earlier = sum((one["start_ns"], one["run_id"]) < (run["start_ns"], run["run_id"]) for one in around)
    starts_empty = run["arm"] == "off" and store.path.parent.name == reruns.EXPERIMENTS
    items = store.query(_ITEMS, this | {"end": run["end_ns"], "keeps": not starts_empty})
    return Moment(run, scope, around[:earlier], around[earlier:], items, starts_empty)


def _run(store: Snapshot, scope: str | None, run_id: str | None) -> dict[str, Any]:
    if run_id is None:
        latest = store.query(_LATEST, {"scope": scope})
        if latest.is_empty():
            lack = "there are no runs yet" if scope is None else f"no run has the scope {scope!r}"
            raise MechtraceError(lack)
        run_id = latest.item()
    found = store.query(_RUN, {"run": run_id})
    if found.is_empty():
        found = store.query(_RUN, {"run": store.run(run_id)["run_id"]})
    return found.row(0, named=True)
