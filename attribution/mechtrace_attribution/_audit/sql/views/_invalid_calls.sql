-- One row for each call whose arguments fail the offered schema, or whose tool was not offered. Three later
-- runs fix it by calling the tool rightly; or, where it was not on offer, by doing without it.
WITH
invalid AS (FROM _judged_calls WHERE cause IN ('arguments', 'not_offered')),
latest AS (SELECT scope, tool, arg_max(cause, end_ns) AS cause, arg_max(agent, end_ns) AS agent, max(end_ns) AS ns FROM invalid GROUP BY ALL),
later AS (
    SELECT l.scope, l.tool, c.run_id FROM latest l JOIN _judged_calls c USING (scope, tool) WHERE c.end_ns > l.ns AND c.cause = 'valid'
    UNION
    SELECT l.scope, l.tool, a.run_id FROM latest l JOIN _run_agents a USING (scope, agent) WHERE a.start_ns > l.ns AND l.cause = 'not_offered' AND a.passed
)
SELECT 'invalid_call' AS kind, i.tool, coalesce(i.scope, 'default') AS scope, i.run_id, i.trace_id, i.span_id, i.end_ns AS seen_ns, i.cause, i.detail, m.runs >= 3 AS fixed
FROM invalid i LEFT JOIN (SELECT scope, tool, count(*) AS runs FROM later GROUP BY ALL) m USING (scope, tool)
