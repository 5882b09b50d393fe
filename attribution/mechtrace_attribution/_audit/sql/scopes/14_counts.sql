-- `_run_facts` has one row for each run, scope and channel, with what the scores count.

CREATE TABLE _run_facts AS
WITH
-- Words in a prompt may have come by any path, so an inferred read is no evidence for memory's own.
uses AS NOT MATERIALIZED (FROM _uses ANTI JOIN _corpus USING (version) ANTI JOIN (FROM _events WHERE inferred) USING (event) WHERE from_earlier_run),
holding AS (
    SELECT scope, channel, since_ns, max(max(until_ns)) OVER (PARTITION BY scope, channel ORDER BY since_ns) AS until_ns
    FROM _versions ANTI JOIN _corpus USING (version)
    WHERE scope IN (SELECT scope FROM _contents)
    GROUP BY scope, channel, since_ns
),
updated AS (SELECT artifact, min(ended_ns) AS ns FROM _versions WHERE ended_by IN ('replaced', 'deleted') GROUP BY artifact),
facts AS (
    -- Its scope held something to recall.
    SELECT r.scope, r.run_id, r.channel, true AS eligible
    FROM (SELECT * FROM (SELECT run_id, scope, start_ns FROM _runs ANTI JOIN _snapshots USING (run_id)) JOIN (SELECT DISTINCT scope, channel FROM holding) USING (scope)) r
    ASOF JOIN holding h ON h.scope = r.scope AND h.channel = r.channel AND h.since_ns < r.start_ns
    WHERE h.until_ns > r.start_ns
    UNION ALL BY NAME
    SELECT scope, run_id, channel, has_text AS eligible, used, was_current AS read_current,
        was_current AND has_text AS read_text, was_current AND used AS used_current
    FROM uses
    UNION ALL BY NAME
    SELECT scope, run_id, channel, true AS unseen FROM _events WHERE is_read AND items IS NULL AND NOT failed
    -- It met an artifact that had been updated.
    UNION ALL BY NAME
    SELECT l.scope, l.run_id, l.channel, true AS exposed
    FROM _links l JOIN _versions v USING (version) LEFT JOIN updated u ON u.artifact = l.artifact
    WHERE NOT l.offer AND (u.ns < l.start_ns OR v.event IN (SELECT event FROM _changes WHERE op = 'retire'))
    UNION ALL BY NAME
    SELECT e.scope, e.run_id, e.channel, true AS exposed
    FROM _events e JOIN updated u ON u.artifact = _artifact(e.place, e.key) AND u.ns < e.start_ns
    WHERE e.is_read AND e.items = 0 AND NOT e.failed AND e.intervention IS NULL
    UNION ALL BY NAME
    SELECT e.scope, e.run_id, e.channel, true AS exposed FROM _faults f JOIN _events e USING (event) WHERE f.cause = 'judged'
)
SELECT f.scope AS owning_scope, run_id, channel, bool_or(eligible) AS eligible, bool_or(used) AS used, bool_or(read_current) AS read_current,
    bool_or(read_text) AS read_text, bool_or(used_current) AS used_current, bool_or(unseen) AS unseen, bool_or(exposed) AS exposed
FROM facts f
WHERE run_id IS NOT NULL
GROUP BY ALL;

-- Each run's input tokens. A span with usage below it only rolls that up, and is not counted.
CREATE VIEW _usage AS
WITH RECURSIVE
counted AS MATERIALIZED (SELECT run_id, span_id, parent_id, input_tokens FROM _spans WHERE NOT pruned AND input_tokens IS NOT NULL),
above AS (
    SELECT run_id, parent_id AS span_id FROM counted
    UNION
    SELECT s.run_id, s.parent_id FROM above JOIN _spans s USING (run_id, span_id)
)
SELECT run_id, sum(input_tokens)::BIGINT AS input_tokens FROM counted ANTI JOIN above USING (run_id, span_id) GROUP BY run_id;
