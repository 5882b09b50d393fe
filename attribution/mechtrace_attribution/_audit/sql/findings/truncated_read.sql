-- A read returned only the start of the current version.
SELECT
    l.version,
    l.event,
    'cut' AS cause,
    format('{:,} of its {:,} characters; the rest begins {}', n.kept, n.length, _quoted(n.cut)) AS detail,
    NOT v.is_current OR coalesce(whole.ns > l.start_ns, false) AS mended
FROM _links l
JOIN _near_hits n USING (event, item)
JOIN _versions v ON v.version = l.version
LEFT JOIN (
    SELECT version, max(start_ns) AS ns FROM _links WHERE NOT truncated AND hash IS NOT NULL GROUP BY version
) whole ON whole.version = l.version
WHERE l.truncated AND l.channel <> 'session' AND NOT _write_missing(v.scope, v.since_ns, l.end_ns)
