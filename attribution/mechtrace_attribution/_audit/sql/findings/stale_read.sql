-- One row for each hit of a version that had been replaced or deleted before its read began.
-- Input: _links
WITH
late AS MATERIALIZED (
    SELECT l.*, e.frozen, if(e.own_scope = l.own_scope, e.place, NULL) AS read_place, e.request, v.ended_by, v.end_event, v.ended_ns, v.end_host
    FROM _links l JOIN _versions v USING (version) JOIN _events e ON e.event = l.event
    WHERE v.ended_by IN ('replaced', 'deleted')
        AND v.end_sure AND l.scope_known
        AND l.start_ns > v.ended_ns + _delay(l.host, v.end_host)
        AND l.channel <> 'session'
        AND NOT (e.frozen AND coalesce(l.run_id = v.end_run_id, false))
),
-- Not if the value may have been put back: by a write of unknown content, one on another host's
-- clock, or one that is missing from the record.
stale AS MATERIALIZED (
    SELECT l.*
    FROM (
        SELECT l.*, n.version AS newest, n.hash AS newest_hash
        FROM late l ASOF LEFT JOIN _newest n ON n.artifact = l.artifact AND n.since_ns <= l.end_ns
    ) l
    ASOF LEFT JOIN _traced back ON back.artifact = l.artifact AND back.hash = l.hash AND back.begun_ns > l.end_ns
    WHERE (l.newest IS NULL OR l.newest = l.version OR l.newest_hash IS NOT NULL)
        AND coalesce(back.begun_ns > l.end_ns + _skew(l.host, back.host), true)
        AND NOT _may_intervene('_near_changes', l.artifact, l.hash, l.end_host, l.ended_ns, l.host, l.end_ns)
        AND NOT _write_missing(l.scope, l.ended_ns, l.end_ns)
),
-- Fixed once a later read gives a current version, or the same request to its scope no longer gives this one.
-- A frozen copy stays wrong for as long as its session can be resumed, so only that run can fix it.
last_stale AS (
    SELECT version, artifact, end_event, read_place, request, coalesce(if(frozen, run_id, ''), '') AS holder, max(start_ns) AS ns
    FROM stale
    GROUP BY ALL
),
fresh AS (
    SELECT l.artifact, v.event AS write_event, unnest([l.run_id, '']) AS holder, l.start_ns AS ns
    FROM _links l JOIN _versions v USING (version)
    WHERE l.start_ns <= v.until_ns AND NOT l.offer
        AND (l.artifact IN (SELECT artifact FROM stale) OR v.event IN (SELECT end_event FROM stale))
),
repeated AS (
    SELECT place AS read_place, request, holder, max(start_ns) AS ns
    FROM (SELECT *, unnest([run_id, '']) AS holder FROM _events WHERE is_read AND NOT failed AND items IS NOT NULL AND intervention IS NULL AND place IN (SELECT read_place FROM stale))
    GROUP BY ALL
),
fixing AS (
    SELECT s.version, s.holder, max(greatest(a.ns, b.ns, r.ns)) > max(s.ns) AS fixed
    FROM last_stale s
    LEFT JOIN (SELECT artifact, holder, max(ns) AS ns FROM fresh GROUP BY ALL) a USING (artifact, holder)
    LEFT JOIN (SELECT write_event AS end_event, holder, max(ns) AS ns FROM fresh GROUP BY ALL) b USING (end_event, holder)
    LEFT JOIN repeated r USING (read_place, request, holder)
    GROUP BY ALL
)
SELECT
    s.version,
    s.event,
    s.end_event AS other_event,
    s.ended_ns AS from_ns,
    CASE WHEN s.offer THEN 'offered' WHEN s.frozen THEN 'frozen_' || s.ended_by ELSE s.ended_by END AS cause,
    m.fixed OR EXISTS (
        SELECT 1 FROM _versions v WHERE v.artifact = s.artifact AND v.hash = s.hash AND v.is_current
    ) AS fixed
FROM stale s JOIN fixing m ON m.version = s.version AND m.holder = coalesce(if(s.frozen, s.run_id, ''), '')
