-- The runs of the scopes in `_theirs`, its spans outside any run, and the nameless spans of traces that hold nobody else's.
WITH
owned AS MATERIALIZED (
    SELECT s.trace_id, s.span_id, r.run_id, if(r.user_id IN (FROM _theirs), r.user_id, coalesce(r.scope, s.scope, s.run_scope)) AS owner
    FROM _spans s LEFT JOIN _runs r USING (run_id)
),
alone AS (SELECT trace_id FROM owned GROUP BY trace_id HAVING coalesce(bool_and(owner IN (FROM _theirs)), 'default' IN (FROM _theirs)))
SELECT DISTINCT run_id, if(run_id IS NULL, trace_id, NULL) AS trace_id, if(run_id IS NULL, span_id, NULL) AS span_id
FROM owned
WHERE owner IN (FROM _theirs) OR trace_id IN (FROM alone)
