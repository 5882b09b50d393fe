-- One row for each finding, which gathers the occurrences of one kind of fault in one version.
WITH
touched AS (
    SELECT id, list(t.run_id ORDER BY r.start_ns, t.run_id) AS run_ids, count(*) FILTER (r.failed) AS failed_runs
    FROM (SELECT id, run_id FROM _occurrences UNION SELECT id, other_run_id FROM _occurrences) t JOIN _runs r USING (run_id)
    WHERE NOT r.pruned
    GROUP BY id
),
latest AS (
    SELECT
        *,
        min(seen_ns) OVER w AS first_ns,
        bool_or(NOT coalesce(fixed, false)) OVER w AS active,
        count(DISTINCT span_id) OVER w AS times
    FROM _occurrences
    WINDOW w AS (PARTITION BY id)
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY seen_ns DESC, position DESC, confidence DESC, cause, detail) = 1
)
SELECT
    f.id,
    f.kind,
    f.cause,
    if(f.id IN (SELECT id FROM _confirmations), 'confirmed', c.evidence) AS evidence,
    c.severity,
    f.active,
    f.scope,
    f.channel,
    f.source,
    f.key,
    coalesce(t.run_ids, []) AS run_ids,
    format(c.sentence, f.subject, if(t.run_ids IS NULL, _count(f.times, 'call') || ' outside any run', _count(len(t.run_ids), 'run')), coalesce(f.detail, '')) AS sentence,
    c.title,
    c.advice,
    coalesce(t.failed_runs, 0) AS failed_runs,
    f.first_ns,
    f.seen_ns AS last_ns,
    f.version_id,
    f.mixed,
    f.entry, f.other_key, f.other_entry, f.judge, f.confidence, f.pair
FROM latest f JOIN _causes c USING (kind, cause) LEFT JOIN touched t USING (id)
