-- Of the spans in `_here`, those that may quote what is in `_elsewhere`: `closely` in the same run or trace,
-- and otherwise in the same scope, to which a run may have passed it on.
SELECT h.row,
    coalesce(s.run_id IN (SELECT run_id FROM _elsewhere), false)
        OR (s.run_id IS NULL AND s.trace_id IN (SELECT trace_id FROM _elsewhere UNION FROM _shared_traces)) AS closely
FROM _spans s JOIN _here h USING (trace_id, span_id) LEFT JOIN _runs r ON r.run_id = s.run_id LEFT JOIN _owners o ON o.scope = r.scope
WHERE s.start_ns BETWEEN $first AND $last AND (closely OR coalesce(o.home, r.scope, s.scope, 'default') IN (SELECT reader FROM _elsewhere))
