-- What tells whether a span has changed, and which others it is tied to. The digest covers all that a
-- later span or a better copy can change.
CREATE MACRO _marks_of(copies) AS TABLE
SELECT
    *,
    hash(trace_id, span_id) AS identity,
    hash(
        trace_id, span_id, revision, end_ns, detail, kind, origin, is_root, run_id, run_scope, scope, scope_unsure,
        if(third_party, (labels, input, output), NULL)
    ) AS digest,
    if(run_id IS NULL, NULL, hash(run_id)) AS run,
    if(third_party, _conversation(attributes), NULL) AS conversation
FROM query_table(copies);
