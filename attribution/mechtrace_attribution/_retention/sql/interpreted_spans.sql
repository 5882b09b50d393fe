-- The spans in `_here` as the analysis understands them.
SELECT
    h.*, s.kind, s.origin, s.vague, s.is_root, s.run_id, s.scope, s.scope_unsure, s.key, s.source, s.query, s.records,
    s.retires, s.expires_ns, s.clears, s.patch, s.complete, s.frozen, s.failed,
    r.scope AS run_scope, r.user_id, r.score, r.lost_reads, r.lost_writes, r.reads, r.writes
FROM _spans s JOIN _here h USING (trace_id, span_id) LEFT JOIN _runs r ON r.run_id = s.run_id
WHERE s.start_ns BETWEEN $first AND $last
ORDER BY h.row
