-- One row for each run and channel, with what the scores count.
SELECT run_id, channel, bool_or(eligible) AS eligible, bool_or(used) AS used, bool_or(read_current) AS read_current,
    bool_or(read_text) AS read_text, bool_or(used_current) AS used_current, bool_or(unseen) AS unseen,
    channel <> 'session' AND bool_or(exposed) AS exposed, channel <> 'session' AND bool_or(stale) AS stale
FROM (FROM _run_facts UNION ALL BY NAME SELECT run_id, channel, true AS exposed, true AS stale FROM _stale_runs)
GROUP BY run_id, channel
