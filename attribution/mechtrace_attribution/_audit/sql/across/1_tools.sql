-- Catalogues, calls and skills, with what tool_tables.py has judged of them.

-- An agent with a catalogue for each audience is followed as several.
CREATE VIEW _run_agents AS
SELECT o.* REPLACE (coalesce(c.agent, o.agent) AS agent) FROM _run_owners o LEFT JOIN _run_catalogues c USING (run_id);

CREATE VIEW catalogues AS
SELECT c.run_id, c.owner AS agent, c.version, t.tools FROM _run_catalogues c JOIN _catalogue_tools t USING (catalogue);

-- A tool that no run of the agent was offered, and that works in run after run, is one that the
-- traced offers leave out. So is one that another tool calls.
CREATE TABLE _judged_calls AS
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
FROM answered a LEFT JOIN unlisted u ON u.agent = a.agent AND u.tool = a.tool LEFT JOIN _runs r ON r.run_id = a.run_id;

CREATE VIEW _skill_tools AS SELECT n.*, s.version, s.since_ns FROM _skill_needs n JOIN _skill_texts s USING (version_id);

CREATE VIEW _skill_outages AS
SELECT t.version, t.version_id, t.declared, o.* FROM _skill_tools t JOIN _outages o USING (tool) WHERE o.change <> 'schema' OR t.since_ns < o.from_ns;

-- A call's arguments fail the offered schema, or its tool was not offered. Three later runs fix it by
-- calling the tool rightly; or, where it was not on offer, by doing without it.
CREATE VIEW _invalid_calls AS
WITH
invalid AS (FROM _judged_calls WHERE cause IN ('arguments', 'not_offered')),
latest AS (SELECT scope, tool, arg_max(cause, end_ns) AS cause, arg_max(agent, end_ns) AS agent, max(end_ns) AS ns FROM invalid GROUP BY ALL),
later AS (
    SELECT l.scope, l.tool, c.run_id FROM latest l JOIN _judged_calls c USING (scope, tool) WHERE c.end_ns > l.ns AND c.cause = 'valid'
    UNION
    SELECT l.scope, l.tool, a.run_id FROM latest l JOIN _run_agents a USING (scope, agent) WHERE a.start_ns > l.ns AND l.cause = 'not_offered' AND a.passed
)
SELECT 'invalid_call' AS kind, i.tool, coalesce(i.scope, 'default') AS scope, i.run_id, i.trace_id, i.span_id, i.end_ns AS seen_ns, i.cause, i.detail, m.runs >= 3 AS fixed
FROM invalid i LEFT JOIN (SELECT scope, tool, count(*) AS runs FROM later GROUP BY ALL) m USING (scope, tool);

-- Tools that were offered together have overlapping descriptions. The last such offer shows it.
CREATE VIEW _tool_neighbours AS
SELECT 'tool_neighbour' AS kind, g.tool, a.scope, o.run_id, o.trace_id, o.span_id, o.start_ns AS seen_ns, 'overlap' AS cause, g.others AS detail, g.fixed
FROM _neighbour_groups g JOIN _run_agents a USING (run_id) JOIN _offers o USING (run_id)
QUALIFY row_number() OVER (PARTITION BY g.tool, g.run_id ORDER BY o.n DESC) = 1;
