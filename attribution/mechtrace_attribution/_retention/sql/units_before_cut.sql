-- What ended before $cut: runs, and spans outside any run.
-- A third-party trace goes whole or not at all, since its runs are worked out from all of its spans.
WITH
judged AS MATERIALIZED (
    SELECT s.trace_id, s.span_id, r.run_id, s.third_party AND NOT s.pruned AS foreign_made, coalesce(r.end_ns, s.end_ns) < $cut AS old
    FROM _spans s LEFT JOIN _runs r USING (run_id)
),
held AS (SELECT trace_id FROM judged GROUP BY trace_id HAVING bool_and(foreign_made) AND NOT bool_and(old))
SELECT DISTINCT run_id, if(run_id IS NULL, trace_id, NULL) AS trace_id, if(run_id IS NULL, span_id, NULL) AS span_id
FROM judged ANTI JOIN held USING (trace_id)
WHERE old
