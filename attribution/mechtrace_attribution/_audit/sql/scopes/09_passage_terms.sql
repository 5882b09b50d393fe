-- `_passage_terms` has one row for each stored term in something that a run said or was told. That is much
-- text, so no other terms are looked for. The rules then read the few passages that they have reason to suspect.

CREATE VIEW _passages AS
SELECT action AS passage, run_id, at_ns, 'action' AS role, text FROM _actions
UNION ALL SELECT -2 * input_id, run_id, at_ns, if(is_input, 'input', 'result'), text FROM _inputs_and_results;

CREATE TABLE _passage_terms AS FROM _terms_among('_passages', '_version_terms');

-- The actions that may have an old value in them, or the new value that took its place.
CREATE TABLE _action_terms AS
WITH wanted AS (SELECT DISTINCT scope, hash(term) AS code, term FROM (SELECT scope, unnest([term, new_term]) AS term FROM _old_values))
SELECT DISTINCT a.action, a.run_id, a.at_ns, s.scope, w.term
FROM (FROM _passage_terms SEMI JOIN wanted USING (code)) k
JOIN _actions a ON a.action = k.passage JOIN _scope_runs s USING (run_id) JOIN wanted w USING (scope, code);

-- The inputs and tool results that may have told such a run the value.
CREATE TABLE _input_terms AS
SELECT DISTINCT s.input_id, s.run_id, s.at_ns, t.term
FROM (FROM _passage_terms WHERE code IN (SELECT hash(term) FROM _action_terms)) k
JOIN _inputs_and_results s ON -2 * s.input_id = k.passage
JOIN (SELECT DISTINCT run_id, term FROM _action_terms) t ON t.run_id = s.run_id AND hash(t.term) = k.code;

CREATE VIEW _failed_inputs AS SELECT run_id, text FROM _inputs_and_results WHERE is_input AND run_id IN (SELECT run_id FROM _runs WHERE failed);
CREATE VIEW _failed_texts AS SELECT DISTINCT text FROM _failed_inputs;
CREATE TABLE _asked_terms AS
SELECT run_id, term, max(grade) AS grade FROM _failed_inputs JOIN _terms_in('_failed_texts') ON passage = hash(text) GROUP BY ALL;
