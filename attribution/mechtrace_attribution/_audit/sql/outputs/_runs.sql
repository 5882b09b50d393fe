-- One row for each run.
SELECT * EXCLUDE (own_scope) REPLACE (own_scope AS scope) FROM _runs ORDER BY start_ns
