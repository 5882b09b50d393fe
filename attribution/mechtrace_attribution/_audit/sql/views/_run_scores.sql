-- One row for each run and channel, and one with a null channel for the run overall. `reason` is its
-- evidence that memory took the path it should.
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
WHERE NOT r.pruned
