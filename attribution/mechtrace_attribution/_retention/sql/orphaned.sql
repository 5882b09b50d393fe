-- The third-party runs that stay, and may have had their scope from a run of their conversation that goes.
WITH talks AS (
    SELECT r.run_id, r.trace_id, r.span_id, r.scope, try_cast(s.labels AS JSON) ->> 'conversation' AS conversation
    FROM _runs r JOIN _spans s USING (trace_id, span_id)
    WHERE s.heads_run AND r.scope <> 'default'
)
SELECT trace_id, span_id, scope
FROM talks ANTI JOIN _going USING (run_id)
WHERE conversation IN (SELECT conversation FROM talks SEMI JOIN _going USING (run_id))
