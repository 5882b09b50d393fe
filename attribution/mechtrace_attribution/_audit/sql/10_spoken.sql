-- The terms of what runs said and were told. That is most of a store's text, so all of it is only
-- skimmed, and the few runs that a rule has reason to suspect are then read closely.

CREATE VIEW _passages AS
SELECT act AS passage, run_id, at_ns, 'act' AS role, text FROM _acts
UNION ALL SELECT -2 * supply, run_id, at_ns, if(is_input, 'input', 'result'), text FROM _supplies
UNION ALL SELECT -2 * prompt - 1, run_id, start_ns, 'prompt', text FROM _unquoting_prompts;

-- A term's code is its hash. Splitting at spaces is quick, so only distinct pieces meet the tokenizer.
CREATE TABLE _skimmed AS
WITH
pieces AS NOT MATERIALIZED (SELECT passage, unnest(string_split(text, ' ')) AS piece FROM _passages),
stored AS MATERIALIZED (SELECT DISTINCT term FROM _version_terms),
tokens AS MATERIALIZED (
    SELECT * FROM (SELECT piece, unnest(regexp_extract_all(piece, getvariable('token'))) AS token FROM (SELECT DISTINCT piece FROM pieces))
    -- Most distinct tokens are ids, and one with a digit is its own term.
    WHERE NOT regexp_full_match(token, '[[:ascii:]]*\d[[:ascii:]]*') OR lower(token) IN (FROM stored)
),
lexicon AS (SELECT token, unnest(_terms_of(token)).term AS term FROM (SELECT DISTINCT token FROM tokens))
SELECT passage, code
FROM pieces JOIN (SELECT DISTINCT piece, hash(term) AS code FROM tokens JOIN lexicon USING (token) SEMI JOIN stored USING (term)) USING (piece);

-- The acts with an old value in them, and those with the new value that took its place.
CREATE TABLE _suspect_acts AS
WITH
values AS (
    SELECT t.change, t.side, hash(t.term) AS code, u.scope, u.at_ns, u.run_id
    FROM _change_terms t JOIN _updates u USING ("update")
    WHERE t.side = 'old' OR (t.side = 'new' AND t.is_first)
),
said AS MATERIALIZED (
    SELECT a.act, a.run_id, a.at_ns, s.scope, k.code
    FROM (FROM _skimmed SEMI JOIN values USING (code)) k JOIN _acts a ON a.act = k.passage JOIN _scope_runs s USING (run_id)
),
late AS MATERIALIZED (
    SELECT s.*
    FROM said s JOIN (
        SELECT scope, code, min(at_ns) AS ns, if(count(*) = 1, min(run_id), NULL) AS updater FROM values WHERE side = 'old' GROUP BY scope, code
    ) o USING (scope, code)
    WHERE s.at_ns > o.ns AND s.run_id IS DISTINCT FROM o.updater
),
suspected AS (SELECT change FROM values SEMI JOIN late USING (scope, code) WHERE side = 'old')
SELECT act FROM late
UNION
SELECT act FROM said SEMI JOIN (FROM values SEMI JOIN suspected USING (change) WHERE side = 'new') USING (scope, code);

CREATE TABLE _close_acts AS SELECT act, run_id, at_ns, text, _asserted(text) AS claim FROM _acts SEMI JOIN _suspect_acts USING (act);
CREATE TABLE _close_supplies AS
FROM _supplies WHERE run_id IN (SELECT run_id FROM _close_acts) OR (is_input AND run_id IN (SELECT run_id FROM _runs WHERE failed));

CREATE VIEW _close_texts AS SELECT unnest([text, claim]) AS text FROM _close_acts UNION SELECT text FROM _close_supplies;
CREATE TABLE _close_terms AS FROM _terms_in('_close_texts');

CREATE TABLE _supplied_terms AS
SELECT s.run_id, t.term, min(s.at_ns) AS at_ns, min(s.at_ns) FILTER (s.is_input) AS input_ns, max(t.grade) FILTER (s.is_input) AS grade
FROM _close_supplies s JOIN _close_terms t ON t.passage = hash(s.text)
GROUP BY ALL;

-- `supplied`: the run had been told this term by then, so saying it shows nothing about memory.
CREATE TABLE _act_terms AS
SELECT a.act, a.run_id, a.at_ns, t.term, c.term IS NOT NULL AS asserted, coalesce(s.at_ns <= a.at_ns, false) AS supplied
FROM _close_acts a
JOIN _close_terms t ON t.passage = hash(a.text)
LEFT JOIN _close_terms c ON c.passage = hash(a.claim) AND c.term = t.term
LEFT JOIN _supplied_terms s ON s.run_id = a.run_id AND s.term = t.term;
