-- Makes `_spans` of a group's `_shelves`, and what a later audit needs to find them again.

CREATE TABLE _spans AS FROM _once_each('_shelves');
CREATE VIEW _known AS FROM _spans;

CREATE VIEW _homes AS FROM _homes_of('_spans');
CREATE VIEW _marks AS
SELECT identity, digest, unit, conversation, if(conversation IS NULL, NULL, trace_id) AS trace_id FROM _marked_spans('_spans');
