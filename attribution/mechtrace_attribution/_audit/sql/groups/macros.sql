-- A unit is a run, or a span outside any run. Every scope that it touched is a home of it, and gets all its spans.

CREATE MACRO _unit(run_id, trace_id, span_id) AS if(run_id IS NULL, hash(trace_id, span_id), hash(run_id));

-- For whole units. `weight` is a home's share of the spans, and the last two columns add up to `_extent`.
CREATE MACRO _homes_of(copies) AS TABLE
WITH
units AS MATERIALIZED (
    SELECT _unit(run_id, trace_id, span_id) AS unit, count(*) AS spans,
        coalesce(min(if(run_id IS NULL, scope, run_scope)) FILTER (kind <> 'score'), 'default') AS home,
        bool_or(run_id IS NOT NULL AND run_scope <> 'default') FILTER (kind <> 'score') AS has_scopes,
        max(end_ns) FILTER (kind <> 'score') AS latest_ns
    FROM query_table(copies)
    GROUP BY unit
),
named AS (
    SELECT _unit(run_id, trace_id, span_id) AS unit,
        unnest(list_concat([if(is_root, run_scope, NULL), scope, if(scope_unsure, 'default', NULL)], list_transform(records, lambda hit: hit.scope))) AS home
    FROM query_table(copies)
    WHERE is_root OR scope IS NOT NULL OR scope_unsure OR records IS NOT NULL
),
others AS MATERIALIZED (SELECT DISTINCT u.* REPLACE (n.home AS home) FROM named n JOIN units u USING (unit) WHERE n.home <> u.home)
SELECT unit, home, s.homes IS NOT NULL AS shared, ceil(spans / coalesce(s.homes, 1))::BIGINT AS weight, has_scopes, latest_ns
FROM (FROM units UNION ALL FROM others) LEFT JOIN (SELECT unit, count(*) + 1 AS homes FROM others GROUP BY unit) s USING (unit);

CREATE MACRO _extent_of(homes) AS TABLE
SELECT coalesce(bool_or(has_scopes), false) AS has_scopes, coalesce(max(latest_ns), 0) AS latest_ns FROM query_table(homes);

-- A unit with several homes may be on several shelves.
CREATE MACRO _once_each(shelves) AS TABLE
SELECT * EXCLUDE (shared, part)
FROM (FROM query_table(shelves) WHERE NOT shared UNION ALL SELECT DISTINCT ON (trace_id, span_id) * FROM query_table(shelves) WHERE shared);

-- What tells whether a span has changed, and which others it is tied to. The digest covers all that a
-- later span or a better copy can change.
CREATE MACRO _marked_spans(copies) AS TABLE
SELECT
    *,
    hash(trace_id, span_id) AS identity,
    hash(
        trace_id, span_id, revision, end_ns, detail, kind, origin, is_root, run_id, run_scope, scope, scope_unsure,
        if(third_party, (labels, input, output), NULL)
    ) AS digest,
    _unit(run_id, trace_id, span_id) AS unit,
    if(third_party, _conversation(attributes), NULL) AS conversation
FROM query_table(copies);
