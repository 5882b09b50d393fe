-- One row for each run, scope and channel with a stale read or use.
SELECT DISTINCT run_id, scope, channel FROM _occurrences WHERE kind IN ('stale_read', 'stale_use') AND run_id IS NOT NULL
