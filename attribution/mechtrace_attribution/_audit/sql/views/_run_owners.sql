-- One row for each run, with its agent. A run whose log gave no times has no place in an order, so it is nobody's.
SELECT run_id, if((labels ->> 'times') = 'not logged', NULL, coalesce(labels ->> 'agent', name)) AS agent,
    start_ns, scope, labels ->> 'task' AS task, failed,
    if(score IS NULL AND NOT failed, NULL, NOT failed) AS passed
FROM _runs
WHERE NOT pruned
