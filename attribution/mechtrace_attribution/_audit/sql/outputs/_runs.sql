-- One row for each run.
FROM _runs ORDER BY start_ns
