-- One row for each failed run whose input closely matches a current version that it did not read.
-- Input: _asked_terms
WITH
asked AS MATERIALIZED (
    SELECT r.run_id, r.scope, r.start_ns, r.end_ns, t.term, t.grade, count(*) OVER w AS terms, count(*) FILTER (t.grade > 0) OVER w AS particular
    FROM _runs r JOIN _asked_terms t USING (run_id)
    WHERE r.failed AND r.finished AND NOT r.lost_reads AND r.run_id NOT IN (FROM _intervened_runs UNION FROM _cut_runs)
        AND r.run_id NOT IN (SELECT run_id FROM _events WHERE is_read AND items IS NULL AND NOT failed AND run_id IS NOT NULL)
    WINDOW w AS (PARTITION BY r.run_id)
),
held AS MATERIALIZED (
    SELECT v.scope, t.*
    FROM (SELECT version, term FROM _version_terms UNION SELECT version, term FROM _key_terms) t JOIN _versions v USING (version)
    WHERE v.channel <> 'session' AND v.scope IN (SELECT scope FROM asked)
),
-- A term that very many versions have cannot pick one out.
known AS MATERIALIZED (
    SELECT h.*, v.since_ns, v.until_ns, v.run_id AS writer, s.terms
    FROM (FROM held SEMI JOIN asked USING (scope, term) QUALIFY count(*) OVER (PARTITION BY scope, term) <= 100) h
    JOIN (SELECT version, count(*) AS terms FROM held GROUP BY version) s USING (version)
    JOIN _versions v USING (version)
),
matches AS MATERIALIZED (
    SELECT a.run_id, k.version, count(*) AS matched, max(a.terms) AS asked_terms, max(k.terms) AS known_terms,
        count(*) FILTER (a.grade > 0) = max(a.particular) AS has_every_name
    FROM asked a JOIN known k USING (scope, term)
    WHERE k.since_ns < a.start_ns AND k.until_ns > a.end_ns AND k.writer IS DISTINCT FROM a.run_id
    GROUP BY ALL
),
best AS (
    SELECT m.*, r.run_id IS NOT NULL AS was_read
    FROM matches m JOIN _versions v USING (version)
    LEFT JOIN (SELECT DISTINCT run_id, artifact FROM _recalls) r ON r.run_id = m.run_id AND r.artifact = v.artifact
    WHERE m.version NOT IN (SELECT old FROM _updates WHERE is_conflict)
    -- The closest match only, and one that was read wins a tie.
    QUALIFY row_number() OVER (PARTITION BY m.run_id ORDER BY m.matched DESC, was_read DESC, m.known_terms, v.since_ns DESC, m.version) = 1
)
SELECT b.version, r.run_id, r.trace_id, r.span_id, r.end_ns AS seen_ns, 'not_recalled' AS cause,
    NOT v.is_current OR coalesce(u.last_ns > r.end_ns, false) AS fixed
FROM best b JOIN _runs r USING (run_id) JOIN _versions v USING (version) LEFT JOIN _reuse u USING (version)
WHERE NOT b.was_read
    AND (b.matched >= 2 OR (b.asked_terms = 1 AND b.known_terms <= 4))
    AND (
        b.matched >= 0.75 * b.known_terms
        OR (b.has_every_name AND b.matched >= if(b.matched >= 0.5 * b.known_terms, 0.5, 0.6) * b.asked_terms)
    )
