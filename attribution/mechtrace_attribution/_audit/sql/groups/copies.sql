-- The interpreted spans as a shelf keeps them: without what no step reads, and with a digest of all
-- that a later span or a better copy can change.
CREATE VIEW _copies AS
SELECT
    * EXCLUDE (rest, envelope, operation, openinference_kind) REPLACE (
        NULL::VARCHAR AS resource, NULL::VARCHAR AS reply, if(is_root OR kind = 'step', output, NULL) AS output
    ),
    hash(trace_id, span_id) AS identity,
    hash(
        trace_id, span_id, revision, end_ns, detail, kind, origin, is_root, run_id, run_scope, scope, scope_unsure,
        if(third_party, (labels, input, output), NULL)
    ) AS digest,
    if(third_party, _conversation(attributes), NULL) AS conversation
FROM _spans;
