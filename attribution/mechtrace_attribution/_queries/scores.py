"""Scores, overall or by group, with their counts and intervals."""

from datetime import datetime

import polars as pl

from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._errors import MechtraceError

NAMES = ("pathway", "read_rate", "use_rate", "freshness")
# A user's id stands for all of that user's scopes.
IN_SCOPE = "coalesce(scope = $scope OR scope IN (SELECT scope FROM _owners WHERE home = $scope), false)"
IN_SLICE = f"($scope IS NULL OR {IN_SCOPE}) AND coalesce({{time}} >= $since::TIMESTAMPTZ, true)"

_LABEL = "label:"
_GROUPS = {
    None: "NULL::VARCHAR",
    "scope": "scope",
    "channel": "channel",
    "week": "strftime(date_trunc('week', _time(at_ns)), '%Y-%m-%d')",
    _LABEL: "(SELECT labels ->> $label FROM _runs r WHERE r.run_id = m.run_id)",
}

# Wilson's 95% interval. For pathway, whose halves spread less than noughts and ones, it errs wide.
_SCORES = """
WITH means AS (
    SELECT {group} AS "group", score, avg(value) AS p, sum(value) AS "sum", count(*) AS n
    FROM _measures m
    WHERE {channels} AND {within}
    GROUP BY 1, 2
),
wilson AS (
    SELECT *, 1.96 ^ 2 / n AS z2,
        (p + z2 / 2) / (1 + z2) AS middle,
        sqrt(z2 * p * (1 - p) + z2 ^ 2 / 4) / (1 + z2) AS reach
    FROM means
)
SELECT "group", score, p AS value, "sum", n AS "count",
    greatest(middle - reach, 0) AS low, least(middle + reach, 1) AS high
FROM wilson
ORDER BY "group", score
"""


def slice_of(scope: str | None, since: datetime | None) -> dict[str, str | None]:
    return {"scope": scope, "since": None if since is None else since.astimezone().isoformat()}


def table(tables: Tables, by: str | None, scope: str | None, since: datetime | None) -> pl.DataFrame:
    parameters = slice_of(scope, since)
    if by is not None and by.startswith(_LABEL):
        name = by.removeprefix(_LABEL).replace("~", "~0").replace("/", "~1")
        if tables.query(
            "FROM _runs WHERE json_exists(labels, $label) LIMIT 1", {"label": f"/{name}"}
        ).is_empty():
            raise MechtraceError(f"no run has the label {by.removeprefix(_LABEL)!r}")
        by, parameters = _LABEL, parameters | {"label": f"/{name}"}
    if by not in _GROUPS:
        raise MechtraceError(f"scores can be grouped by scope, channel, week or label:NAME, not {by!r}")
    channels = "channel IS NOT NULL" if by == "channel" else "channel IS NULL"
    query = _SCORES.format(group=_GROUPS[by], channels=channels, within=IN_SLICE.format(time="_time(at_ns)"))
    return tables.query(query, parameters)
