-- What the scores and totals count. A run may have rows of several homes.

CREATE TABLE _run_facts AS
WITH
uses AS NOT MATERIALIZED (FROM _uses ANTI JOIN _corpus USING (version) WHERE from_earlier_run),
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
    FROM (SELECT * FROM (SELECT run_id, scope, start_ns FROM _runs) JOIN (SELECT DISTINCT scope, channel FROM holding) USING (scope)) r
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
)
SELECT f.scope AS home, run_id, channel, bool_or(eligible) AS eligible, bool_or(used) AS used, bool_or(read_current) AS read_current,
    bool_or(read_text) AS read_text, bool_or(used_current) AS used_current, bool_or(unseen) AS unseen, bool_or(exposed) AS exposed
FROM facts f
WHERE run_id IS NOT NULL
GROUP BY ALL;

CREATE VIEW _intervened AS SELECT run_id, scope AS home FROM _intervened_runs JOIN _runs USING (run_id);

CREATE VIEW _reused AS
SELECT v.scope AS home, v.run_id, v.channel, r.last_ns
FROM _versions v JOIN _reuse r USING (version) ANTI JOIN _corpus USING (version)
WHERE v.channel <> 'session';

-- The audit's totals, by the moment that `--since` goes by.
CREATE VIEW _tally AS
SELECT scope AS home, end_ns AS ns, 1 AS spans, (run_id IS NULL)::INT AS spans_outside_runs FROM spans
UNION ALL BY NAME
SELECT scope AS home, end_ns AS ns, is_read::INT AS reads, (NOT is_read)::INT AS writes,
    (is_read AND items IS NULL AND NOT failed)::INT AS unobservable_reads, (NOT scope_known)::INT AS unscoped_events
FROM _events WHERE NOT pruned
UNION ALL BY NAME
SELECT scope AS home, end_ns AS ns, 1 AS pruned_writes FROM _events WHERE pruned AND NOT is_read
UNION ALL BY NAME
SELECT scope AS home, end_ns AS ns, sum(tokens)::BIGINT AS memory_tokens,
    sum(tokens * ever_used::INT)::BIGINT AS used_tokens, sum(tokens * (NOT ever_used)::INT)::BIGINT AS unused_tokens
FROM _spending WHERE in_prompts > 0 GROUP BY ALL
UNION ALL BY NAME
SELECT scope AS home, end_ns AS ns, input_tokens FROM _usage JOIN _runs USING (run_id)
UNION ALL BY NAME
SELECT scope AS home, count(*)::INT AS versions_without_text FROM _versions ANTI JOIN _contents USING (version) ANTI JOIN _cut_versions USING (version) WHERE hash IS NOT NULL GROUP BY ALL
UNION ALL BY NAME
SELECT scope AS home, count(*)::INT AS versions_cut FROM _cut_versions GROUP BY ALL;

-- When the passing of time alone will next change a scope's audit.
CREATE VIEW _expiries AS SELECT scope AS home, min(until_ns) AS ns FROM _versions WHERE is_current AND until_ns < _never() GROUP BY ALL;
