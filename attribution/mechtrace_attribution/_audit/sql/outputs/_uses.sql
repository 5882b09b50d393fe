-- One row for each version that a run read.
SELECT u.run_id, _stored_version(u.version) AS version, e.event_id AS event, v.own_scope AS scope, u.channel, u.start_ns, u.end_ns, u.from_earlier_run, u.was_current,
    u.in_prompts, u.delivered, u.used, u.words, a.span_id AS use_span_id, a.tool AS use_tool
FROM _uses u JOIN _events e USING (event) JOIN _versions v USING (version) LEFT JOIN _actions a USING (action)
ORDER BY u.event
