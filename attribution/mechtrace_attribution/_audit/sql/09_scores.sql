-- What each score counts, one row for each thing counted, so that any slice can be summed.

CREATE VIEW _measures AS
WITH
updated AS (
    SELECT artifact, min(ended_ns) AS ns FROM _versions WHERE ended_by IN ('replaced', 'deleted') GROUP BY artifact
),
stale AS (SELECT DISTINCT run_id, scope, channel FROM _occurrences WHERE kind = 'stale_read'),
exposed AS (
    SELECT l.run_id, l.scope, l.channel
    FROM _links l
    JOIN _versions v USING (version)
    LEFT JOIN updated u ON u.artifact = l.artifact
    WHERE NOT l.offer AND (u.ns < l.start_ns OR v.event IN (SELECT event FROM _changes WHERE op = 'retire'))
    UNION
    SELECT e.run_id, e.scope, e.channel
    FROM _events e JOIN updated u ON u.artifact = _artifact(e.place, e.key) AND u.ns < e.start_ns
    WHERE e.is_read AND e.items = 0 AND NOT e.failed
    UNION
    SELECT * FROM stale
)
SELECT 'read_rate' AS score, v.version_id AS unit, v.scope, r.last_ns AS at_ns, true AS good
FROM _versions v JOIN _reuse r USING (version)
WHERE v.channel <> 'session'
UNION ALL
SELECT 'read_rate', version_id, scope, last_ns, false FROM _findings WHERE kind = 'never_read'
UNION ALL
SELECT 'freshness', x.run_id, x.scope, r.end_ns, s.run_id IS NULL
FROM exposed x JOIN _runs r USING (run_id) LEFT JOIN stale s ON s.run_id = x.run_id AND s.scope = x.scope
WHERE x.channel <> 'session' AND (s.run_id IS NOT NULL OR NOT r.lost_reads);
