-- `_updates` has one row for each version that took the place of another. The other tables have the old
-- values that each did away with, and the versions in which those values live on.
-- `_disagreements` holds the rows of `_candidates` that text/disagreement.py accepted, and `_judged` is made by entry_tables.py.
-- `_replacements` and `_copies_in` are in text/functions.py.

-- For an update that a judge found: who that was, and what a finding that rests on it adds to its sentence.
CREATE MACRO _judge_of(pair) AS if(pair IS NULL, NULL, getvariable('judge'));
CREATE MACRO _judged_by(pair, score) AS ' (judge: ' || _judge_of(pair) || ', ' || least(floor(score * 100), 99)::INT || '% sure)';

CREATE TABLE _updates AS
WITH
edits AS MATERIALIZED (
    SELECT o.version AS old, n.version AS new, n.run_id
    FROM _versions o JOIN _versions n ON n.event = o.end_event AND n.artifact = o.artifact
    WHERE o.ended_by = 'replaced' AND o.end_sure
),
-- A user may keep two projects apart. Their namespaces disagree only if some run asks for both by name.
asked AS MATERIALIZED (SELECT DISTINCT run_id, scope, own_scope FROM _links WHERE NOT names_scope AND scope IN (SELECT home FROM _homes)),
meeting AS (SELECT DISTINCT (a.own_scope, b.own_scope) FROM asked a JOIN asked b USING (run_id, scope)),
pairs AS (
    SELECT old, new, false AS is_conflict FROM edits
    UNION
    -- One edit takes an entry out, and the same run's next puts one in.
    SELECT a.old, b.new, false
    FROM edits a JOIN edits b ON b.old = a.new AND b.run_id = a.run_id
    JOIN _contents o ON o.version = a.old JOIN _contents m ON m.version = a.new
    WHERE m.length < o.length AND contains(o.text, chr(10))
    UNION
    SELECT o.version, n.version, false
    FROM _versions o
    JOIN (SELECT artifact, event FROM _changes WHERE op = 'retire') r ON r.artifact = o.artifact AND r.event = o.end_event
    JOIN (FROM _versions WHERE traced QUALIFY count(*) OVER (PARTITION BY event) <= 20) n ON n.event = o.end_event
    UNION
    SELECT d.old, d.new, NOT coalesce(o.ended_by = 'deleted' AND o.end_run_id = n.run_id, false)
    FROM _disagreements d ANTI JOIN _judged USING (old, new) JOIN _versions o ON o.version = d.old JOIN _versions n ON n.version = d.new
)
SELECT
    row_number() OVER (ORDER BY n.since_ns, p.old, p.new, p.pair, p.about) AS "update", p.* EXCLUDE (until_ns), o.scope, o.channel, o.artifact, o.key, n.artifact AS new_artifact,
    n.event, n.run_id, n.host, n.since_ns AS at_ns, o.since_ns AS old_since_ns, coalesce(p.until_ns, least(o.until_ns, n.until_ns)) AS both_until_ns
FROM (FROM pairs UNION ALL BY NAME FROM _judged WHERE score > 0) p JOIN _versions o ON o.version = p.old JOIN _versions n ON n.version = p.new
WHERE o.channel <> 'session' AND p.old IN (SELECT version FROM _contents) AND p.new IN (SELECT version FROM _contents)
    AND (NOT p.is_conflict OR o.own_scope = n.own_scope OR (o.own_scope, n.own_scope) IN (FROM meeting));

-- One row for each value that an update replaced. `term` is the word by which the value is looked up.
-- A value that over 50 artifacts have had, such as "pending", points to none of them.
CREATE TABLE _old_values AS
WITH found AS MATERIALIZED (
    SELECT u.* EXCLUDE (entry, other_entry, versions),
        _replacements({old: coalesce(u.entry, o.text), new: coalesce(u.other_entry, n.text), key: u.key, is_judged: u.pair IS NOT NULL})
        -- An entry that was reworded leaves no old value if its file still has that value elsewhere.
        .list_filter(lambda one: u.pair IS NULL OR u.is_conflict OR NOT contains(replace(n.text, u.other_entry, ''), one.value)) AS replaced
    FROM _updates u JOIN _contents o ON o.version = u.old JOIN _contents n ON n.version = u.new
)
SELECT ("update" << 20) + n AS change, * EXCLUDE (n), lower(what.value) AS value, what.term, what.new_term
FROM (SELECT * EXCLUDE (replaced), generate_subscripts(replaced, 1) AS n, unnest(replaced) AS what FROM found)
QUALIFY count(DISTINCT artifact) OVER (PARTITION BY scope, lower(what.value)) <= 50;

-- Whether a text that has a value's term has all of the value.
CREATE MACRO _has_value(text, value) AS regexp_full_match(value, '[a-z]+') OR contains(lower(text), value);

-- Every version of the scope that states an old value.
CREATE TABLE _versions_with_old_values AS
SELECT DISTINCT c.scope, o.value, c.version, c.artifact, c.channel
FROM (SELECT DISTINCT scope, value, term FROM _old_values) o
JOIN (
    SELECT version, claim, term FROM _sentences JOIN (FROM _terms SEMI JOIN _old_values USING (term)) ON passage = hash(claim)
) s USING (term)
JOIN _contents c ON c.version = s.version AND c.scope = o.scope
WHERE _has_value(s.claim, o.value);

-- When each old value was held again, by the artifact that took its place.
CREATE TABLE _restored_values AS
SELECT h.artifact, h.value, v.hash, v.since_ns
FROM _versions_with_old_values h JOIN _versions v USING (version)
WHERE (h.artifact, h.value) IN (SELECT (new_artifact, value) FROM _old_values)
    -- A file that has both entries never lost the value.
    AND (version, h.value) NOT IN (SELECT (unnest(u.versions), o.value) FROM _old_values o JOIN _updates u USING ("update") WHERE u.is_conflict);

CREATE VIEW _near_restored_values AS
SELECT c.* REPLACE (b.value AS effect)
FROM _near_changes c JOIN (SELECT DISTINCT artifact, hash, value FROM _restored_values) b ON b.artifact = c.artifact AND b.hash = c.effect;

-- The other items that held an old value at its update or later. `entry` is the sentence that gives it to
-- the same subject, if one does. To keep the work linear, this looks only at an artifact's last three
-- updates away from a value, and at no value that over 50 artifacts hold.
CREATE TABLE _old_value_holders AS
WITH
latest AS (FROM _old_values QUALIFY dense_rank() OVER (PARTITION BY artifact, value ORDER BY "update" DESC) <= 3),
rare AS (FROM _versions_with_old_values QUALIFY count(DISTINCT artifact) FILTER (channel <> 'session') OVER (PARTITION BY scope, value) <= 50),
held AS MATERIALIZED (
    SELECT o.change, o."update", o.what, h.version,
        -- History is no copy. Skills are often written to one pattern, each with small numbers of its own.
        h.channel <> 'session' AND NOT _is_diary(v.key) AND NOT (h.channel = 'skill' AND o.channel = 'skill' AND o.what.rarity = 0) AS may_be_copy
    FROM latest o JOIN rare h USING (scope, value) JOIN _versions v ON v.version = h.version
    WHERE h.artifact NOT IN (o.artifact, o.new_artifact) AND (v.until_ns > o.at_ns OR h.channel = 'session')
),
judged AS MATERIALIZED (
    SELECT version, changes, _copies_in({content: c.text, key: v.key, changes: list_transform(changes, lambda one: one.what)}) AS entries
    FROM (SELECT version, list({change: change, what: what}) AS changes FROM held WHERE may_be_copy GROUP BY version)
    JOIN _contents c USING (version) JOIN _versions v USING (version)
)
SELECT change, "update", version, entry
FROM held LEFT JOIN (SELECT version, unnest(changes).change AS change, unnest(entries) AS entry FROM judged) USING (change, version);
