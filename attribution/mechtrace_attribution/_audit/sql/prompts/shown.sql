-- `_unseen` has one row for each memory that no traced read of another run returned, and `_unsearched_runs` one for each
-- run that called a model and did not search such a memory's store. A framework that is not traced may have done that.

CREATE MACRO _unquoted(text) AS replace(text, '\"', '"');

CREATE TABLE _unseen AS
SELECT v.version, v.place, v.scope, v.run_id, v.since_ns, least(e.end_ns, v.lapsed_ns, _never()) AS until_ns,
    left(trim(_prose(_main_text(t.content)), ' .' || chr(10)), 300) AS text
FROM _traced v JOIN _events w USING (event) JOIN _texts t USING (trace_id, span_id, item) LEFT JOIN _events e ON e.event = v.end_event
WHERE v.channel = 'memory' AND v.words >= 3 AND w.scope_known AND length(text) >= 12
    AND NOT EXISTS (
        FROM _returned h ANTI JOIN (FROM _events WHERE inferred) USING (event) WHERE h.place = v.place AND h.hash = v.hash AND h.run_id IS DISTINCT FROM v.run_id
    );

CREATE TABLE _unsearched_runs AS
SELECT r.run_id, p.place
FROM (SELECT scope, place, min(since_ns) AS ns FROM _unseen GROUP BY scope, place QUALIFY count(*) OVER (PARTITION BY scope) <= 20) p
JOIN _scope_runs r ON r.scope = p.scope AND r.end_ns > p.ns
WHERE r.run_id IN (SELECT run_id FROM _spans WHERE kind = 'llm') AND r.run_id NOT IN (FROM _intervened_runs)
    AND NOT EXISTS (FROM _events e WHERE e.run_id = r.run_id AND e.place = p.place AND e.is_read AND e.key IS NULL);

CREATE VIEW _unsearched_prompts AS
SELECT run_id, trace_id, span_id, start_ns, host, _unquoted(_prose(concat_ws(
    chr(10), attributes ->> '$."gen_ai.system_instructions"', _messages_sent(input, third_party, prompt, attributes)
))) AS text
FROM _source SEMI JOIN _unsearched_runs USING (run_id)
WHERE kind = 'llm';
