-- One row for each item that a write stored or deleted. A write with no item has one row.
WITH
made AS (SELECT artifact, event, max(version_id) AS version_id FROM _versions GROUP BY ALL),
added AS (
    SELECT v.artifact, v.event, if(count(DISTINCT e.origin) > 1, 'mixed', min(e.origin)) AS origin,
        list({entry_id: e.entry_id, text: coalesce(e.text, v.excerpt), origin: e.origin, span_id: e.origin_span_id, tool: e.origin_tool} ORDER BY e.position) AS provenance
    FROM _entries e JOIN _versions v USING (version)
    GROUP BY ALL
)
SELECT
    e.span_id,
    e.run_id,
    e.kind,
    e.scope,
    e.channel,
    e.source,
    w.key,
    t.records[w.item].content AS content,
    w.hash AS content_hash,
    e.kind LIKE '%delete' OR coalesce(w.deletes, false) AS deletes,
    e.clears,
    e.retires,
    e.failed,
    _time(e.start_ns) AS start_time,
    _time(e.end_ns) AS end_time,
    m.version_id,
    e.trace_id,
    w.item,
    a.origin,
    a.provenance
FROM _events e
-- With the time in the join, only the row groups that may hold a span are read.
JOIN _spans t ON t.trace_id = e.trace_id AND t.span_id = e.span_id AND t.start_ns = e.start_ns
LEFT JOIN _written w USING (event)
LEFT JOIN made m ON m.artifact = w.artifact AND m.event = e.event
LEFT JOIN added a ON a.artifact = w.artifact AND a.event = e.event
WHERE NOT e.is_read
