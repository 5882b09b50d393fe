-- Views that lead from findings back to spans, for an analysis of the whole store at once.

-- The spans that show each finding.
CREATE VIEW evidence AS
WITH
shown AS (SELECT o.*, c.role, c.other_role FROM _occurrences o JOIN _causes c USING (kind, cause)),
related AS (
    SELECT id, other_event AS event, other_role AS role FROM shown
    UNION SELECT id, event, 'old value recalled' FROM shown s JOIN _events e USING (event) WHERE e.span_id <> s.span_id
    UNION SELECT id, v.event, if(v.traced, 'written', 'first seen')
    FROM shown s JOIN _versions v USING (version)
    WHERE v.event IS DISTINCT FROM s.event
),
roles AS (
    SELECT id, role, true AS at_fault, trace_id, span_id FROM shown
    UNION SELECT id, role, false, trace_id, span_id FROM related JOIN _events USING (event)
)
SELECT r.id AS finding_id, r.role, r.at_fault, s.run_id, s.span_id, s.kind, s.name, _time(s.end_ns) AS "time", s.trace_id
FROM roles r JOIN _spans s USING (trace_id, span_id)
ORDER BY r.id, s.end_ns;

-- Whose skill it is: the agents that wrote, read or were offered it; else those of its scope; else all.
CREATE VIEW _skill_agents AS
WITH
followed AS (FROM _run_agents WHERE agent IN (SELECT agent FROM _run_catalogues)),
skills AS (FROM _versions WHERE channel = 'skill'),
claims AS (
    SELECT x.artifact, f.agent, 1 AS rank
    FROM (SELECT artifact, run_id FROM skills UNION SELECT artifact, run_id FROM _links WHERE channel = 'skill') x JOIN followed f USING (run_id)
    UNION SELECT s.artifact, f.agent, 2 FROM skills s JOIN (SELECT DISTINCT scope, agent FROM followed) f USING (scope)
    UNION SELECT s.artifact, f.agent, 3 FROM skills s, (SELECT DISTINCT agent FROM followed) f
)
SELECT artifact, agent FROM claims QUALIFY rank = min(rank) OVER (PARTITION BY artifact);
