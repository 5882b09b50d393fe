-- Where the items of the scopes in `_theirs` are in spans that stay. `item` is null for a span that is wholly about that scope.
WITH
staying AS MATERIALIZED (FROM _events ANTI JOIN _going USING (run_id) ANTI JOIN _going USING (trace_id, span_id)),
-- Content that only they stored, or that a hit said was theirs.
own AS (
    SELECT hash, min(ns) AS ns
    FROM (
        SELECT hash, start_ns AS ns FROM _written WHERE scope IN (FROM _theirs)
        UNION ALL SELECT hash, 0 FROM _links WHERE scope IN (FROM _theirs) AND names_scope
    )
    ANTI JOIN (FROM _written WHERE scope NOT IN (FROM _theirs) AND scope_known) USING (hash)
    GROUP BY hash
),
alike AS (
    SELECT l.event, l.item, l.key, l.words
    FROM _links l JOIN own o USING (hash) JOIN staying e USING (event)
    WHERE (o.ns <= l.end_ns OR NOT l.scope_known) AND NOT l.names_scope
        -- A read that names a third scope got that scope's own copy.
        AND (NOT e.scope_known OR e.scope IN (FROM _theirs) OR e.scope = coalesce(e.run_scope, e.scope))
    -- A write outside any run, of what they then read.
    UNION ALL
    SELECT w.event, NULL, w.key, w.words FROM _written w SEMI JOIN (FROM _links WHERE scope IN (FROM _theirs)) USING (channel, key, hash)
    WHERE NOT w.scope_known AND w.channel <> 'skill'
),
found AS (
    SELECT trace_id, span_id, NULL::BIGINT AS item, true AS sure FROM _spans
    ANTI JOIN _going USING (run_id) ANTI JOIN _going USING (trace_id, span_id)
    WHERE scope IN (FROM _theirs)
    UNION
    SELECT trace_id, span_id, unnest(list_filter(range(1, items + 1), lambda n: list_contains(scopes, s.records[n].scope))), true
    FROM staying JOIN _spans s USING (trace_id, span_id), (SELECT list(scope) AS scopes FROM _theirs) WHERE items > 0
    UNION
    SELECT e.trace_id, e.span_id, a.item, a.words >= 3 OR regexp_matches(a.key, '[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-|^[0-9a-f]{24}$')
    FROM alike a JOIN staying e USING (event)
),
-- A bare value, such as "yes", may be the same by chance.
chosen AS (
    SELECT DISTINCT f.trace_id, f.span_id, f.item, s.run_id, coalesce(o.home, r.scope, s.scope, 'default') AS reader, s.start_ns, s.key, s.query,
        if(f.item IS NULL, s.records, [s.records[f.item]]) AS records
    FROM found f JOIN _spans s USING (trace_id, span_id) LEFT JOIN _runs r ON r.run_id = s.run_id LEFT JOIN _owners o ON o.scope = r.scope
    WHERE f.sure OR regexp_matches(s.records[coalesce(f.item, 1)].content, '\d{5}|\w@\w|[A-Za-z][-_]?\d{3}')
)
SELECT
    c.trace_id, c.span_id, c.item, c.run_id, c.reader, c.start_ns, l.version,
    list_transform(c.records, lambda record: record.content) AS contents,
    list_append(list_transform(c.records, lambda record: coalesce(record.id, c.key)), if(c.item IS NULL, c.query, NULL)) AS names
FROM chosen c LEFT JOIN _events e USING (trace_id, span_id) LEFT JOIN _links l ON l.event = e.event AND l.item = c.item
