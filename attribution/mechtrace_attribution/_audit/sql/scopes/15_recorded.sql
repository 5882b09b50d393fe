-- One row for each run and scope that it touched: what was recorded of it, so that coverage.py can say
-- which rules had something to go on. The row with no run stands for the spans outside any.

CREATE TABLE _recorded AS
WITH
scopes AS (
    SELECT scope,
        scope IN (SELECT scope FROM _written WHERE scope_known AND channel <> 'session') AS writes,
        scope IN (SELECT scope FROM _contents WHERE channel <> 'session') AS text,
        scope IN (SELECT scope FROM _old_values) AS old_values
    FROM (SELECT scope FROM _runs UNION SELECT scope FROM _events)
),
signs AS (
    SELECT * FROM (SELECT scope, run_id FROM _runs UNION SELECT scope, run_id FROM _events) JOIN scopes USING (scope)
    UNION ALL BY NAME
    SELECT scope, run_id, true AS reads, items IS NOT NULL AS results, items IS NULL AND kind <> 'skill_list' AS unseen,
        scope_known AS placed, key IS NOT NULL AND items IS NOT NULL AS keys, kind = 'skill_read' AS skills, scope <> 'default' AS scopes
    FROM _events WHERE is_read AND NOT failed
    UNION ALL BY NAME
    SELECT scope, run_id, true AS unseen, true AS snapshot,
        scope NOT IN (SELECT scope FROM _contents WHERE NOT _is_short(length) OR contains(trim(text, chr(10)), chr(10))) AS short_items
    FROM _snapshots
    UNION ALL BY NAME
    SELECT u.scope, u.run_id, true AS read_text, _is_short(c.length) AS short_items, u.delivered IS NOT NULL AS prompts
    FROM _uses u JOIN (SELECT version, length FROM _contents) c USING (version)
    UNION ALL BY NAME
    SELECT scope, run_id, true AS actions FROM _scope_runs SEMI JOIN _actions USING (run_id) WHERE scope IN (SELECT scope FROM _contents)
    UNION ALL BY NAME
    SELECT scope, run_id, true AS inputs FROM _runs SEMI JOIN (FROM _inputs_and_results WHERE is_input) USING (run_id) WHERE scope IN (SELECT scope FROM _contents)
    UNION ALL BY NAME
    SELECT scope, run_id, true AS at_limit FROM _scope_runs SEMI JOIN _cut_runs USING (run_id) WHERE scope IN (SELECT scope FROM _contents)
    UNION ALL BY NAME
    SELECT scope, run_id, true AS at_limit FROM _uses WHERE at_limit
)
SELECT scope AS owning_scope, run_id, bool_or(COLUMNS(* EXCLUDE (scope, run_id))) FROM signs GROUP BY scope, run_id;
