-- `_uses` has one row for each version that a run read: whether it reached a prompt, and whether it shows in what the run did.

CREATE TABLE _quoted_in AS
SELECT run_id, version, calls, recorded, prompts FROM _prompt_matches JOIN _searches USING (search) JOIN _sought USING (run_id, n) WHERE calls > 0;

CREATE TABLE _searched_prompts AS
SELECT -2 * row_number() OVER () - 1 AS passage, run_id, at_ns, codes FROM _prompt_matches JOIN _searches USING (search) WHERE prompt IS NOT NULL;

-- Terms that are common in the store, or that say who it is about, prove nothing: "Alice" in "Alice is allergic to peanuts".
CREATE TABLE _distinctive_terms AS
SELECT t.version, hash(t.term) AS code, t.word, t.grade
FROM _version_terms t JOIN (SELECT version, regexp_extract(text, '^([A-Z][a-z]+)(?:''s| is| has| [a-z]+s) ', 1) AS word FROM _contents) who USING (version)
WHERE NOT t.common AND t.word <> who.word;

-- Where in a run there is a term of a version that it read.
CREATE TABLE _recalled_terms_seen AS
SELECT DISTINCT p.passage, p.run, k.code, p.at_ns, p.role
FROM _passage_terms k JOIN (SELECT passage, hash(run_id) AS run, at_ns, role FROM _passages) p USING (passage)
WHERE hash(p.run, k.code) IN (SELECT hash(hash(run_id), code) FROM _recalls JOIN _distinctive_terms USING (version))
UNION ALL
SELECT passage, hash(run_id), unnest(codes), at_ns, 'prompt' FROM _searched_prompts;
DROP TABLE _passage_terms;

-- A very long run is cut into stretches, and a version is looked for in the one it was read in and the next.
CREATE TABLE _stretches AS
SELECT hash(p.run_id) AS run, r.scope, p.passage, p.at_ns, (rank() OVER (PARTITION BY p.run_id, r.scope ORDER BY p.at_ns) - 1) // r.reach AS stretch
FROM (SELECT passage, run_id, at_ns FROM _passages WHERE role = 'action' UNION ALL SELECT passage, run_id, at_ns FROM _searched_prompts) p JOIN (
    SELECT run_id, scope, greatest(100, 1000000 // count(*)) AS reach FROM _recalls GROUP BY ALL HAVING count(*) > 100
) r USING (run_id);

CREATE TABLE _uses AS
WITH
supplied AS MATERIALIZED (
    SELECT run, code, min(at_ns) AS at_ns, min(at_ns) FILTER (role = 'input') AS input_ns FROM _recalled_terms_seen WHERE role IN ('input', 'result') GROUP BY ALL
),
recalls AS (
    SELECT r.run_id, r.run, r.version, r.end_ns, r.scope, s.stretch
    FROM (SELECT *, hash(run_id) AS run FROM _recalls) r
    ASOF LEFT JOIN (SELECT run, scope, stretch, max(at_ns) AS ns FROM _stretches GROUP BY ALL) s ON s.run = r.run AND s.scope = r.scope AND s.ns >= r.end_ns
),
-- The terms that came up again. One that the run's input had held proves nothing.
again AS MATERIALIZED (
    SELECT r.*, t.code, t.word, t.grade, coalesce(s.input_ns <= r.end_ns, false) AS was_asked, s.at_ns AS supplied_ns
    FROM recalls r JOIN _distinctive_terms t USING (version) SEMI JOIN _recalled_terms_seen e ON e.run = r.run AND e.code = t.code
    LEFT JOIN supplied s USING (run, code)
),
sizes AS MATERIALIZED (
    SELECT r.run_id, r.version, t.terms - coalesce(a.terms, 0) AS terms, t.particular - coalesce(a.particular, 0) AS particular
    FROM _recalls r
    JOIN (SELECT version, count(*) AS terms, count(*) FILTER (grade > 0) AS particular FROM _distinctive_terms GROUP BY ALL) t USING (version)
    LEFT JOIN (SELECT run_id, version, count(*) AS terms, count(*) FILTER (grade > 0) AS particular FROM again WHERE was_asked GROUP BY ALL) a
        USING (run_id, version)
),
said AS MATERIALIZED (FROM _recalled_terms_seen WHERE role = 'action' OR role = 'prompt'),
pairs AS MATERIALIZED (
    SELECT * FROM (
        SELECT t.* EXCLUDE (stretch), a.passage, a.at_ns, a.role
        FROM (FROM again ANTI JOIN _stretches USING (run, scope)) t JOIN said a USING (run, code)
        UNION ALL
        SELECT t.* EXCLUDE (stretch), a.passage, a.at_ns, a.role
        FROM (SELECT * REPLACE (unnest([stretch, stretch + 1]) AS stretch) FROM again WHERE stretch IS NOT NULL) t
        JOIN (SELECT said.*, s.scope, s.stretch FROM said JOIN _stretches s USING (passage)) a USING (run, code, scope, stretch)
    )
    WHERE NOT was_asked AND at_ns >= end_ns
),
matches AS (
    SELECT run_id, version, passage AS action, count(*) AS matched, max(grade) AS grade, list({rank: -grade, word: word}) AS words
    FROM pairs
    WHERE role = 'action' AND coalesce(supplied_ns > at_ns, true)
    GROUP BY ALL
    UNION ALL
    -- A skill is followed by calling a tool that it names. A name that is an ordinary word proves nothing.
    SELECT r.run_id, r.version, min(a.action), 1, 1, [{rank: 0, word: arg_min(a.tool, a.action)}]
    FROM (FROM _recalls WHERE channel = 'skill') r JOIN _contents c USING (version) JOIN _actions a USING (run_id)
    WHERE a.at_ns >= r.end_ns AND regexp_matches(a.tool, '\w[_-]\w|[a-z][A-Z]') AND contains(c.text, a.tool)
        AND list_contains(regexp_extract_all(c.text, '[\w-]+'), a.tool)
    GROUP BY r.run_id, r.version
),
best AS (
    SELECT m.*, m.grade > 0 OR m.matched >= 4 OR m.matched > s.terms / 3 AS convincing
    FROM matches m LEFT JOIN sizes s USING (run_id, version)
    QUALIFY row_number() OVER (PARTITION BY run_id, version ORDER BY convincing DESC, m.grade DESC, m.action, m.matched DESC) = 1
),
reworded AS (
    SELECT run_id, version, count(*) FILTER (matched >= 0.8 * terms OR if(particular > 0, named >= 0.5 * particular, matched >= 0.5 * terms)) AS prompts
    FROM (
        SELECT run_id, version, passage, count(*) AS matched, count(*) FILTER (grade > 0) AS named
        FROM pairs SEMI JOIN (FROM _quoted_in WHERE prompts = 0) USING (run_id, version)
        WHERE role = 'prompt'
        GROUP BY ALL
    ) JOIN sizes USING (run_id, version)
    GROUP BY ALL
),
last_actions AS (SELECT run_id, max(at_ns) AS ns FROM _actions GROUP BY run_id)
SELECT
    r.*,
    if(q.prompts > 0, q.prompts, coalesce(w.prompts, 0)) AS in_prompts,
    cut.run IS NOT NULL OR x.run_id IS NOT NULL AS at_limit,
    -- Both are null where the trace cannot tell.
    CASE WHEN in_prompts > 0 THEN true WHEN q.recorded = q.calls AND s.terms > 0 AND NOT at_limit THEN false END AS delivered,
    CASE WHEN b.convincing THEN true WHEN l.ns >= r.end_ns AND r.version IN (SELECT version FROM _version_terms) AND NOT at_limit THEN false END AS used,
    b.action IS NOT NULL OR r.version NOT IN (SELECT version FROM _version_terms WHERE NOT common) AS may_be_used,
    if(b.convincing, b.action, NULL) AS action,
    if(b.convincing, list_transform(list_sort(b.words)[:8], lambda found: found.word), NULL) AS words
FROM _recalls r
LEFT JOIN _quoted_in q USING (run_id, version)
LEFT JOIN reworded w USING (run_id, version)
LEFT JOIN sizes s USING (run_id, version)
LEFT JOIN best b USING (run_id, version)
LEFT JOIN last_actions l USING (run_id)
LEFT JOIN _cut_runs x USING (run_id)
LEFT JOIN (SELECT DISTINCT run, scope FROM _stretches WHERE stretch > 1) cut ON cut.run = hash(r.run_id) AND cut.scope = r.scope;
DROP TABLE _recalled_terms_seen;
