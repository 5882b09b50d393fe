-- One row for each version. `length` is null if its text is unknown.
SELECT
    _stored_version(version) AS version, v.version_id, v.artifact, v.place, v.own_scope AS scope, v.scope AS home, v.channel, v.source, v.key, v.hash, v.words, v.traced,
    e.event_id AS event, v.event AS position, v.item, v.run_id, v.begun_ns, v.since_ns, v.until_ns, v.lapsed_ns, v.expires_ns, v.is_current,
    x.event_id AS end_event, v.ended_by, v.ended_ns, v.end_run_id, version IN (FROM _corpus) AS in_corpus,
    coalesce(r.reads, 0) AS later_reads, coalesce(r.runs, 0) AS later_runs, r.last_ns AS last_read_ns, c.length, c.bytes, s.share AS unused_share, left(c.text, 200) AS excerpt
FROM _versions v JOIN _events e USING (event) LEFT JOIN _events x ON x.event = v.end_event
LEFT JOIN _reuse r USING (version) LEFT JOIN _contents c USING (version) LEFT JOIN _unused_shares s USING (version)
ORDER BY position, item
