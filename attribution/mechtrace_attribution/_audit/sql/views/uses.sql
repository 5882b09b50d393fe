-- One row for each version that a run read.
SELECT
    u.run_id, v.version_id, v.scope, v.channel, v.source, v.key, v.excerpt,
    u.from_earlier_run, u.was_current, v.traced, v.run_id AS write_run_id, e.span_id AS read_span_id, _time(u.start_ns) AS read_time,
    u.delivered, u.used, u.words, u.use_span_id, u.use_tool
FROM _uses u
JOIN _versions v USING (version)
JOIN _events e ON e.event = u.event
