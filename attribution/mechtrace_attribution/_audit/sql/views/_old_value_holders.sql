-- One row for each replaced version and each other version that held one of its old values.
SELECT version AS old, unnest(holders) AS version FROM _old_values
