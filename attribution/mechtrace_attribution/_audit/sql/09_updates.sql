-- Updates, the old value that each did away with, and the copies in which that value lives on.
-- `_disagreements` holds the rows of `_candidates` that text/disagreement.py accepted.

-- These keep the work linear. docs/inferred.md lists them among what the rules miss.
CREATE MACRO _most_changed_sentences() AS 40;
CREATE MACRO _most_holders() AS 50;
CREATE MACRO _latest_updates_copied() AS 3;

CREATE TABLE _updates AS
WITH pairs AS (
    SELECT o.version AS old, n.version AS new, false AS is_conflict
    FROM _versions o JOIN _versions n ON n.event = o.end_event AND n.artifact = o.artifact
    WHERE o.ended_by = 'replaced' AND o.end_sure
    UNION
    SELECT o.version, n.version, false
    FROM _versions o
    JOIN (SELECT artifact, event FROM _changes WHERE op = 'retire') r ON r.artifact = o.artifact AND r.event = o.end_event
    JOIN (FROM _versions WHERE traced QUALIFY count(*) OVER (PARTITION BY event) <= 20) n ON n.event = o.end_event
    UNION
    SELECT d.old, d.new, NOT coalesce(o.ended_by = 'deleted' AND o.end_run_id = n.run_id, false)
    FROM _disagreements d JOIN _versions o ON o.version = d.old JOIN _versions n ON n.version = d.new
)
SELECT
    row_number() OVER (ORDER BY n.since_ns, p.old, p.new) AS "update", p.*, o.scope, o.artifact, n.artifact AS new_artifact,
    n.event, n.run_id, n.host, n.since_ns AS at_ns, o.since_ns AS old_since_ns, least(o.until_ns, n.until_ns) AS both_until_ns
FROM pairs p JOIN _versions o ON o.version = p.old JOIN _versions n ON n.version = p.new
WHERE o.channel <> 'session' AND p.old IN (SELECT version FROM _contents) AND p.new IN (SELECT version FROM _contents);

-- A change is a sentence of the old version and the one of the new that took its place. Its terms are
-- the old value, the new value, or the subject that both share.
CREATE TABLE _change_terms AS
WITH
old_terms AS MATERIALIZED (
    SELECT u."update", s.*, coalesce(n.asserted, false) AS kept
    FROM _updates u JOIN _sentence_terms s ON s.version = u.old LEFT JOIN _version_terms n ON n.version = u.new AND n.term = s.term
    WHERE s.asserted
    QUALIFY NOT bool_and(kept) OVER (PARTITION BY u."update", s.sentence)
),
new_terms AS MATERIALIZED (
    SELECT u."update", s.*, o.term IS NOT NULL AS kept
    FROM _updates u JOIN _sentence_terms s ON s.version = u.new LEFT JOIN _version_terms o ON o.version = u.old AND o.term = s.term
    WHERE s.asserted
    QUALIFY NOT bool_and(kept) OVER (PARTITION BY u."update", s.sentence)
),
old_sentences AS (SELECT "update", sentence, list(term) AS terms FROM old_terms GROUP BY "update", sentence QUALIFY count(*) OVER (PARTITION BY "update") <= _most_changed_sentences()),
new_sentences AS (SELECT "update", sentence, list(term) AS terms FROM new_terms GROUP BY "update", sentence QUALIFY count(*) OVER (PARTITION BY "update") <= _most_changed_sentences()),
lone AS (SELECT version FROM _sentences GROUP BY version HAVING count(*) = 1),
-- Text that was only dropped has no sentence in its place.
paired AS MATERIALIZED (
    SELECT ("update" << 16) + o.sentence AS change, "update", o.sentence AS old_sentence, n.sentence AS new_sentence,
        len(list_intersect(o.terms, n.terms)) / least(len(o.terms), len(n.terms)) AS overlap
    FROM old_sentences o JOIN new_sentences n USING ("update") JOIN _updates u USING ("update")
    WHERE overlap >= 0.3 OR (u.old IN (FROM lone) AND u.new IN (FROM lone))
    QUALIFY row_number() OVER (PARTITION BY "update", o.sentence ORDER BY overlap DESC, n.sentence) = 1
),
sides AS (
    SELECT p.change, p."update", if(t.kept, 'subject', 'old') AS side, t.term, t.word, t.grade, t.position,
        regexp_extract(s.text, '(?: is| are|:) ?(?:\w+ ){0,3}"?(\w+)\W*$', 1) = t.word AS ends_a_state
    FROM paired p JOIN old_terms t ON t."update" = p."update" AND t.sentence = p.old_sentence
    JOIN _sentences s ON s.version = t.version AND s.sentence = t.sentence
    UNION ALL
    SELECT p.change, p."update", 'new', t.term, t.word, t.grade, t.position, false
    FROM paired p JOIN new_terms t ON t."update" = p."update" AND t.sentence = p.new_sentence
    WHERE NOT t.kept
),
-- Of what differs, the most particular terms are the value: identifiers weigh 4, numbers 3, names 2
-- and ordinary words 0. A pair of Han characters that reaches
-- into the unchanged text beside it counts for least.
weighed AS (
    SELECT s.*,
        CASE
            WHEN s.grade > 0 THEN 2 * s.grade
            WHEN regexp_matches(s.term, '^\d') THEN 3
            WHEN regexp_matches(s.term, '^\p{Han}{2}$') THEN -contains(c.text, s.term[1])::INT - contains(c.text, s.term[2])::INT
            ELSE 0
        END AS weight
    FROM sides s JOIN _updates u USING ("update") JOIN _contents c ON c.version = if(s.side = 'old', u.new, u.old)
),
measured AS (
    SELECT *, max(weight) OVER (PARTITION BY change, side) AS top,
        max(weight) FILTER (side = 'old') OVER w AS old_top,
        max(weight) FILTER (side = 'subject') OVER w AS subject_top,
        -- As in "order 1001 is pending".
        bool_or(side = 'old' AND ends_a_state) OVER w AS is_state,
        -- Names that stand side by side are one value.
        if(grade > 0, position // 64 - row_number() OVER (PARTITION BY change, side, grade > 0 ORDER BY position), NULL) AS stretch
    FROM weighed
    WINDOW w AS (PARTITION BY change)
)
SELECT change, "update", side, term, word, grade, count(*) OVER (PARTITION BY change, side, if(side = 'subject', NULL, stretch)) AS terms,
    position = min(position) OVER (PARTITION BY change, side) AS is_first
FROM measured
WHERE (side = 'subject' OR weight = top OR weight >= 2)
    -- A rewording: only ordinary words changed, around a number or identifier that stayed.
    AND NOT (old_top <= 0 AND coalesce(subject_top, 0) >= 3 AND NOT is_state);

-- The old values. One that many artifacts have had, such as "pending", points to none of them.
CREATE TABLE _old_values AS
SELECT t.*, u.* EXCLUDE ("update"), count(*) OVER (PARTITION BY t.change) AS all_terms
FROM _change_terms t JOIN _updates u USING ("update")
WHERE t.side = 'old'
QUALIFY count(DISTINCT u.artifact) OVER (PARTITION BY u.scope, t.term) <= _most_holders();

-- Whether some of a value's terms amount to the value.
CREATE MACRO _is_the_value(matched, terms, grade) AS grade = 2 OR matched >= 0.66 * terms;

-- When each value was held again, by the updated artifact or its successor.
CREATE TABLE _comebacks AS
SELECT DISTINCT t.artifact, t.term, v.since_ns
FROM _version_terms t JOIN _versions v USING (version)
WHERE t.asserted AND t.term IN (SELECT term FROM _old_values);

CREATE VIEW _near_comebacks AS
SELECT c.* REPLACE (t.term AS effect)
FROM _near_changes c
JOIN (
    SELECT DISTINCT t.artifact, v.hash, t.term FROM _version_terms t JOIN _versions v USING (version)
    WHERE t.asserted AND t.term IN (SELECT term FROM _old_values)
) t ON t.artifact = c.artifact AND t.hash = c.effect;

-- Other versions that hold an old value, and whether they are about its subject.
CREATE TABLE _holders AS
WITH
latest AS (FROM _old_values QUALIFY dense_rank() OVER (PARTITION BY artifact, term ORDER BY "update" DESC) <= _latest_updates_copied()),
holding AS MATERIALIZED (
    SELECT o.change, o."update", o.old, t.version, t.channel, list(o.word ORDER BY o.word) AS words,
        count(*) >= 0.66 * max(o.all_terms) OR t.channel = 'skill' AS has_most
    FROM latest o JOIN _version_terms t USING (scope, term)
    WHERE t.asserted AND t.holders <= _most_holders() AND t.artifact NOT IN (o.artifact, o.new_artifact)
    GROUP BY o.change, o."update", o.old, t.version, t.channel
    HAVING _is_the_value(count(*), max(o.terms), max(o.grade))
),
known AS (SELECT version, term FROM _version_terms UNION SELECT version, term FROM _key_terms),
compared AS (
    SELECT h.change, h.version,
        count(k.term) FILTER (c.side = 'subject') AS shared,
        count(*) FILTER (c.side = 'subject') AS subject_terms,
        bool_or(k.term IS NOT NULL AND c.is_first) FILTER (c.side = 'subject') AS has_first,
        -- "Service s2" is not "service s1", nor "Ann's desk" "Bo's desk".
        bool_or(k.term IS NULL) FILTER (c.side = 'subject' AND (regexp_matches(c.term, '\d') OR (c.grade = 1 AND h.channel = 'memory' AND c.word <> upper(c.word)))) AS lacks_name,
        bool_and(k.term IS NOT NULL) FILTER (c.side = 'new') AS has_new
    FROM holding h JOIN _change_terms c USING (change) LEFT JOIN known k ON k.version = h.version AND k.term = c.term
    GROUP BY ALL
),
by_key AS (
    SELECT h.change, h.version, bool_and(k.term IS NOT NULL) AS has_key
    FROM holding h JOIN _key_terms o ON o.version = h.old LEFT JOIN known k ON k.version = h.version AND k.term = o.term
    GROUP BY ALL
),
-- "Her sister works at Acme" is about someone else.
other_people AS (
    SELECT h.change, h.version
    FROM holding h JOIN _version_terms t USING (version) ANTI JOIN _version_terms o ON o.version = h.old AND o.term = t.term
    WHERE h.channel = 'memory' AND t.term IN (SELECT unnest(getvariable('relations')))
)
SELECT h.*, c.has_new,
    (coalesce(c.has_first AND c.shared >= least(2, c.subject_terms / 2), false) OR (coalesce(k.has_key, false) AND c.subject_terms < 2))
        AND h.has_most AND c.lacks_name IS NOT TRUE
        AND (h.change, h.version) NOT IN (SELECT (change, version) FROM other_people) AS same_subject
FROM holding h JOIN compared c USING (change, version) LEFT JOIN by_key k USING (change, version);
