-- Makes `_spans` of a group's `_shelves`.

CREATE TABLE _loaded AS FROM _shelves;
CREATE TABLE _marks AS
SELECT home, identity, digest, run, conversation, if(conversation IS NULL, NULL, trace_id) AS trace_id FROM _marks_of('_loaded');

-- A run that touched several scopes is there once for each.
DELETE FROM _loaded WHERE shared AND rowid NOT IN (SELECT min(rowid) FROM _loaded WHERE shared GROUP BY trace_id, span_id);

CREATE VIEW _spans AS SELECT * EXCLUDE (home, shared, part) FROM _loaded;
CREATE VIEW _known AS FROM _spans;
