-- The runs of $scope, its spans outside any run, and the nameless spans of traces that hold nobody else's.
WITH
owned AS MATERIALIZED (
    SELECT s.trace_id, s.span_id, r.run_id, coalesce(r.scope, s.scope, s.run_scope) AS owner
    FROM _spans s LEFT JOIN _runs r USING (run_id)
),
alone AS (SELECT trace_id FROM owned GROUP BY trace_id HAVING coalesce(bool_and(owner = $scope), $scope = 'default'))
SELECT DISTINCT run_id, if(run_id IS NULL, trace_id, NULL) AS trace_id, if(run_id IS NULL, span_id, NULL) AS span_id
FROM owned
WHERE owner = $scope OR trace_id IN (FROM alone)
