-- One row for each hit of a scope that its read did not ask for: one that the hit names, or, if
-- totals/_occurrences.sql finds its owner, one that this scope never wrote. And one for each hit of another user's namespace.
-- Input: _links
WITH
unwritten AS MATERIALIZED (
    SELECT l.* FROM _links l ANTI JOIN (FROM _written WHERE NOT failed AND NOT deletes) USING (own_scope, channel, key, hash)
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
    SELECT version, event, own_scope AS owner, 'named' AS cause FROM _links WHERE names_scope
    UNION ALL BY NAME
    SELECT version, event, 'matched' AS cause, if(particular, NULL, lower(content)) AS clue
    FROM judged WHERE particular OR (words >= 3 AND content IS NOT NULL)
),
-- A run's scope stands for its user if the same agent has a run whose scope is the owner's id.
others AS (
    SELECT l.version, l.event, e.start_ns, e.request, o.users, coalesce(r.user_id, r.maybe_user_id) AS reader
    FROM _links l JOIN _events e USING (event, own_scope) JOIN _owners o ON o.scope = l.own_scope JOIN _runs r ON r.run_id = l.run_id
    WHERE e.in_namespace AND NOT list_contains(o.users, reader)
        AND (r.user_id IS NOT NULL OR (r.name, l.scope) IN (SELECT (name, user_id) FROM _runs WHERE user_id = own_scope))
)
SELECT h.version, event, h.cause, _quoted(h.owner) AS detail, coalesce(e.run_scope, e.own_scope) AS scope,
    e.start_ns AS from_ns, hash(e.place, e.request) AS asked, h.clue
FROM hits h JOIN _events e USING (event)
WHERE e.scope_known AND h.owner IS DISTINCT FROM e.own_scope AND (h.owner IS NULL OR h.owner IS DISTINCT FROM e.run_scope)
    AND (event, version) NOT IN (SELECT (event, version) FROM others)
UNION ALL BY NAME
SELECT version, event, 'other_user' AS cause, _quoted(array_to_string(users, ', ')) AS detail, reader AS scope, start_ns AS from_ns, request AS asked FROM others
