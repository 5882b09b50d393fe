-- Each table has one row for each text that the inferred rules read: what was stored, what runs were told, and what they did.

CREATE MACRO _is_short(length) AS length <= 400;
-- A note for one day, such as memory/2026-03-01.md. It says what was so on that day, and nobody need open it again.
CREATE MACRO _is_diary(key) AS regexp_matches(key, getvariable('diary'));

-- The runs that stand for a memory store as it was imported. Nothing is known about what read it.
CREATE TABLE _snapshots AS
SELECT run_id, scope FROM _runs
WHERE (labels ->> 'snapshot') IS NOT NULL AND run_id IN (SELECT run_id FROM _spans WHERE revision IS NOT NULL)
    -- A pruned run has no labels, but keeps the id that the importer gave it.
    OR pruned AND regexp_matches(run_id, '-from-[0-9a-f]{8}$');

CREATE MACRO _sentences_in(text) AS regexp_split_to_array(text, '\n|[.!?;]\s|。|,"');
CREATE MACRO _asserted(text) AS if(
    regexp_matches(text, getvariable('outdated_after')),
    regexp_replace(text, getvariable('outdated'), ' ', 'g'),
    regexp_replace(text, getvariable('denied'), ' ', 'g')
);
CREATE MACRO _without_json_keys(text) AS regexp_replace(text, '"[\w-]+" ?:', ' ', 'g');

-- A text that was cut is left out, since what is missing from it would look like a change.
CREATE TABLE _contents AS
SELECT v.version, v.scope, v.channel, v.artifact, t.content AS text, length(t.content) AS length, strlen(t.content) AS bytes
FROM _versions v JOIN _events e USING (event) JOIN _texts t USING (trace_id, span_id, item)
WHERE v.hash IS NOT NULL AND t.content IS NOT NULL
-- Text that masking has left blank, or made the same as another version's, is as good as none.
WINDOW same_text AS (PARTITION BY v.artifact, hash(t.content))
QUALIFY v.hash = left(sha256(t.content), 16)
    OR (regexp_matches(_prose(t.content), '[\pL\pN]') AND min(v.hash) OVER same_text = max(v.hash) OVER same_text);
CREATE TABLE _cut_versions AS SELECT version, scope FROM _contents WHERE _is_cut(text);
DELETE FROM _contents WHERE _is_cut(text);

-- `claim` is the sentence without what it calls outdated. A JSON object's fields are its sentences.
CREATE TABLE _sentences AS
WITH parts AS MATERIALIZED (SELECT version, unnest(_sentences_in(_prose(_values_in(text)))) AS text FROM _contents)
SELECT version, text, claim
FROM parts JOIN (SELECT text, _asserted(text) AS claim FROM (SELECT DISTINCT text FROM parts WHERE text <> '')) USING (text);

-- Tool calls that only wrap a read or write: their arguments and results are memory's own.
CREATE TABLE _wrappers AS
WITH
events AS MATERIALIZED (SELECT run_id, parent_id, start_ns, end_ns FROM _spans WHERE _is_read(kind) OR _is_write(kind)),
tools AS MATERIALIZED (SELECT run_id, span_id, start_ns, end_ns, third_party FROM _spans WHERE kind = 'tool'),
above AS MATERIALIZED (
    SELECT e.* EXCLUDE (parent_id), unnest([e.parent_id, p.parent_id]) AS span_id
    FROM events e LEFT JOIN (SELECT run_id, span_id, parent_id FROM _spans) p ON p.run_id = e.run_id AND p.span_id = e.parent_id
),
-- Another library's span of a tool may not be the parent of what the tool does. The last to begin around it is taken.
beside AS (
    SELECT e.run_id, unnest(t.spans) AS span_id
    FROM (FROM events ANTI JOIN (FROM above SEMI JOIN tools USING (run_id, span_id)) USING (run_id, start_ns, end_ns)) e
    ASOF JOIN (SELECT run_id, start_ns, max(end_ns) AS end_ns, list(span_id) AS spans FROM tools WHERE third_party GROUP BY ALL) t
        ON t.run_id = e.run_id AND t.start_ns <= e.start_ns
    WHERE t.end_ns >= e.end_ns
)
SELECT run_id, span_id FROM tools SEMI JOIN (SELECT run_id, span_id FROM above UNION ALL FROM beside) USING (run_id, span_id);

CREATE TABLE _runs_with_text AS
SELECT run_id FROM (SELECT scope, run_id FROM _scope_runs UNION ALL SELECT scope, run_id FROM _links WHERE names_scope)
WHERE scope IN (SELECT scope FROM _contents)
-- An answer may promise to remember in a scope where nothing was ever stored.
UNION SELECT run_id FROM _spans WHERE (is_root OR kind = 'step') AND run_id IS NOT NULL AND regexp_matches(left(output, 2000), getvariable('may_promise'));

CREATE VIEW _turns_and_tool_calls AS
SELECT s.*, (s.is_root AND NOT _is_read(s.kind) AND NOT _is_write(s.kind)) OR (s.kind = 'step' AND s.revision IS NOT NULL) AS is_turn,
    s.kind = 'tool' AND (w.span_id IS NULL OR s.revision IS NOT NULL) AS is_tool
FROM _spans s LEFT JOIN _wrappers w ON w.run_id = s.run_id AND w.span_id = s.span_id
WHERE (s.is_root OR s.kind IN ('tool', 'step')) AND s.run_id IN (FROM _runs_with_text);

-- What a run did: its tools' arguments, and its output or that of each imported turn.
CREATE TABLE _actions AS
SELECT row_number() OVER (ORDER BY at_ns, is_root, span_id) AS action, *, _prose(_without_json_keys(shown)) AS text
FROM (
    SELECT run_id, trace_id, span_id, kind, host, is_root, if(is_tool, tool_name, NULL) AS tool, if(is_tool, start_ns, end_ns) AS at_ns,
        if(is_tool, coalesce(tool_arguments, attributes ->> '$."input.value"'), coalesce(output, attributes ->> '$."output.value"')) AS shown
    FROM _turns_and_tool_calls
    WHERE is_tool OR is_turn
    -- An imported run's output repeats its last turn's.
    QUALIFY NOT (is_root AND revision IS NOT NULL AND count(*) FILTER (is_turn) OVER (PARTITION BY run_id) > 1)
)
WHERE _has_text(shown);

-- What a run was told by anything but memory: its input, what its harness added, and the results of ordinary tools.
CREATE TABLE _inputs_and_results AS
SELECT row_number() OVER () AS input_id, run_id, trace_id, span_id, parent_id, name, tool, is_turn AS is_input, at_ns, _prose(told) AS text, _is_cut(told) AS is_cut
FROM (
    SELECT run_id, trace_id, span_id, parent_id, name, if(is_tool, coalesce(tool_name, name), NULL) AS tool, is_turn, if(is_tool, end_ns, start_ns) AS at_ns,
        if(is_tool, coalesce(tool_result, attributes ->> '$."output.value"'), coalesce(input, attributes ->> '$."input.value"')) AS told
    FROM _turns_and_tool_calls
    WHERE is_tool OR is_turn
    UNION ALL
    SELECT run_id, trace_id, span_id, parent_id, name, NULL, false, start_ns, attributes ->> '$."mechtrace.context"' FROM _turns_and_tool_calls WHERE is_turn AND revision IS NOT NULL
)
WHERE _has_text(told);

-- Each version that a run read, from its first read of it.
CREATE TABLE _recalls AS
SELECT l.run_id, l.version, l.event, l.start_ns, l.end_ns, e.frozen, v.artifact, v.scope, v.channel,
    l.run_id IS DISTINCT FROM v.run_id AS from_earlier_run,
    l.start_ns <= v.until_ns OR v.channel = 'session' AS was_current,
    v.version IN (SELECT version FROM _contents) AS has_text
FROM _links l JOIN _versions v USING (version) JOIN _events e ON e.event = l.event
WHERE NOT l.offer AND l.run_id IS NOT NULL AND NOT e.pruned
QUALIFY row_number() OVER (PARTITION BY l.run_id, l.version ORDER BY l.start_ns, l.event) = 1;

-- The runs that read, were told or did more than was kept. No finding rests on what their texts lack.
CREATE TABLE _cut_runs AS
SELECT run_id FROM _actions WHERE _is_cut(shown)
UNION SELECT run_id FROM _inputs_and_results WHERE is_cut
UNION SELECT run_id FROM _recalls SEMI JOIN _cut_versions USING (version);
