-- One row for each version whose text is known.
SELECT v.version, s.records[v.item].content AS text, v.length
FROM _versions v JOIN _events e USING (event) JOIN _spans s USING (trace_id, span_id, start_ns)
WHERE v.length IS NOT NULL
