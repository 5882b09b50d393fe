-- What each score counts, one row for each thing counted, so that any slice can be averaged.

CREATE TABLE _stale_runs AS
SELECT DISTINCT run_id, scope, channel FROM _occurrences WHERE kind IN ('stale_read', 'stale_use') AND run_id IS NOT NULL;

CREATE VIEW _channel_facts AS
SELECT run_id, channel, bool_or(eligible) AS eligible, bool_or(used) AS used, bool_or(read_current) AS read_current,
    bool_or(read_text) AS read_text, bool_or(used_current) AS used_current, bool_or(unseen) AS unseen,
    channel <> 'session' AND bool_or(exposed) AS exposed, channel <> 'session' AND bool_or(stale) AS stale
FROM (FROM _run_facts UNION ALL BY NAME SELECT run_id, channel, true AS exposed, true AS stale FROM _stale_runs)
GROUP BY run_id, channel;

-- Each run's values by channel and, with a null channel, overall. `reason` is its evidence that
-- memory took the path it should.
CREATE VIEW _run_scores AS
WITH
facts AS (
    FROM _channel_facts
    UNION ALL
    SELECT run_id, NULL, bool_or(eligible), bool_or(used), bool_or(eligible AND read_current), bool_or(eligible AND read_text),
        bool_or(eligible AND used_current), bool_or(eligible AND unseen), bool_or(exposed), bool_or(stale)
    FROM _channel_facts
    GROUP BY run_id
)
SELECT f.run_id, f.channel, r.scope, r.end_ns,
    CASE
        WHEN f.eligible IS NOT TRUE THEN NULL
        WHEN f.used_current AND s.run_id IS NOT NULL THEN 'stale'
        WHEN f.used_current THEN 'used'
        WHEN f.read_text THEN 'read'
        WHEN f.read_current OR f.unseen OR r.lost_reads OR NOT r.finished OR i.run_id IS NOT NULL THEN 'unknown'
        WHEN s.run_id IS NOT NULL THEN 'stale'
        ELSE 'not_read'
    END AS reason,
    CASE WHEN reason = 'used' THEN 1 WHEN reason = 'read' THEN 0.5 WHEN reason <> 'unknown' THEN 0 END::DOUBLE AS pathway,
    f.used::DOUBLE AS use_rate,
    CASE WHEN f.stale THEN 0 WHEN f.exposed AND NOT r.lost_reads THEN 1 END::DOUBLE AS freshness
FROM facts f JOIN _runs r USING (run_id)
LEFT JOIN (SELECT DISTINCT run_id FROM _stale_runs) s USING (run_id)
LEFT JOIN _intervened i USING (run_id)
WHERE NOT r.pruned;

CREATE VIEW pathways AS SELECT run_id, pathway, reason FROM _run_scores WHERE channel IS NULL AND reason IS NOT NULL;

-- Rows with a null channel make the overall score; the others, the score of their channel.
CREATE VIEW _measures AS
SELECT score, run_id, channel, scope, end_ns AS at_ns, value
FROM _run_scores UNPIVOT (value FOR score IN (pathway, use_rate, freshness))
UNION ALL
SELECT 'read_rate', run_id, unnest([channel, NULL]), scope, last_ns, value
FROM (
    SELECT run_id, channel, home AS scope, last_ns, 1 AS value FROM _reused
    UNION ALL
    SELECT run_ids[1], channel, scope, last_ns, 0 FROM _findings WHERE kind = 'never_read'
);
