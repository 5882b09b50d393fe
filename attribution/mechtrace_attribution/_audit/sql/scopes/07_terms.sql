-- `_version_terms` has one row for each term of each version. `_terms_of` is in text/functions.py.
-- A term's grade is 2 for an identifier, 1 for a name and 0 for an ordinary word or small number.

-- For a view of distinct texts. A passage is a text's hash.
CREATE MACRO _terms_in(texts) AS TABLE
WITH
tokens AS MATERIALIZED (
    SELECT passage, generate_subscripts(tokens, 1) AS position, unnest(tokens) AS token
    FROM (SELECT hash(text) AS passage, regexp_extract_all(text, getvariable('token')) AS tokens FROM query_table(texts))
),
lexicon AS (
    SELECT token, unnest(terms, recursive := true)
    FROM (SELECT token, _terms_of({token: token}) AS terms FROM (SELECT DISTINCT token FROM tokens))
)
SELECT passage, term, min(word) AS word, max(if(grade = 1 AND position = 1, 0, grade)) AS grade
FROM tokens JOIN lexicon USING (token)
GROUP BY passage, term;

-- For a table of passages, the code of each of the wanted terms that they hold. A term's code is its hash.
-- Splitting at spaces is quick, so only distinct pieces meet the tokenizer.
CREATE MACRO _terms_among(passages, wanted) AS TABLE
WITH
pieces AS NOT MATERIALIZED (SELECT passage, unnest(string_split(text, ' ')) AS piece FROM query_table(passages)),
stored AS MATERIALIZED (SELECT DISTINCT term FROM query_table(wanted)),
tokens AS MATERIALIZED (
    SELECT * FROM (SELECT piece, unnest(regexp_extract_all(piece, getvariable('token'))) AS token FROM (SELECT DISTINCT piece FROM pieces))
    -- Most distinct tokens are ids, and one with a digit is its own term.
    WHERE NOT regexp_full_match(token, '[[:ascii:]]*\d[[:ascii:]]*') OR lower(token) IN (FROM stored)
),
lexicon AS (SELECT token, unnest(_terms_of({token: token})).term AS term FROM (SELECT DISTINCT token FROM tokens))
SELECT passage, code
FROM pieces JOIN (SELECT DISTINCT piece, hash(term) AS code FROM tokens JOIN lexicon USING (token) SEMI JOIN stored USING (term)) USING (piece);

CREATE VIEW _stored_texts AS
SELECT unnest([text, claim]) AS text FROM _sentences
UNION SELECT key FROM _versions SEMI JOIN _contents USING (version) WHERE NOT regexp_matches(key, '\d');
CREATE TABLE _terms AS FROM _terms_in('_stored_texts');

-- A term is common if a quarter of its scope's artifacts, and at least four, have it.
CREATE TABLE _version_terms AS
WITH
terms AS (
    SELECT version, scope, channel, artifact, term, min(word) AS word, max(grade) AS grade
    FROM _sentences s JOIN _terms ON passage = hash(s.text) JOIN _contents USING (version)
    GROUP BY ALL
),
spread AS (SELECT scope, term, count(DISTINCT artifact) FILTER (channel <> 'session') AS holders FROM terms GROUP BY ALL),
sizes AS (SELECT scope, count(DISTINCT artifact) FILTER (channel <> 'session') AS artifacts FROM _contents GROUP BY scope)
SELECT t.*, holders, holders >= greatest(4, artifacts / 4) AS common
FROM terms t JOIN spread USING (scope, term) JOIN sizes USING (scope);

CREATE TABLE _key_terms AS
SELECT v.version, t.term FROM _versions v SEMI JOIN _contents USING (version) JOIN _terms t ON t.passage = hash(v.key) WHERE NOT regexp_matches(v.key, '\d');

CREATE MACRO _job_name(key) AS regexp_replace(lower(key), '\b(v?\d+|new|old|updated|copy)\b|[-_. ]', '', 'g');

-- Pairs of short memories that may be about one thing. No pair is compared blindly: each memory is
-- filed under its rarest shared terms, and meets only the next few that were filed there.
CREATE TABLE _candidates AS
WITH
short AS (
    SELECT v.*, c.text FROM _versions v JOIN _contents c USING (version) ANTI JOIN _corpus USING (version)
    WHERE v.channel <> 'session' AND _is_short(c.length) AND NOT _is_diary(v.key) AND v.event IN (SELECT event FROM _events WHERE scope_known)
),
filed AS (
    SELECT t.version, t.scope, t.term, s.since_ns, s.item
    FROM _version_terms t JOIN short s USING (version)
    WHERE t.holders > 1
    QUALIFY row_number() OVER (PARTITION BY t.version ORDER BY t.holders, t.term) <= if(t.holders <= 30, 5, 1)
),
neighbours AS (
    SELECT DISTINCT version AS old, unnest(later) AS new
    FROM (
        SELECT version, list(version) OVER (PARTITION BY scope, term ORDER BY since_ns, item, version ROWS BETWEEN 1 FOLLOWING AND 16 FOLLOWING) AS later
        FROM filed
    )
    WHERE version IN (SELECT version FROM _links WHERE NOT offer OR run_id IS NULL UNION ALL SELECT version FROM short SEMI JOIN _snapshots USING (run_id))
),
bags AS (SELECT version, list(hash(term)) AS terms FROM _version_terms SEMI JOIN short USING (version) GROUP BY version),
-- A delete and a write in one run.
swaps AS (
    SELECT o.version AS old, n.version AS new
    FROM (FROM short WHERE ended_by = 'deleted' QUALIFY count(*) OVER (PARTITION BY end_run_id, scope) <= 50) o
    JOIN (FROM short QUALIFY count(*) OVER (PARTITION BY run_id, scope) <= 50) n ON n.run_id = o.end_run_id AND n.scope = o.scope
    WHERE n.since_ns > o.since_ns
),
rivals AS MATERIALIZED (
    SELECT p.* FROM neighbours p JOIN short o ON o.version = p.old JOIN short n ON n.version = p.new
    WHERE o.artifact <> n.artifact AND o.until_ns > n.since_ns AND (o.traced OR n.traced)
),
alike AS (
    SELECT p.*
    FROM rivals p JOIN bags a ON a.version = p.old JOIN bags b ON b.version = p.new
    WHERE len(list_intersect(a.terms, b.terms)) >= 0.25 * least(len(a.terms), len(b.terms))
)
SELECT p.old, p.new, o.text AS old_text, n.text AS new_text, o.key AS old_key, n.key AS new_key
FROM (SELECT *, false AS swapped FROM alike UNION ALL SELECT *, true FROM swaps) p
JOIN short o ON o.version = p.old
JOIN short n ON n.version = p.new
WHERE o.hash <> n.hash AND o.channel = n.channel
    -- Skills are often written to one pattern, and two names are two jobs, unless they differ only as versions do.
    AND (p.swapped OR o.channel <> 'skill' OR _job_name(o.key) = _job_name(n.key));
