-- Of the spans in `_here`, one segment's, those that `_going` names.
SELECT h.row, s.pruned
FROM _spans s JOIN _here h USING (trace_id, span_id)
WHERE s.start_ns BETWEEN $first AND $last
    AND (s.run_id IN (SELECT run_id FROM _going WHERE run_id IS NOT NULL)
        OR s.trace_id || s.span_id IN (SELECT trace_id || span_id FROM _going WHERE run_id IS NULL))
