-- One row for each finding, worst first.
SELECT
    id, kind, cause, evidence, severity, active, scope, channel, source, key, run_ids,
    upper(sentence[1]) || sentence[2:] AS message,
    title, advice, failed_runs, _time(first_ns) AS first_seen, _time(last_ns) AS last_seen, version_id,
    if(kind = 'stale_use', cause, NULL) AS route, mixed, entry, other_key, other_entry, judge, confidence
FROM _findings
ORDER BY
    active DESC, list_position(['error', 'warning', 'hint'], severity), failed_runs DESC, len(run_ids) DESC,
    last_ns DESC, id
