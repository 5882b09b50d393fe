-- Whole runs, with their changed spans in place of the shelved ones.
CREATE TABLE _moving AS
SELECT * EXCLUDE (identity, digest, run, conversation) FROM _changed
UNION ALL BY NAME
SELECT DISTINCT ON (trace_id, span_id) * EXCLUDE (home, shared)
FROM _unsettled_shelves ANTI JOIN _changed USING (trace_id, span_id)
WHERE hash(trace_id, span_id) IN (SELECT identity FROM _unsettled);
