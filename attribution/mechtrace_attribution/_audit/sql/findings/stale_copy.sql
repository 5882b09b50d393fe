-- After an update, the old value lives on in another current memory or skill about the same subject.
WITH restored AS (
    SELECT o.change, min(b.since_ns) AS ns
    FROM _old_values o ASOF JOIN _comebacks b ON b.artifact = o.new_artifact AND b.term = o.term AND b.since_ns > o.at_ns
    GROUP BY o.change
)
SELECT
    c.version,
    c.event,
    u.event AS other_event,
    u.run_id AS other_run_id,
    'left_behind' AS cause,
    concat(_quoted(array_to_string(h.words, ' ')), ', after an update to ', _quoted(n.text)) AS detail,
    greatest(u.at_ns, c.since_ns) AS seen_ns,
    NOT c.is_current OR r.ns IS NOT NULL AS mended
FROM _holders h
JOIN _updates u USING ("update")
JOIN _versions c ON c.version = h.version
JOIN _contents n ON n.version = u.new
LEFT JOIN restored r USING (change)
WHERE h.same_subject AND NOT h.has_new AND c.channel <> 'session'
    AND c.until_ns > u.at_ns AND c.end_run_id IS DISTINCT FROM coalesce(u.run_id, '')
    AND coalesce(c.since_ns < r.ns, true)
    -- In a store that only appends, a later memory with the old value is a change back.
    AND (c.since_ns < u.at_ns OR NOT u.is_conflict)
    AND NOT _write_missing(c.scope, u.at_ns, _never())
