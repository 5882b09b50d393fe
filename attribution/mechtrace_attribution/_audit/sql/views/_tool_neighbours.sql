-- One row for each group of tools that were offered together and have overlapping descriptions. The last such offer shows it.
SELECT 'tool_neighbour' AS kind, g.tool, a.scope, o.run_id, o.trace_id, o.span_id, o.start_ns AS seen_ns, 'overlap' AS cause, g.others AS detail, g.fixed
FROM _neighbour_groups g JOIN _run_agents a USING (run_id) JOIN _offers o USING (run_id)
QUALIFY row_number() OVER (PARTITION BY g.tool, g.run_id ORDER BY o.n DESC) = 1
