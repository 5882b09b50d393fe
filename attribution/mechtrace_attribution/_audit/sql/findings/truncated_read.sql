-- One row for each hit that is only the start of the current version, or whose loader said that it was.
-- Input: _links
WITH whole AS (SELECT artifact, version, max(start_ns) AS ns FROM _links WHERE NOT truncated AND NOT said_cut AND hash IS NOT NULL GROUP BY ALL)
SELECT
    l.version,
    l.event,
    'cut' AS cause,
    format('{:,} of its {:,} characters; the rest begins {}', n.kept, n.length, _quoted(n.cut)) AS detail,
    NOT v.is_current OR coalesce(whole.ns > l.start_ns, false) AS fixed
FROM _links l
JOIN _near_hits n USING (event, item)
JOIN _versions v ON v.version = l.version
LEFT JOIN whole ON whole.version = l.version
WHERE l.truncated AND l.channel <> 'session' AND (l.said_cut OR NOT _write_missing(v.scope, v.since_ns, l.end_ns))
UNION ALL
-- The start of a file may differ at each read. It is still one problem, so it is filed under the first.
SELECT
    first(l.version) OVER (PARTITION BY l.artifact ORDER BY l.event, l.item),
    l.event,
    if(e.by_model OR _is_diary(l.key), 'excerpt', 'reported'),
    _one_line(e.cut_notice),
    coalesce(later.ns > l.start_ns, false)
FROM _links l JOIN _events e USING (event)
LEFT JOIN (SELECT artifact, max(ns) AS ns FROM whole GROUP BY artifact) later USING (artifact)
WHERE l.said_cut AND NOT l.truncated AND l.channel <> 'session'
