-- One row for each item that a write stored or deleted.
SELECT w.* EXCLUDE (host, expires_ns, own_scope) REPLACE (w.own_scope AS scope, e.event_id AS event), event AS position,
    coalesce(e.records[w.item].id, e.key) IS NOT NULL AS names_key
FROM _written w JOIN _events e USING (event)
ORDER BY position, item
