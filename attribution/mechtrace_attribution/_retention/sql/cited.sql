SELECT DISTINCT e.trace_id, e.span_id
FROM evidence e JOIN findings f ON f.id = e.finding_id
WHERE f.kind = 'stale_copy' OR (f.kind IN ('stale_use', 'conflict') AND f.last_seen >= make_timestamp($cut::BIGINT // 1000)::TIMESTAMPTZ)
