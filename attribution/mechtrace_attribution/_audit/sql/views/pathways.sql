-- One row for each run that had something to recall.
SELECT run_id, pathway, reason FROM _run_scores WHERE channel IS NULL AND reason IS NOT NULL
