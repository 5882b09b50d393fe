-- One row for each span that shows a finding.
WITH
shown AS (SELECT o.*, c.role, c.other_role, c.source_role FROM _occurrences o JOIN _causes c USING (kind, cause)),
related AS (
    SELECT id, other_event AS event, other_role AS role FROM shown
    UNION SELECT id, event, 'old value recalled' FROM shown s JOIN _events e USING (event) WHERE e.span_id <> s.span_id
    UNION SELECT id, v.event, if(v.traced, 'written', 'first seen')
    FROM shown s JOIN _versions v ON v.version = coalesce(s.origin, s.version)
    WHERE v.event IS DISTINCT FROM s.event
),
roles AS (
    SELECT id, role, true AS at_fault, trace_id, span_id FROM shown
    UNION SELECT id, role, false, trace_id, span_id FROM related JOIN _events USING (event)
    UNION SELECT id, source_role, false, source_trace_id, source_span_id FROM shown
)
SELECT r.id AS finding_id, r.role, r.at_fault, s.run_id, s.span_id, s.kind, s.name, _time(s.end_ns) AS "time", s.trace_id
FROM roles r JOIN _spans s USING (trace_id, span_id)
ORDER BY r.id, s.end_ns
