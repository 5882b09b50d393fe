-- One row for each skill and agent whose skill it is: those that wrote, read or were offered it; else those
-- of its scope; else all.
WITH
followed AS (FROM _run_agents WHERE agent IN (SELECT agent FROM _run_catalogues)),
skills AS (FROM _versions WHERE channel = 'skill'),
claims AS (
    SELECT x.artifact, f.agent, 1 AS rank
    FROM (SELECT artifact, run_id FROM skills UNION SELECT artifact, run_id FROM _links WHERE channel = 'skill') x JOIN followed f USING (run_id)
    UNION SELECT s.artifact, f.agent, 2 FROM skills s JOIN (SELECT DISTINCT scope, agent FROM followed) f USING (scope)
    UNION SELECT s.artifact, f.agent, 3 FROM skills s, (SELECT DISTINCT agent FROM followed) f
)
SELECT artifact, agent FROM claims QUALIFY rank = min(rank) OVER (PARTITION BY artifact)
