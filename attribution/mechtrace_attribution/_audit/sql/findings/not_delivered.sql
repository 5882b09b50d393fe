-- One row for each version that a run read, and that none of the recorded prompts of its later model calls holds.
-- Input: _quoted_in
SELECT u.version, u.event, 'not_in_prompt' AS cause, NOT v.is_current OR coalesce(d.ns > u.start_ns, false) AS fixed
FROM _uses u
JOIN _versions v USING (version)
JOIN _runs r ON r.run_id = u.run_id
LEFT JOIN (SELECT version, max(start_ns) AS ns FROM _uses WHERE delivered GROUP BY version) d USING (version)
WHERE NOT u.delivered AND u.used IS NOT TRUE AND u.from_earlier_run AND u.was_current
    AND r.finished AND NOT (r.lost_reads OR r.lost_writes)
    -- Not if other hits of the read were delivered or are another scope's, nor if it was read in order to be rewritten.
    AND u.event NOT IN (SELECT l.event FROM _links l JOIN _uses x USING (run_id, version) WHERE x.delivered IS NOT FALSE)
    AND u.event NOT IN (SELECT event FROM _links WHERE event IN (SELECT event FROM _links WHERE names_scope) GROUP BY event HAVING count(DISTINCT scope) > 1)
    AND NOT EXISTS (SELECT 1 FROM _changes c WHERE c.run_id = u.run_id AND c.artifact = u.artifact)
