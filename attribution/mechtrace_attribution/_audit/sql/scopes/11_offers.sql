-- `_offers` has one row for each set of tools that a run was offered, and `_tool_calls` one for each call to judge.

-- An offer that repeats the one before it is left out.
CREATE TABLE _offers AS
SELECT o.*, r.own_scope AS scope, row_number() OVER (PARTITION BY run_id ORDER BY o.start_ns, o.span_id) AS n
FROM (
    SELECT run_id, trace_id, span_id, start_ns, hash(offered) AS offer
    FROM _spans
    WHERE run_id IS NOT NULL AND offered IS NOT NULL
    QUALIFY offer IS DISTINCT FROM lag(offer) OVER (PARTITION BY run_id ORDER BY start_ns, span_id)
) o JOIN _runs r USING (run_id);

CREATE TABLE _run_offers AS SELECT run_id, scope, list(offer ORDER BY n) AS offers FROM _offers GROUP BY ALL;

-- Calls that are alike in all that they are judged by share a `question`.
CREATE TABLE _tool_calls AS
WITH
calls AS MATERIALIZED (
    SELECT run_id, trace_id, span_id, parent_id, scope, start_ns, end_ns, failed, tool_name AS tool, tool_arguments AS arguments,
        attributes ->> '$."mechtrace.tool.schema"' AS own_schema, attributes ->> '$."mechtrace.guard"' AS guard
    FROM _spans
    WHERE tool_name IS NOT NULL AND NOT unjudged AND (run_id IN (SELECT run_id FROM _run_offers) OR own_schema IS NOT NULL)
)
SELECT c.* REPLACE (coalesce(x.own_scope, c.scope, 'default') AS scope), r.offers, coalesce(o.n, len(r.offers)) AS offered,
    EXISTS (FROM calls p WHERE p.trace_id = c.trace_id AND p.span_id = c.parent_id) AS nested,
    hash(r.offers, offered, c.tool, c.arguments, c.own_schema) AS question
FROM calls c
LEFT JOIN _run_offers r USING (run_id)
LEFT JOIN _runs x USING (run_id)
ASOF LEFT JOIN (SELECT run_id, start_ns, max(n) AS n FROM _offers GROUP BY ALL) o ON o.run_id = c.run_id AND o.start_ns <= c.start_ns
-- A traced function behind a traced call is the same call.
WHERE NOT EXISTS (FROM calls p WHERE p.trace_id = c.trace_id AND p.span_id = c.parent_id AND p.tool = c.tool);
