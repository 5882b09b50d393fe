-- The interpreted spans as a shelf keeps them: without what no step reads.
CREATE VIEW _copies AS
SELECT * EXCLUDE (rest, envelope, operation, openinference_kind) REPLACE (
    NULL::VARCHAR AS resource, NULL::VARCHAR AS reply, if(is_root OR kind = 'step', output, NULL) AS output
)
FROM _spans;
