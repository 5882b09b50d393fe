-- One row for each run. A run whose own span has not arrived is unfinished. One that holds fewer
-- reads or writes than it counted has lost spans.

CREATE TABLE _runs AS
WITH
members AS (
    SELECT
        run_id,
        min(run_scope) AS scope,
        min(start_ns) AS start_ns,
        max(end_ns) AS end_ns,
        bool_and(pruned) AS pruned,
        count(*) AS spans,
        count(tool_name) AS tool_calls,
        count(*) FILTER (failed) AS errors,
        count(*) FILTER (_is_read(kind)) AS reads,
        count(*) FILTER (_is_write(kind)) AS writes,
        -- A run did not count what only the analysis makes a read or write.
        count(*) FILTER (_is_read(kind) AND origin IS NULL) AS own_reads,
        count(*) FILTER (_is_write(kind) AND origin IS NULL) AS own_writes
    FROM _spans
    WHERE run_id IS NOT NULL AND kind <> 'score'
    GROUP BY run_id
),
roots AS (
    SELECT
        run_id, trace_id, span_id, name, run_scope, host, start_ns, end_ns, failed, score, labels,
        run_reads, run_writes, coalesce(run_incomplete, false) AS damaged
    FROM _spans
    WHERE is_root
    QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY end_ns DESC, span_id) = 1
),
feedback AS (
    SELECT run_id, arg_max(score, (end_ns, span_id)) AS score FROM _spans WHERE kind = 'score' GROUP BY run_id
)
SELECT
    run_id,
    r.trace_id,
    r.span_id,
    r.name,
    coalesce(r.run_scope, m.scope, 'default') AS scope,
    r.host,
    coalesce(r.start_ns, m.start_ns) AS start_ns,
    coalesce(r.end_ns, m.end_ns) AS end_ns,
    r.span_id IS NOT NULL AS finished,
    coalesce(r.damaged OR m.own_reads < r.run_reads, false) AS lost_reads,
    coalesce(r.damaged OR m.own_writes < r.run_writes, false) AS lost_writes,
    coalesce(f.score, r.score) AS score,
    coalesce(coalesce(f.score, r.score) < 0.5, false) OR r.failed AS failed,
    try_cast(r.labels AS JSON) AS labels,
    m.pruned,
    m.spans,
    m.tool_calls,
    m.errors,
    m.reads,
    m.writes
FROM members m LEFT JOIN roots r USING (run_id) LEFT JOIN feedback f USING (run_id);

CREATE VIEW runs AS
SELECT
    r.run_id,
    r.name,
    r.scope,
    _time(r.start_ns) AS start_time,
    _time(r.end_ns) AS end_time,
    (r.end_ns - r.start_ns) / 1e6 AS duration_ms,
    r.score,
    r.failed,
    r.finished,
    r.lost_reads OR r.lost_writes AS incomplete,
    r.spans,
    r.tool_calls,
    r.errors,
    r.reads,
    r.writes,
    r.labels,
    coalesce(s.input, s.attributes ->> '$."input.value"') AS input,
    coalesce(s.output, s.attributes ->> '$."output.value"') AS output,
    r.trace_id,
    r.span_id
FROM _runs r LEFT JOIN _known s USING (trace_id, span_id)
WHERE NOT r.pruned;

CREATE VIEW spans AS
SELECT
    s.span_id,
    s.parent_id,
    s.run_id,
    s.name,
    s.kind,
    coalesce(s.scope, r.scope, 'default') AS scope,
    _time(s.start_ns) AS start_time,
    _time(s.end_ns) AS end_time,
    (s.end_ns - s.start_ns) / 1e6 AS duration_ms,
    s.failed,
    if(s.failed, coalesce(s.status_message, s.error_type), NULL) AS error,
    s.key,
    s.source,
    s.query,
    coalesce(s.tool_arguments, s.input, s.attributes ->> '$."input.value"', s.prompt) AS input,
    coalesce(s.tool_result, s.output, s.attributes ->> '$."output.value"', s.reply) AS output,
    s.tool_name,
    coalesce(s.model, s.attributes ->> '$."llm.model_name"') AS model,
    coalesce(s.input_tokens, try_cast(s.attributes ->> '$."llm.token_count.prompt"' AS BIGINT)) AS input_tokens,
    coalesce(s.output_tokens, try_cast(s.attributes ->> '$."llm.token_count.completion"' AS BIGINT)) AS output_tokens,
    s.score,
    s.attributes::JSON AS attributes,
    s.resource::JSON AS resource,
    s.trace_id,
    s.start_ns,
    s.end_ns,
    _tool_names(coalesce(_tool_definitions(s.attributes), try(from_json_strict(s.offered, '["JSON"]')))) AS tools_offered
FROM _spans s LEFT JOIN _runs r USING (run_id)
WHERE NOT s.pruned;

-- The tools that were called, with each distinct thing that their calls showed of the mapping file's fields.
CREATE VIEW _called_tools AS SELECT DISTINCT tool_name, mapped_fields FROM _spans WHERE tool_name IS NOT NULL;
