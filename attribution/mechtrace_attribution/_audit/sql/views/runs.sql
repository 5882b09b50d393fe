-- One row for each run that was not pruned.
SELECT
    r.run_id,
    r.name,
    r.scope,
    _time(r.start_ns) AS start_time,
    _time(r.end_ns) AS end_time,
    (r.end_ns - r.start_ns) / 1e6 AS duration_ms,
    r.score,
    r.failed,
    r.finished,
    r.lost_reads OR r.lost_writes AS incomplete,
    r.spans,
    r.tool_calls,
    r.errors,
    r.reads,
    r.writes,
    r.labels,
    coalesce(s.input, s.attributes ->> '$."input.value"') AS input,
    coalesce(s.output, s.attributes ->> '$."output.value"') AS output,
    r.trace_id,
    r.span_id,
    r.user_id
FROM _runs r LEFT JOIN _spans s USING (trace_id, span_id, start_ns)
WHERE NOT r.pruned
