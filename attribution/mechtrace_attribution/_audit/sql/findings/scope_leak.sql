-- One row for each hit of a scope that its read did not ask for: one that the hit names, or, if
-- totals/_occurrences.sql finds its owner, one that this scope never wrote.
-- Input: _links
WITH
unwritten AS MATERIALIZED (
    SELECT l.* FROM _links l ANTI JOIN (FROM _written WHERE NOT failed AND NOT deletes) USING (scope, channel, key, hash)
    WHERE NOT names_scope AND hash IS NOT NULL AND channel <> 'skill' -- skills are shared on purpose
        AND NOT _write_missing(l.scope, 0, l.end_ns)
),
-- Too particular for two users to hold by chance: a long text, a sentence with an identifier or the
-- owner's name in it, or a generated key.
judged AS (
    SELECT u.*, t.content,
        u.words >= 8
            OR (u.words >= 4 AND regexp_matches(t.content, '\d{3}|\w@\w'))
            OR (u.key NOT LIKE 'sha256:%' AND regexp_matches(u.key, '[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-|^[0-9a-f]{24}$')) AS particular
    FROM unwritten u JOIN _events e USING (event) JOIN _texts t USING (trace_id, span_id, item)
),
hits AS (
    SELECT version, event, scope AS owner, 'named' AS cause FROM _links WHERE names_scope
    UNION ALL BY NAME
    SELECT version, event, 'matched' AS cause, if(particular, NULL, lower(content)) AS clue
    FROM judged WHERE particular OR (words >= 3 AND content IS NOT NULL)
)
SELECT h.version, event, h.cause, _quoted(h.owner) AS detail, coalesce(e.run_scope, e.scope) AS scope,
    e.start_ns AS from_ns, hash(e.place, e.request) AS asked, h.clue
FROM hits h JOIN _events e USING (event)
WHERE e.scope_known AND h.owner IS DISTINCT FROM e.scope AND (h.owner IS NULL OR h.owner IS DISTINCT FROM e.run_scope)
