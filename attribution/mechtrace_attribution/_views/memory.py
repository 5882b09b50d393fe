"""What a scope held when one of its runs began, and what that run read and changed."""

from typing import Any, NamedTuple

import polars as pl

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries.scores import IN_SCOPE
from mechtrace_attribution._views.snapshot import Snapshot

_RUN = """
SELECT run_id, scope, coalesce(home, scope) AS home, start_ns, end_ns, failed
FROM _runs LEFT JOIN _owners USING (scope) WHERE run_id = $run
"""
_LATEST = f"""
SELECT run_id FROM _runs WHERE $scope IS NULL OR {IN_SCOPE} ORDER BY start_ns DESC, run_id DESC LIMIT 1
"""
_AROUND = f"""
WITH own AS NOT MATERIALIZED (SELECT run_id, start_ns, failed FROM _runs WHERE {IN_SCOPE})
(FROM own WHERE (start_ns, run_id) < ($start, $run) ORDER BY start_ns DESC, run_id DESC LIMIT $reach)
UNION ALL
(FROM own WHERE (start_ns, run_id) > ($start, $run) ORDER BY start_ns, run_id LIMIT $reach)
"""

# A version that was first seen by this run, with no write traced, is taken to have been there.
_ITEMS = f"""
WITH
own AS (
    SELECT *, until_ns > $start AND if(traced, since_ns <= $start, since_ns <= $end) AS there
    FROM _versions ANTI JOIN _corpus USING (version)
    WHERE {IN_SCOPE} AND since_ns <= $end AND until_ns > $start
),
held AS (
    SELECT version FROM own WHERE there
    QUALIFY row_number() OVER (PARTITION BY artifact ORDER BY since_ns DESC, hash IS NULL, version DESC) = 1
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
    if(v.end_run_id = $run, v.ended_by, NULL) AS ended_here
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
    items = store.query(_ITEMS, this | {"end": run["end_ns"]})
    return Moment(run, scope, around[:earlier], around[earlier:], items)


def _run(store: Snapshot, scope: str | None, run_id: str | None) -> dict[str, Any]:
    if run_id is None:
        latest = store.query(_LATEST, {"scope": scope})
        if latest.is_empty():
            raise MechtraceError(
                "there are no runs yet" if scope is None else f"no run has the scope {scope!r}"
            )
        run_id = latest.item()
    found = store.query(_RUN, {"run": run_id})
    if found.is_empty():
        found = store.query(_RUN, {"run": store.run(run_id)["run_id"]})
    return found.row(0, named=True)
