-- One row for each thing that a score counts, so that any slice can be averaged. Rows with a null channel
-- make the overall score; the others, the score of their channel.
SELECT score, run_id, channel, scope, end_ns AS at_ns, value
FROM _run_scores UNPIVOT (value FOR score IN (pathway, use_rate, freshness))
UNION ALL
SELECT 'read_rate', run_id, unnest([channel, NULL]), scope, last_ns, value
FROM (
    SELECT run_id, channel, owning_scope AS scope, last_ns, 1 AS value FROM _reused
    UNION ALL
    SELECT run_ids[1], channel, scope, last_ns, 0 FROM _findings WHERE kind = 'never_read'
)
