-- One row for each entry of a memory or skill, from the write that added it to its end.
SELECT
    e.entry_id, e.scope, v.channel, v.source, v.key, e.heading, coalesce(e.text, v.excerpt) AS text,
    v.version_id, v.run_id, if(v.traced, w.span_id, NULL) AS span_id,
    _time(v.since_ns) AS since, if(e.is_current, NULL, _time(e.until_ns)) AS "until", e.is_current,
    e.origin, e.origin_run_id, e.origin_span_id, e.origin_tool, e.parent_id AS origin_entry_id,
    e.reads, e.uses, e.prompts, nullif(e.prompts, 0) * _estimated_tokens(e.length, e.bytes) AS tokens
FROM _entries e JOIN _versions v USING (version) JOIN _events w USING (event)
ORDER BY v.since_ns, e.position
