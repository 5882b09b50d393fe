-- Of `_needed`, what the lineage of scopes other than `_theirs` rests on. `items` lists the hits that are theirs.
-- No text stays of what its runs wrote, or of what it stored.
WITH
others AS MATERIALIZED (SELECT DISTINCT channel, key, hash FROM _written WHERE scope NOT IN (FROM _theirs)),
-- A skill or a retrieved document counts as read whichever scope read it.
hits AS (
    SELECT l.event, list(l.item) AS items,
        list(l.item) FILTER (l.hash NOT IN (SELECT hash FROM _written WHERE scope IN (FROM _theirs) AND hash IS NOT NULL)) AS foreign_items
    FROM _links l JOIN _events e USING (event) JOIN _versions v USING (version)
    WHERE l.scope NOT IN (FROM _theirs) OR (
        NOT v.traced AND NOT l.offer AND (
            (l.channel = 'skill' AND l.key IN (SELECT key FROM others WHERE channel = 'skill'))
            OR (e.retrieval AND if(l.hash IS NULL, l.key IN (SELECT key FROM others), l.hash IN (SELECT hash FROM others)))
        )
    )
    GROUP BY l.event
),
events AS MATERIALIZED (
    SELECT n.* REPLACE (list_intersect(n.texts, h.foreign_items) AS texts), if(e.is_read AND e.items > 0, coalesce(h.items, []), NULL) AS items, e.run_id
    FROM _needed n JOIN _events e USING (trace_id, span_id) LEFT JOIN hits h USING (event)
    WHERE e.scope NOT IN (FROM _theirs) OR h.items IS NOT NULL
),
roots AS (
    SELECT run_id FROM events
    -- Were no run with a scope left, spans outside runs would all be taken for one user's.
    UNION SELECT max(run_id) FROM _runs WHERE scope IN (FROM _theirs) AND finished AND EXISTS (FROM _events WHERE NOT scope_known)
        AND NOT EXISTS (FROM _runs WHERE scope NOT IN (FROM _theirs) AND scope <> 'default')
)
SELECT * EXCLUDE (run_id) FROM events
UNION ALL BY NAME
SELECT trace_id, span_id FROM _runs SEMI JOIN roots USING (run_id) ANTI JOIN events USING (trace_id, span_id) WHERE finished
