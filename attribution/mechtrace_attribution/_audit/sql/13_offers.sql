-- What each run was offered, and the calls to judge against it.

CREATE VIEW _offer_spans AS
SELECT run_id, trace_id, span_id, start_ns,
    coalesce(
        attributes ->> '$."mechtrace.catalogue"', attributes ->> '$."gen_ai.tool.definitions"', to_json(_tool_definitions(attributes))::VARCHAR, offered
    ) AS definitions
FROM _spans
WHERE run_id IS NOT NULL AND (offered IS NOT NULL OR regexp_matches(attributes, 'mechtrace\.catalogue|tool\.definitions|tool\.json_schema')) AND definitions IS NOT NULL;

-- An offer that repeats the one before it is left out.
CREATE TABLE _offers AS
SELECT o.*, r.scope, row_number() OVER (PARTITION BY run_id ORDER BY o.start_ns, o.span_id) AS n
FROM (
    SELECT run_id, trace_id, span_id, start_ns, hash(definitions) AS offer
    FROM _offer_spans
    QUALIFY offer IS DISTINCT FROM lag(offer) OVER (PARTITION BY run_id ORDER BY start_ns, span_id)
) o JOIN _runs r USING (run_id);

CREATE TABLE _run_offers AS SELECT run_id, scope, list(offer ORDER BY n) AS offers FROM _offers GROUP BY ALL;

-- Each distinct offer once.
CREATE VIEW _definitions AS SELECT DISTINCT ON (offer) hash(definitions) AS offer, definitions FROM _offer_spans WHERE EXISTS (FROM _offers);

-- Calls that are alike in all that they are judged by share a `question`.
CREATE TABLE _tool_calls AS
WITH
calls AS MATERIALIZED (
    SELECT run_id, trace_id, span_id, parent_id, scope, start_ns, end_ns, failed, tool_name AS tool, tool_arguments AS arguments,
        attributes ->> '$."mechtrace.tool.schema"' AS own_schema, attributes ->> '$."mechtrace.guard"' AS guard
    FROM _spans
    WHERE tool_name IS NOT NULL AND NOT unjudged AND (run_id IN (SELECT run_id FROM _run_offers) OR own_schema IS NOT NULL)
)
SELECT c.* REPLACE (coalesce(x.scope, c.scope, 'default') AS scope), r.offers, coalesce(o.n, len(r.offers)) AS offered,
    EXISTS (FROM calls p WHERE p.trace_id = c.trace_id AND p.span_id = c.parent_id) AS nested,
    hash(r.offers, offered, c.tool, c.arguments, c.own_schema) AS question
FROM calls c
LEFT JOIN _run_offers r USING (run_id)
LEFT JOIN _runs x USING (run_id)
ASOF LEFT JOIN (SELECT run_id, start_ns, max(n) AS n FROM _offers GROUP BY ALL) o ON o.run_id = c.run_id AND o.start_ns <= c.start_ns
-- A traced function behind a traced call is the same call.
WHERE NOT EXISTS (FROM calls p WHERE p.trace_id = c.trace_id AND p.span_id = c.parent_id AND p.tool = c.tool);

CREATE VIEW _skill_texts AS
SELECT v.version, v.version_id, v.scope, v.since_ns, c.text, try(from_json(s.attributes -> '$."mechtrace.skill.tools"', '["VARCHAR"]')) AS declared
FROM _versions v JOIN _events e USING (event) JOIN _known s USING (trace_id, span_id) LEFT JOIN _contents c USING (version)
WHERE v.channel = 'skill';
