-- One row for each item whose presence in a run a finding objects to. Blame tries these first.
WITH pointed AS (
    SELECT id, event, version FROM _suspected WHERE kind IN ('stale_read', 'conflict', 'scope_leak', 'truncated_read', 'stale_use')
    UNION
    SELECT o.id, o.event, h.version FROM _suspected o JOIN _updates u ON u.old = o.version JOIN _old_value_holders h USING ("update")
    WHERE o.kind = 'stale_use'
    UNION
    SELECT o.id, l.event, o.version FROM _suspected o JOIN _links l USING (version) WHERE o.kind = 'stale_copy'
    UNION
    SELECT id, other_event, origin FROM _suspected WHERE kind IN ('untrusted_source', 'expired_fact')
    UNION
    SELECT o.id, l.event, l.version FROM _suspected o JOIN _links l ON l.event = o.other_event JOIN _contents c ON c.version = l.version
    WHERE o.kind IN ('untrusted_source', 'expired_fact') AND contains(c.text, o.entry)
)
SELECT DISTINCT p.id, l.run_id, e.run_scope, l.channel, l.source, if(l.keyless, _hash_key(l.hash), l.key) AS key, l.hash, l.own_scope AS owning_scope
FROM pointed p JOIN _links l USING (event, version) JOIN _events e USING (event)
