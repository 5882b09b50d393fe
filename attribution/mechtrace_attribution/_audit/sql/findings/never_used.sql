-- One row for each read of a version that `grace` runs read, none of which shows a sign of it.
-- Input: _uses
SELECT u.version, u.event, 'no_sign' AS cause, NOT v.is_current AS fixed
FROM _uses u JOIN _versions v USING (version) JOIN _runs r ON r.run_id = u.run_id
WHERE u.from_earlier_run AND u.used IS NOT NULL AND r.finished AND u.channel <> 'session'
    AND u.version NOT IN (SELECT version FROM _uses WHERE at_limit)
    AND u.version NOT IN (SELECT version FROM _links JOIN _events e USING (event) WHERE e.pruned AND version IS NOT NULL)
QUALIFY count(*) OVER (PARTITION BY u.version) >= getvariable('grace') AND NOT bool_or(u.may_be_used) OVER (PARTITION BY u.version)
