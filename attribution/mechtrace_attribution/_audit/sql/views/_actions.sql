-- One row for each tool call, run or imported turn, with its arguments or its output.
SELECT run_id, trace_id, span_id, start_ns, if(kind = 'tool', tool_name, NULL) AS tool,
    if(kind = 'tool', coalesce(tool_arguments, attributes ->> '$."input.value"'), coalesce(output, attributes ->> '$."output.value"')) AS shown
FROM _spans
WHERE (kind = 'tool' OR (is_root AND NOT _is_read(kind) AND NOT _is_write(kind)) OR (kind = 'step' AND revision IS NOT NULL)) AND _has_text(shown)
