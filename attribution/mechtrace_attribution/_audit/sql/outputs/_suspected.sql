-- One row for each fault that its own scope's history shows.
SELECT s.* REPLACE (_stored_version(version) AS version, _stored_version(origin) AS origin, e.event_id AS event, x.event_id AS other_event), s.event AS position
FROM _suspected s LEFT JOIN _events e USING (event) LEFT JOIN _events x ON x.event = s.other_event
