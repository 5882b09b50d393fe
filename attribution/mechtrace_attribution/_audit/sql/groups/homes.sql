-- The homes of `_moving`, which holds whole runs: every scope that a run touched gets all its spans.
-- A span outside any run goes alone.

CREATE MACRO _unit(run_id, trace_id, span_id) AS if(run_id IS NULL, hash(trace_id, span_id), hash(run_id));

CREATE TABLE _homes AS
WITH
units AS MATERIALIZED (
    SELECT _unit(run_id, trace_id, span_id) AS unit, count(*) AS spans,
        coalesce(min(if(run_id IS NULL, scope, run_scope)) FILTER (kind <> 'score'), 'default') AS home
    FROM _moving
    GROUP BY unit
),
named AS (
    SELECT _unit(run_id, trace_id, span_id) AS unit,
        unnest(list_concat([if(is_root, run_scope, NULL), scope, if(scope_unsure, 'default', NULL)], list_transform(records, lambda hit: hit.scope))) AS home
    FROM _moving
    WHERE is_root OR scope IS NOT NULL OR scope_unsure OR records IS NOT NULL
),
others AS MATERIALIZED (SELECT DISTINCT unit, n.home, u.spans FROM named n JOIN units u USING (unit) WHERE n.home <> u.home)
SELECT unit, home, spans, unit IN (SELECT unit FROM others) AS shared FROM units
UNION ALL
SELECT unit, home, spans, true FROM others;

CREATE VIEW _routed AS
SELECT s.*, h.home, h.shared FROM _moving s JOIN _homes h ON h.unit = _unit(s.run_id, s.trace_id, s.span_id);
