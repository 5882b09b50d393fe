-- One row for each read or write. `position` gives their order within a scope.
SELECT event_id AS event, event AS position, trace_id, span_id, run_id, kind, is_read, channel, own_scope AS scope, scope_known, run_scope, source, place, key,
    start_ns, end_ns, host, failed, pruned, items, clears, retires, retrieval, inferred, request, intervention, event IN (SELECT event FROM _listings) AS is_listing
FROM _events
