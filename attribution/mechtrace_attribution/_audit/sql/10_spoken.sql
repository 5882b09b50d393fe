-- The terms of what runs said and were told. That is most of a store's text, so it is only skimmed
-- for the terms that were stored. The rules then read the few passages that they have reason to suspect.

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
lexicon AS (SELECT token, unnest(_terms_of({token: token})).term AS term FROM (SELECT DISTINCT token FROM tokens))
SELECT passage, code
FROM pieces JOIN (SELECT DISTINCT piece, hash(term) AS code FROM tokens JOIN lexicon USING (token) SEMI JOIN stored USING (term)) USING (piece);

-- The acts that may have an old value in them, or the new value that took its place.
CREATE TABLE _act_terms AS
WITH wanted AS (SELECT DISTINCT scope, hash(term) AS code, term FROM (SELECT scope, unnest([term, new_term]) AS term FROM _old_values))
SELECT DISTINCT a.act, a.run_id, a.at_ns, s.scope, w.term
FROM (FROM _skimmed SEMI JOIN wanted USING (code)) k
JOIN _acts a ON a.act = k.passage JOIN _scope_runs s USING (run_id) JOIN wanted w USING (scope, code);

-- The inputs and tool results that may have told such a run the value.
CREATE TABLE _supplied_terms AS
SELECT DISTINCT s.supply, s.run_id, s.at_ns, t.term
FROM (FROM _skimmed WHERE code IN (SELECT hash(term) FROM _act_terms)) k
JOIN _supplies s ON -2 * s.supply = k.passage
JOIN (SELECT DISTINCT run_id, term FROM _act_terms) t ON t.run_id = s.run_id AND hash(t.term) = k.code;

CREATE VIEW _failed_inputs AS SELECT run_id, text FROM _supplies WHERE is_input AND run_id IN (SELECT run_id FROM _runs WHERE failed);
CREATE VIEW _failed_texts AS SELECT DISTINCT text FROM _failed_inputs;
CREATE TABLE _asked_terms AS
SELECT run_id, term, max(grade) AS grade FROM _failed_inputs JOIN _terms_in('_failed_texts') ON passage = hash(text) GROUP BY ALL;
