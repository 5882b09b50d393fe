-- One row for each write that failed, where no later write in its run stored that key.
-- Input: _written
WITH
failed AS (
    SELECT w.*, e.by_model, e.trace_id, e.span_id
    FROM _written w JOIN _events e USING (event) LEFT JOIN _runs r ON r.run_id = w.run_id
    WHERE w.failed AND NOT w.deletes AND coalesce(r.finished AND NOT r.lost_writes, true)
),
stored AS MATERIALIZED (SELECT * FROM _written WHERE NOT failed AND NOT deletes AND place IN (SELECT place FROM failed)),
-- The last write that stored each thing, by what a retry would have in common with the failed one.
last AS (
    SELECT sign, max(event) AS event
    FROM (SELECT event, unnest([hash('key', artifact), hash('key in run', artifact, run_id), hash('place', place, run_id), hash('content', place, run_id, hash)]) AS sign FROM stored)
    GROUP BY sign
)
SELECT
    f.event,
    f.item,
    'raised' AS cause,
    coalesce(_quoted(coalesce(s.status_message, s.error_type)), 'no reason was recorded') AS detail,
    coalesce(ever.event > f.event, false) AS fixed
FROM failed f JOIN _spans s USING (trace_id, span_id)
LEFT JOIN last ever ON ever.sign = hash('key', f.artifact)
LEFT JOIN last retry ON retry.sign = hash('key in run', f.artifact, f.run_id)
-- With no key, a retry is the same content under the id that the store then gave it; or, since a
-- model rewords what was refused, its next write to the same place.
LEFT JOIN last keyless ON keyless.sign = if(f.by_model, hash('place', f.place, f.run_id), hash('content', f.place, f.run_id, f.hash))
WHERE greatest(retry.event, if(f.key LIKE 'sha256:%', keyless.event, NULL), 0) <= f.event
