-- One row for each span, with its kind and its run. `_known` comes from third_party/.
CREATE VIEW _interpreted AS
SELECT
    s.* REPLACE (
        coalesce(s.run_id, if(s.kind = 'run', s.span_id, NULL), p.run_id) AS run_id,
        greatest(s.start_ns, s.end_ns) AS end_ns,
        coalesce(s.tool_name, if(s.kind = 'tool' OR s.origin = 'mapping', coalesce(s.attributes ->> '$."tool.name"', s.name), NULL)) AS tool_name
    ),
    s.status_code = 2 OR s.error_type IS NOT NULL AS failed,
    -- What `prune` left of a span, for lineage alone.
    coalesce(s.detail = -1 AND contains(s.attributes, '"mechtrace.pruned":true'), false) AS pruned,
    s.kind = 'run' OR s.heads_run AS is_root
FROM _known s LEFT JOIN _placed p USING (trace_id, span_id);
