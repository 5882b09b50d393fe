-- The texts of others' memories that the runs in `_elsewhere` may rightly hold. `later` ones may yet be copies.
WITH
readers AS (SELECT reader AS scope, min(start_ns) AS ns FROM _elsewhere GROUP BY reader),
near AS (
    FROM _versions
    WHERE scope NOT IN (FROM _theirs) AND version NOT IN (SELECT version FROM _elsewhere WHERE version IS NOT NULL)
        AND (home IN (SELECT scope FROM readers) OR version IN (SELECT version FROM _links SEMI JOIN _elsewhere USING (run_id)))
)
SELECT DISTINCT s.records[v.item].content AS content, coalesce(v.since_ns >= r.ns, false) AS later
FROM near v JOIN _events e USING (event) JOIN _spans s USING (trace_id, span_id) LEFT JOIN readers r ON r.scope = v.home
WHERE content IS NOT NULL
    AND NOT EXISTS (FROM _elsewhere x WHERE x.trace_id = e.trace_id AND x.span_id = e.span_id AND x.item IS NULL)
    AND NOT EXISTS (FROM _elsewhere x WHERE x.run_id = v.run_id AND x.start_ns <= v.since_ns)
