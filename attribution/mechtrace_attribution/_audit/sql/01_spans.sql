-- Gives every span its run. `_known` comes from third_party/: the stored spans, each with its kind.

CREATE VIEW _classified AS
SELECT
    * REPLACE (coalesce(run_id, if(kind = 'run', span_id, NULL)) AS run_id, greatest(start_ns, end_ns) AS end_ns),
    status_code = 2 OR error_type IS NOT NULL AS failed,
    -- What `prune` left of a span, for lineage alone.
    coalesce(detail = -1 AND contains(attributes, '"mechtrace.pruned":true'), false) AS pruned
FROM _known;

-- A span that names no run is in the run of its nearest ancestor that does, or else outside every run.
CREATE TABLE _placed AS
WITH RECURSIVE
loose AS MATERIALIZED (SELECT trace_id, span_id, parent_id FROM _classified WHERE run_id IS NULL),
below AS (
    SELECT trace_id, span_id, run_id FROM _classified SEMI JOIN loose USING (trace_id) WHERE run_id IS NOT NULL
    UNION ALL
    SELECT loose.trace_id, loose.span_id, below.run_id
    FROM below JOIN loose ON loose.trace_id = below.trace_id AND loose.parent_id = below.span_id
)
SELECT trace_id, span_id, run_id FROM below SEMI JOIN loose USING (trace_id, span_id);

CREATE VIEW _spans AS
SELECT
    s.* REPLACE (
        coalesce(s.run_id, p.run_id) AS run_id,
        coalesce(s.tool_name, if(s.kind = 'tool' OR s.origin = 'mapping', coalesce(s.attributes ->> '$."tool.name"', s.name), NULL)) AS tool_name
    ),
    s.kind = 'run' OR s.heads_run AS is_root
FROM _classified s LEFT JOIN _placed p USING (trace_id, span_id);

-- All that the steps for one scope need to know of the others.
CREATE VIEW _extent AS
SELECT coalesce(bool_or(run_id IS NOT NULL AND run_scope <> 'default'), false) AS has_scopes, coalesce(max(end_ns), 0) AS latest_ns
FROM _spans
WHERE kind <> 'score';
