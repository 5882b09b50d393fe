-- The traces with spans that `_going` names, and whether all of theirs go.
SELECT trace_id, bool_and(goes) AS whole
FROM (
    SELECT trace_id, coalesce(run_id IN (SELECT run_id FROM _going WHERE run_id IS NOT NULL), false)
        OR trace_id || span_id IN (SELECT trace_id || span_id FROM _going WHERE run_id IS NULL) AS goes
    FROM _spans
)
GROUP BY trace_id
HAVING bool_or(goes)
