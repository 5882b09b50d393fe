-- One row for each item that a read returned, with the write behind it. A read with no item has one row.
SELECT
    e.span_id,
    e.run_id,
    e.kind,
    e.scope,
    e.channel,
    e.source,
    coalesce(l.key, e.key) AS key,
    if(e.inferred, v.excerpt, t.records[l.item].content) AS content,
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
    l.item,
    e.inferred
FROM _events e
-- With the time in the join, only the row groups that may hold a span are read.
JOIN _spans t ON t.trace_id = e.trace_id AND t.span_id = e.span_id AND t.start_ns = e.start_ns
LEFT JOIN _links l USING (event)
LEFT JOIN _versions v USING (version)
LEFT JOIN _events w ON w.event = v.event
LEFT JOIN _events x ON x.event = if(v.ended_ns < e.start_ns AND v.ended_by <> 'overwritten', v.end_event, NULL)
WHERE e.is_read AND NOT e.pruned
