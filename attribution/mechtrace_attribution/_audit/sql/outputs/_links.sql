-- One row for each hit, with its version.
SELECT l.* EXCLUDE (host, said_cut, truncated, own_scope) REPLACE (l.own_scope AS scope, e.event_id AS event, _stored_version(version) AS version), event AS position
FROM _links l JOIN _events e USING (event)
ORDER BY position, item
