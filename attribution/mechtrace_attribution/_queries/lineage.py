"""One key's life across runs."""

import polars as pl

from mechtrace_attribution._audit.tables import Tables

_THIS = """key = $key AND ($channel IS NULL OR channel = $channel)
    AND ($scope IS NULL OR {scope} = $scope OR {scope} IN (SELECT scope FROM _owners WHERE home = $scope))"""

_EVENTS = f"""
WITH
own AS (FROM versions WHERE {_THIS.format(scope="scope")}),
changes AS (
    SELECT end_time AS "time",
        CASE WHEN failed THEN 'failed_write' WHEN deletes THEN 'delete' ELSE 'write' END AS event,
        scope, channel, source, key, version_id, content, run_id, span_id, trace_id
    FROM writes WHERE {_THIS.format(scope="scope")}
),
-- Ended by what does not name this key as its own: a clear, a write that retires it, expiry or omission.
endings AS (
    SELECT v."until" AS "time", if(v.ended_by = 'replaced', 'retired', v.ended_by) AS event,
        v.scope, v.channel, v.source, v.key, v.version_id,
        v.ended_run_id AS run_id, v.ended_span_id AS span_id
    FROM own v
    WHERE NOT v.is_current
        AND NOT EXISTS (FROM changes c WHERE c.span_id = v.ended_span_id AND c."time" = v."until")
),
looks AS (
    SELECT r.start_time AS "time",
        CASE
            WHEN NOT r.observable OR r.failed THEN 'unobserved_read'
            WHEN NOT r.found THEN 'miss'
            WHEN r.kind = 'skill_list' THEN 'offer'
            WHEN r.ended_by IS NOT NULL AND r.channel <> 'session' THEN 'stale_read'
            ELSE 'read'
        END AS event,
        coalesce(r.version_scope, r.scope) AS scope, r.channel, r.source, r.key, r.version_id, r.content,
        r.run_id, r.span_id, r.trace_id, u.delivered, u.used
    FROM (FROM reads WHERE {_THIS.format(scope="coalesce(version_scope, scope)")}) r
    LEFT JOIN uses u ON u.run_id = r.run_id AND u.version_id = r.version_id AND r.kind <> 'skill_list'
)
FROM (FROM changes UNION ALL BY NAME FROM looks UNION ALL BY NAME FROM endings) ORDER BY "time", span_id
"""


def events(tables: Tables, key: str, scope: str | None, channel: str | None) -> pl.DataFrame:
    return tables.query(_EVENTS, {"key": key, "scope": scope, "channel": channel})
