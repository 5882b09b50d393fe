-- The runs of other scopes that began inside a run or span of `_going`, at any depth. Where a parent may be
-- absent only because one of the two runs has not ended, the run counts too.
WITH RECURSIVE
shared AS MATERIALIZED (
    SELECT s.trace_id, s.span_id, s.parent_id, s.run_id, coalesce(NOT r.finished, false) AS unfinished,
        coalesce(s.run_id IN (SELECT run_id FROM _going WHERE run_id IS NOT NULL), false)
            OR s.trace_id || s.span_id IN (SELECT trace_id || span_id FROM _going WHERE run_id IS NULL) AS goes
    FROM _spans s SEMI JOIN _shared_traces USING (trace_id) LEFT JOIN _runs r USING (run_id)
    WHERE s.kind <> 'score'
),
inside AS (
    SELECT trace_id, span_id, run_id FROM shared
    WHERE goes OR (
        trace_id || parent_id NOT IN (SELECT trace_id || span_id FROM shared)
        AND (unfinished OR trace_id IN (SELECT trace_id FROM shared WHERE goes AND unfinished))
    )
    UNION
    SELECT s.trace_id, s.span_id, s.run_id FROM inside i JOIN shared s ON s.trace_id = i.trace_id AND s.parent_id = i.span_id
)
SELECT run_id, scope FROM _runs SEMI JOIN inside USING (run_id) ANTI JOIN _going USING (run_id)
WHERE NOT pruned
ORDER BY start_ns, run_id
