-- What each score counts, one row for each thing counted, so that any slice can be averaged.

CREATE TABLE _stale_runs AS
SELECT DISTINCT run_id, scope, channel FROM _occurrences WHERE kind IN ('stale_read', 'stale_use') AND run_id IS NOT NULL;

CREATE VIEW _memory_uses AS FROM _uses ANTI JOIN _corpus USING (version) WHERE from_earlier_run;

-- Each run's evidence that memory took the path it should, by channel and, with a null channel, overall.
CREATE TABLE _pathways AS
WITH
holding AS (
    SELECT scope, channel, since_ns, max(max(until_ns)) OVER (PARTITION BY scope, channel ORDER BY since_ns) AS until_ns
    FROM _versions ANTI JOIN _corpus USING (version)
    WHERE scope IN (SELECT scope FROM _contents)
    GROUP BY scope, channel, since_ns
),
-- The runs whose scope held something to recall.
eligible AS (
    SELECT r.run_id, r.channel
    FROM (FROM _runs JOIN (SELECT DISTINCT scope, channel FROM holding) USING (scope)) r
    ASOF JOIN holding h ON h.scope = r.scope AND h.channel = r.channel AND h.since_ns < r.start_ns
    WHERE h.until_ns > r.start_ns
    UNION
    SELECT run_id, channel FROM _memory_uses WHERE has_text
),
recalled AS (
    SELECT run_id, channel, bool_or(used) AS used, bool_or(has_text) AS has_text
    FROM _memory_uses WHERE was_current GROUP BY ALL
),
unseen AS (SELECT DISTINCT run_id, channel, true AS unseen FROM _events WHERE is_read AND items IS NULL AND NOT failed),
facts AS (
    SELECT run_id, channel, bool_or(c.used) AS used, bool_or(c.has_text) AS read_text, count(c.run_id) > 0 AS read_any, count(unseen) > 0 AS unseen
    FROM eligible LEFT JOIN recalled c USING (run_id, channel) LEFT JOIN unseen USING (run_id, channel)
    GROUP BY GROUPING SETS ((run_id, channel), (run_id))
),
reasons AS (
    SELECT f.run_id, f.channel,
        CASE
            WHEN f.used AND f.run_id IN (SELECT run_id FROM _stale_runs) THEN 'stale'
            WHEN f.used THEN 'used'
            WHEN f.read_text THEN 'read'
            WHEN f.read_any OR f.unseen OR r.lost_reads OR NOT r.finished OR f.run_id IN (FROM _intervened_runs) THEN 'unknown'
            WHEN f.run_id IN (SELECT run_id FROM _stale_runs) THEN 'stale'
            ELSE 'not_read'
        END AS reason
    FROM facts f JOIN _runs r USING (run_id)
    WHERE NOT r.pruned
)
SELECT *, CASE reason WHEN 'used' THEN 1 WHEN 'read' THEN 0.5 WHEN 'unknown' THEN NULL ELSE 0 END::DOUBLE AS pathway FROM reasons;

CREATE VIEW pathways AS SELECT run_id, pathway, reason FROM _pathways WHERE channel IS NULL;

-- Rows with a null channel make the overall score; the others, the score of their channel.
CREATE VIEW _measures AS
WITH
updated AS (
    SELECT artifact, min(ended_ns) AS ns FROM _versions WHERE ended_by IN ('replaced', 'deleted') GROUP BY artifact
),
exposed AS (
    SELECT l.run_id, l.channel
    FROM _links l
    JOIN _versions v USING (version)
    LEFT JOIN updated u ON u.artifact = l.artifact
    WHERE NOT l.offer AND (u.ns < l.start_ns OR v.event IN (SELECT event FROM _changes WHERE op = 'retire'))
    UNION
    SELECT e.run_id, e.channel
    FROM _events e JOIN updated u ON u.artifact = _artifact(e.place, e.key) AND u.ns < e.start_ns
    WHERE e.is_read AND e.items = 0 AND NOT e.failed AND e.intervention IS NULL
    UNION
    SELECT run_id, channel FROM _stale_runs
),
of_runs AS (
    SELECT 'freshness' AS score, x.run_id, x.channel, (count(s.run_id) = 0)::INT AS value
    FROM exposed x JOIN _runs r USING (run_id) LEFT JOIN _stale_runs s ON s.run_id = x.run_id AND s.channel = x.channel
    WHERE x.channel <> 'session' AND (s.run_id IS NOT NULL OR NOT r.lost_reads)
    GROUP BY GROUPING SETS ((x.run_id, x.channel), (x.run_id))
    UNION ALL
    SELECT 'use_rate', run_id, channel, bool_or(used)::INT FROM _memory_uses
    GROUP BY GROUPING SETS ((run_id, channel), (run_id))
    UNION ALL
    SELECT 'pathway', run_id, channel, pathway FROM _pathways
),
of_versions AS (
    SELECT v.run_id, v.channel, v.scope, r.last_ns AS at_ns, 1 AS value FROM _versions v JOIN _reuse r USING (version) ANTI JOIN _corpus USING (version)
    WHERE v.channel <> 'session'
    UNION ALL
    SELECT run_ids[1], channel, scope, last_ns, 0 FROM _findings WHERE kind = 'never_read'
)
SELECT m.score, m.run_id, m.channel, r.scope, r.end_ns AS at_ns, m.value::DOUBLE AS value
FROM of_runs m JOIN _runs r USING (run_id)
WHERE m.value IS NOT NULL AND NOT r.pruned
UNION ALL
SELECT 'read_rate', run_id, unnest([channel, NULL]), scope, at_ns, value FROM of_versions;
