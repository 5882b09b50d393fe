-- One row for each read by key that found nothing, though a traced version was current throughout it.
-- Input: _traced
WITH lost AS (
    SELECT v.version, v.is_current, r.event, r.start_ns, v.since_ns
    FROM (
        SELECT *, _artifact(place, key) AS artifact FROM _events
        WHERE kind IN ('memory_read', 'skill_read') AND key IS NOT NULL AND items = 0 AND NOT failed AND NOT frozen AND scope_known
            AND intervention IS NULL
    ) r
    ASOF JOIN (
        -- From the write on: an untraced version that it continues may have come and gone before.
        SELECT v.* REPLACE (t.since_ns AS since_ns, t.start_sure AS start_sure, t.host AS host)
        FROM _newest t JOIN _versions v USING (artifact, last_event)
    ) v ON v.artifact = r.artifact AND v.since_ns < r.start_ns
    WHERE v.start_sure
        AND r.start_ns > v.since_ns + _delay(r.host, v.host)
        AND r.end_ns + _skew(r.host, v.end_host) < coalesce(v.ending_ns, _never())
        AND r.end_ns + _skew(r.host, v.host) < coalesce(v.lapsed_ns, _never())
        AND NOT _may_intervene('_near_changes', r.artifact, 'gone', v.host, v.since_ns, r.host, r.end_ns)
        AND NOT _is_empty(v.hash)
        AND NOT _write_missing(v.scope, v.since_ns, r.end_ns)
)
SELECT
    version,
    event,
    'not_found' AS cause,
    since_ns AS from_ns,
    NOT is_current OR coalesce(l.ns > start_ns, false) AS fixed
FROM lost LEFT JOIN (SELECT version, max(start_ns) AS ns FROM _links WHERE NOT offer GROUP BY version) l USING (version)
