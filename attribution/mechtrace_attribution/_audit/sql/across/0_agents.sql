-- Whose each run is. tool_tables.py takes it from here.

-- A run whose log gave no times has no place in an order, so it is nobody's.
CREATE VIEW _run_owners AS
SELECT run_id, if((labels ->> 'times') = 'not logged', NULL, coalesce(labels ->> 'agent', name)) AS agent,
    start_ns, scope, labels ->> 'task' AS task, failed,
    if(score IS NULL AND NOT failed, NULL, NOT failed) AS passed
FROM _runs
WHERE NOT pruned;
