-- Adds a read to `_events`, and its hits to `_returned`, for the first prompt of a run that shows a memory.
-- `_shown` has one row for each prompt and each text of `_unseen` in it.

CREATE TABLE _inferred AS
WITH
found AS MATERIALIZED (
    SELECT p.*, v.version, v.place
    FROM _shown p JOIN _unsearched_runs r USING (run_id) JOIN _unseen v USING (place, text)
    WHERE v.run_id IS DISTINCT FROM p.run_id AND v.since_ns < p.start_ns AND p.start_ns < v.until_ns
    QUALIFY row_number() OVER (PARTITION BY p.run_id, v.version ORDER BY p.start_ns, p.span_id) = 1
),
-- The same words may have come from the user, a tool, another memory or the conversation's history.
told AS (
    SELECT run_id, string_agg(_unquoted(_prose(concat_ws(
        chr(10), if(kind = 'llm', NULL, input), tool_arguments, tool_result, array_to_string(list_transform(records, lambda hit: hit.content), chr(10))
    ))), chr(10)) AS text
    FROM _spans SEMI JOIN found USING (run_id)
    GROUP BY run_id
)
SELECT f.*, dense_rank() OVER (ORDER BY start_ns, span_id, place) + (SELECT max(event) FROM _events) AS event,
    row_number() OVER (PARTITION BY trace_id, span_id, place ORDER BY version) AS item
FROM found f JOIN told t USING (run_id)
WHERE NOT contains(t.text, f.text);

INSERT INTO _events BY NAME
SELECT DISTINCT
    i.event, _event_id(trace_id, span_id || i.place) AS event_id, i.place, v.scope, v.own_scope, v.channel, v.source, trace_id, span_id,
    i.run_id, r.own_scope AS run_scope, i.start_ns, i.start_ns AS end_ns, i.host, count(*) OVER (PARTITION BY i.event) AS items,
    'memory_read' AS kind, true AS is_read, true AS scope_known, true AS inferred, 0 AS request, false AS failed, false AS pruned,
    false AS complete, false AS frozen, false AS clears, false AS patch, false AS by_model, false AS retrieval, false AS undone
FROM _inferred i JOIN _traced v USING (version) JOIN (SELECT run_id, own_scope FROM _runs) r ON r.run_id = i.run_id;

INSERT INTO _returned BY NAME
SELECT i.event, i.item, v.scope, v.own_scope, v.channel, v.source, v.place, v.key, v.hash, v.words, i.run_id, i.start_ns, i.start_ns AS end_ns, i.host,
    false AS names_scope, false AS offer, false AS said_cut, true AS scope_known
FROM _inferred i JOIN _traced v USING (version);
