-- One row for each run in which an intervention or a holdout changed a read.
SELECT DISTINCT run_id FROM _events WHERE intervention IS NOT NULL AND run_id IS NOT NULL
