-- One row for each version that a run read, and that none of the recorded prompts of its later model calls holds.
-- Input: _quoted_in
WITH
undelivered AS MATERIALIZED (
    SELECT u.*, r.failed, v.is_current, count(*) OVER (PARTITION BY u.event) AS hits,
        u.event IN (SELECT l.event FROM _links l JOIN _uses x USING (run_id, version) WHERE x.delivered IS NOT FALSE) AS others_arrived
    FROM _uses u JOIN _versions v USING (version) JOIN _runs r ON r.run_id = u.run_id JOIN _events e ON e.event = u.event
    WHERE NOT u.delivered AND u.used IS NOT TRUE AND u.from_earlier_run AND u.was_current
        AND r.finished AND NOT (r.lost_reads OR r.lost_writes)
        -- Not if it is a conversation's history, which is trimmed as a rule, nor if it was read in order to be rewritten.
        AND e.loads_history IS NOT TRUE
        AND NOT EXISTS (SELECT 1 FROM _changes c WHERE c.run_id = u.run_id AND c.artifact = u.artifact)
        -- Nor if it is another's, which the agent was right to leave out.
        AND u.event NOT IN (SELECT event FROM _links WHERE event IN (SELECT event FROM _links WHERE names_scope) GROUP BY event HAVING count(DISTINCT own_scope) > 1)
        AND NOT EXISTS (FROM _owners o WHERE o.scope = v.own_scope AND NOT list_contains(o.users, r.user_id))
)
SELECT version, event, if(others_arrived, 'cut', 'not_in_prompt') AS cause, NOT is_current OR coalesce(d.ns > u.start_ns, false) AS fixed
FROM undelivered u LEFT JOIN (SELECT version, max(start_ns) AS ns FROM _uses WHERE delivered GROUP BY version) d USING (version)
-- To keep only the best hits is normal. It counts if the run failed; and of many that were cut, only one about the question.
WHERE NOT others_arrived OR (
    failed AND channel <> 'session'
    AND (hits <= 5 OR (run_id, version) IN (SELECT (run_id, version) FROM _asked_terms JOIN (FROM _version_terms WHERE NOT common) USING (term)))
)
