-- One row for each version that became current while another key of its scope and channel held the same content,
-- and for each entry that a snapshot has twice.
-- Input: _versions
WITH
paired AS (
    SELECT
        *,
        arg_max(version, (until_ns, -since_ns, -version)) OVER (
            PARTITION BY own_scope, channel, hash ORDER BY since_ns, event, item
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS original
    FROM _versions ANTI JOIN _corpus USING (version)
    WHERE words >= 3 AND hash IS NOT NULL AND channel <> 'session' AND NOT _is_diary(key) AND event IN (SELECT event FROM _events WHERE scope_known)
    QUALIFY original IS NOT NULL
),
copies AS MATERIALIZED (
    SELECT c.*, o.key AS original_key, o.event AS original_event, o.is_current AS original_is_current
    FROM paired c JOIN _versions o ON o.version = c.original
    WHERE o.key <> c.key
        -- To write it under a new key and delete the old one is to move it.
        AND NOT coalesce(o.ended_by = 'deleted' AND o.end_run_id = c.run_id, false)
        AND o.until_ns > c.since_ns + _delay(c.host, coalesce(o.end_host, c.host))
        -- An untraced hit with no key may be the very item that another read gave with its key.
        AND NOT (NOT c.traced AND c.key LIKE 'sha256:%') AND NOT (NOT o.traced AND o.key LIKE 'sha256:%')
        AND NOT _write_missing(c.scope, o.since_ns, _never())
),
first_read AS (
    SELECT run_id, hash, min(end_ns) AS ns
    FROM (
        SELECT run_id, end_ns, unnest([record.hash, record.whole_hash]) AS hash FROM _items
        WHERE is_read AND NOT failed AND kind <> 'skill_list' AND run_id IN (SELECT run_id FROM copies)
    )
    GROUP BY ALL
)
SELECT
    c.version,
    c.event,
    c.original_event AS other_event,
    if(r.ns <= c.begun_ns, 'echo', 'copy') AS cause,
    _quoted(c.original_key) AS detail,
    NOT (c.is_current AND c.original_is_current) AS fixed
FROM copies c LEFT JOIN first_read r USING (run_id, hash)
UNION ALL BY NAME
SELECT d.* EXCLUDE (original), c.event, o.event AS other_event, 'entry' AS cause, o.key AS other_key, _quoted(o.key) AS detail, false AS fixed
FROM _doubled d JOIN _versions c USING (version) JOIN _versions o ON o.version = d.original
