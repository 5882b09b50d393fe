-- The public views of lineage. docs/sql.md lists their columns.

CREATE VIEW versions AS
SELECT
    v.version_id,
    v.scope,
    v.channel,
    v.source,
    v.key,
    t.content,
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
    coalesce(r.runs, 0) AS later_runs_reading
FROM _versions v
JOIN _events e USING (event)
LEFT JOIN _texts t ON t.trace_id = e.trace_id AND t.span_id = e.span_id AND t.item = v.item AND v.hash IS NOT NULL
LEFT JOIN _events x ON x.event = v.end_event
LEFT JOIN _reuse r USING (version);

CREATE VIEW writes AS
WITH made AS (SELECT artifact, event, max(version_id) AS version_id FROM _versions GROUP BY ALL)
SELECT
    e.span_id,
    e.run_id,
    e.kind,
    e.scope,
    e.channel,
    e.source,
    w.key,
    t.content,
    w.hash AS content_hash,
    e.kind LIKE '%delete' OR coalesce(w.deletes, false) AS deletes,
    e.clears,
    e.retires,
    e.failed,
    _time(e.start_ns) AS start_time,
    _time(e.end_ns) AS end_time,
    m.version_id,
    e.trace_id,
    w.item
FROM _events e
LEFT JOIN _written w USING (event)
LEFT JOIN _texts t ON t.trace_id = e.trace_id AND t.span_id = e.span_id AND t.item = w.item
LEFT JOIN made m ON m.artifact = w.artifact AND m.event = e.event
WHERE NOT e.is_read;

CREATE VIEW reads AS
SELECT
    e.span_id,
    e.run_id,
    e.kind,
    e.scope,
    e.channel,
    e.source,
    coalesce(l.key, e.key) AS key,
    t.content,
    l.hash AS content_hash,
    e.items IS NOT NULL AS observable,
    e.items > 0 AS found,
    e.failed,
    _time(e.start_ns) AS start_time,
    _time(e.end_ns) AS end_time,
    v.version_id,
    v.scope AS version_scope,
    v.traced,
    v.run_id AS write_run_id,
    if(v.traced, w.span_id, NULL) AS write_span_id,
    if(v.traced, _time(v.since_ns), NULL) AS write_time,
    if(x.event IS NULL, NULL, v.ended_by) AS ended_by,
    x.run_id AS ended_run_id,
    x.span_id AS ended_span_id,
    e.trace_id,
    l.item
FROM _events e
LEFT JOIN _links l USING (event)
LEFT JOIN _texts t ON t.trace_id = e.trace_id AND t.span_id = e.span_id AND t.item = l.item
LEFT JOIN _versions v USING (version)
LEFT JOIN _events w ON w.event = v.event
LEFT JOIN _events x ON x.event = if(v.ended_ns < e.start_ns AND v.ended_by <> 'overwritten', v.end_event, NULL)
WHERE e.is_read AND NOT e.pruned;
