-- One row for the spans that a unit has in a trace, and one for each other scope and namespace that they name.
-- The digest covers all that a later span or a better copy can change. A weight of 1 is about 1,000 bytes of text.
SELECT
    _trace_hash(trace_id) AS trace,
    _unit(run_id, trace_id, span_id) AS unit,
    if(kind = 'score', NULL, if(run_id IS NULL, scope, run_scope)) AS scope,
    _conversation_hash(if(third_party, _conversation(attributes), NULL)) AS conversation,
    max(if(is_root, _user_in(attributes), NULL)) AS user_id,
    count(*)::INT AS spans,
    (count(*) + sum(coalesce(strlen(tool_arguments), 0) + coalesce(strlen(tool_result), 0)) // 1000)::INT AS weight,
    bit_xor((hash(
        trace_id, span_id, revision, end_ns, detail, kind, origin, is_root, run_id, run_scope, scope, scope_unsure,
        if(third_party, (labels, input, output), NULL)
    ) >> 32)::BIGINT) AS digest,
    bool_or(run_id IS NOT NULL AND run_scope <> 'default') FILTER (kind <> 'score') AS has_scopes,
    max(end_ns) FILTER (kind <> 'score') AS latest_ns
FROM _interpreted
GROUP BY 1, 2, 3, 4
UNION ALL BY NAME
SELECT DISTINCT _trace_hash(trace_id) AS trace, _unit(run_id, trace_id, span_id) AS unit, named AS scope
FROM (
    SELECT *, unnest(list_concat([scope, if(scope_unsure, 'default', NULL)], list_transform(records, lambda hit: hit.scope))) AS named
    FROM _interpreted
    WHERE scope IS NOT NULL OR scope_unsure OR records IS NOT NULL
)
WHERE named IS NOT NULL AND (named IS DISTINCT FROM run_scope OR run_id IS NULL)
UNION ALL BY NAME
SELECT DISTINCT _trace_hash(trace_id) AS trace, _unit(run_id, trace_id, span_id) AS unit, scope, _namespace_in(attributes) AS namespace, _is_write(kind) AS wrote
FROM _interpreted
WHERE scope IS NOT NULL AND contains(attributes, '"mechtrace.namespace"')
