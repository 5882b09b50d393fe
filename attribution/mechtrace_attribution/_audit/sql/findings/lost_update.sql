-- One row for each write over a version that its run had not seen: the run read an older one, and another run replaced that.
-- Input: _links
WITH
overwrites AS MATERIALIZED (
    SELECT lost.version, lost.artifact, lost.run_id AS victim, lost.since_ns,
        w.event, w.run_id, w.place, w.start_ns, w.end_ns, lost.key
    FROM _versions lost
    JOIN _events w ON w.event = lost.end_event
    JOIN _runs r ON r.run_id = w.run_id
    WHERE lost.ended_by = 'replaced' AND lost.end_sure AND lost.run_id <> w.run_id AND NOT w.patch AND w.scope_known
        AND NOT r.lost_reads AND NOT r.lost_writes
        AND (lost.artifact, w.event) IN (SELECT (artifact, event) FROM _changes WHERE op = 'write')
),
last_read AS (
    SELECT o.*, l.event AS read_event, l.version AS read_version, l.start_ns AS read_ns, l.host AS read_host
    FROM overwrites o
    ASOF JOIN (
        SELECT * FROM _links WHERE NOT offer AND event NOT IN (SELECT event FROM _events WHERE inferred) AND artifact IN (SELECT artifact FROM overwrites)
        QUALIFY row_number() OVER (PARTITION BY artifact, run_id, start_ns ORDER BY event DESC, version DESC) = 1
    ) l ON l.artifact = o.artifact AND l.run_id = o.run_id AND l.start_ns <= o.end_ns
)
SELECT
    o.version,
    o.event,
    o.read_event AS other_event,
    o.victim AS other_run_id,
    'overwritten' AS cause,
    NOT EXISTS (SELECT 1 FROM _versions n WHERE n.artifact = o.artifact AND n.event = o.event AND n.is_current) AS fixed
FROM last_read o
JOIN _versions seen ON seen.version = o.read_version
JOIN _versions lost ON lost.version = o.version
WHERE seen.ended_by = 'replaced' AND seen.end_run_id <> o.run_id AND seen.hash <> lost.hash
    AND seen.ended_ns <= o.since_ns
    AND seen.ended_ns > o.read_ns + _skew(o.read_host, seen.end_host)
    AND NOT EXISTS (
        SELECT 1 FROM _events e
        WHERE e.run_id = o.run_id AND e.place = o.place AND e.is_read AND e.items IS NULL AND NOT e.failed
            AND coalesce(e.key = o.key, true) AND e.start_ns BETWEEN o.read_ns AND o.end_ns
    )
