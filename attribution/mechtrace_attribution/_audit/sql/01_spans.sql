-- Gives every stored span its kind and its run.

CREATE MACRO _time(ns) AS make_timestamp(ns // 1000)::TIMESTAMPTZ;

CREATE VIEW _classified AS
SELECT
    * REPLACE (
        coalesce(
            kind,
            CASE
                WHEN operation = 'execute_tool' OR openinference_kind = 'TOOL' THEN 'tool'
                WHEN operation IN ('chat', 'generate_content', 'text_completion') THEN 'llm'
                WHEN openinference_kind = 'LLM' THEN 'llm'
                WHEN operation = 'search_memory' THEN 'memory_read'
                WHEN operation IN ('create_memory', 'update_memory', 'upsert_memory') THEN 'memory_write'
                WHEN operation = 'delete_memory' THEN 'memory_delete'
                ELSE 'step'
            END
        ) AS kind,
        coalesce(run_id, if(kind = 'run', span_id, NULL)) AS run_id,
        greatest(start_ns, end_ns) AS end_ns
    ),
    kind IS NOT NULL OR run_id IS NOT NULL AS declared,
    status_code = 2 OR error_type IS NOT NULL AS failed
FROM _stored;

-- A span that names no run is in the run of its nearest ancestor that does. A trace with no
-- mechtrace attribute at all is one run. Any other span stays outside every run.
CREATE TABLE _placed AS
WITH RECURSIVE
loose AS MATERIALIZED (
    SELECT trace_id, span_id, parent_id, start_ns, attributes ->> '$."user.id"' AS user_id
    FROM _classified
    WHERE run_id IS NULL
),
declared AS MATERIALIZED (
    SELECT trace_id, span_id, run_id FROM _classified SEMI JOIN loose USING (trace_id) WHERE declared
),
below AS (
    SELECT trace_id, span_id, run_id FROM declared WHERE run_id IS NOT NULL
    UNION ALL
    SELECT loose.trace_id, loose.span_id, below.run_id
    FROM below JOIN loose ON loose.trace_id = below.trace_id AND loose.parent_id = below.span_id
)
SELECT trace_id, span_id, run_id, NULL::VARCHAR AS run_scope, false AS is_root
FROM below SEMI JOIN loose USING (trace_id, span_id)
UNION ALL
SELECT
    trace_id,
    span_id,
    trace_id,
    min(user_id) OVER (PARTITION BY trace_id),
    parent_id IS NULL AND row_number() OVER (PARTITION BY trace_id ORDER BY parent_id IS NOT NULL, start_ns, span_id) = 1
FROM loose ANTI JOIN declared USING (trace_id);

CREATE VIEW _spans AS
SELECT
    s.* REPLACE (
        if(p.is_root AND s.kind = 'step', 'run', s.kind) AS kind,
        coalesce(s.run_id, p.run_id) AS run_id,
        coalesce(s.run_scope, p.run_scope) AS run_scope,
        coalesce(s.tool_name, if(s.kind = 'tool', coalesce(s.attributes ->> '$."tool.name"', s.name), NULL)) AS tool_name
    ),
    s.kind = 'run' OR coalesce(p.is_root, false) AS is_root
FROM _classified s LEFT JOIN _placed p USING (trace_id, span_id);
