-- One row for each span, without what no step reads.
CREATE VIEW _for_buckets AS
SELECT * EXCLUDE (rest, envelope, operation, openinference_kind, resource, reply) REPLACE (if(is_root OR kind = 'step', output, NULL) AS output)
FROM _interpreted;
