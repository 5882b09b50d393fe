-- One row for each version.
SELECT
    v.version_id,
    v.scope,
    v.channel,
    v.source,
    v.key,
    if(v.hash IS NULL, NULL, t.records[v.item].content) AS content,
    v.hash AS content_hash,
    v.traced,
    v.run_id,
    if(v.traced, e.span_id, NULL) AS span_id,
    _time(v.since_ns) AS since,
    if(v.is_current, NULL, _time(v.until_ns)) AS "until",
    v.is_current,
    CASE
        WHEN v.is_current THEN NULL
        WHEN v.until_ns = v.ended_ns THEN v.ended_by
        WHEN v.until_ns = v.expires_ns THEN 'expired'
        ELSE 'omitted'
    END AS ended_by,
    v.end_run_id AS ended_run_id,
    x.span_id AS ended_span_id,
    v.later_runs AS later_runs_reading
FROM _versions v
JOIN _events e USING (event)
JOIN _spans t ON t.trace_id = e.trace_id AND t.span_id = e.span_id AND t.start_ns = e.start_ns
LEFT JOIN _events x ON x.event = v.end_event
