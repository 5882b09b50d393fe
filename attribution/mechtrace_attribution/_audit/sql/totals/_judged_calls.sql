-- One row for each tool call that was judged. A tool that no run of the agent was offered, and that works in
-- run after run, is one that the traced offers leave out. So is one that another tool calls.
WITH
answered AS (SELECT * FROM (SELECT * EXCLUDE (scope) FROM _tool_calls) JOIN _call_answers USING (question) LEFT JOIN (SELECT run_id, agent, scope, passed FROM _run_agents) USING (run_id)),
unlisted AS (
    SELECT agent, tool FROM answered a
    WHERE cause = 'not_offered' AND NOT failed AND passed IS NOT FALSE
        AND NOT EXISTS (FROM _outages o WHERE o.agent = a.agent AND o.tool = a.tool)
    GROUP BY ALL HAVING count(DISTINCT run_id) >= 3
)
SELECT a.run_id, a.trace_id, a.span_id, a.agent, a.scope, a.tool, a.end_ns, a.guard, a.neighbours, a.detail,
    if(a.cause = 'not_offered' AND (a.nested OR u.tool IS NOT NULL OR r.lost_reads OR r.lost_writes OR NOT r.finished), 'unknown', a.cause) AS cause
FROM answered a LEFT JOIN unlisted u ON u.agent = a.agent AND u.tool = a.tool LEFT JOIN _runs r ON r.run_id = a.run_id
