-- One row for each tool and hour, with its last call that succeeded. Some tools give an error as their result.
SELECT tool_name AS tool, max(start_ns) AS ns, unnest(arg_max({run_id: run_id, trace_id: trace_id, span_id: span_id}, (start_ns, span_id)))
FROM _spans
WHERE tool_name IS NOT NULL AND NOT failed AND (
    tool_result IS NULL AND revision IS NULL
    OR NOT regexp_matches(left(tool_result, 100), '(?i)error|exception|failed|timed? ?out|unavailable|refused|denied|\b50[0-4]\b|"(?:ok|success)": ?false')
)
GROUP BY tool_name, start_ns // 3600000000000
