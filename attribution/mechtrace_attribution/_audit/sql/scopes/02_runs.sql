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
    -- The tombstone of an inferred read stands for a model call, which the run did not count as a read.
    WHERE run_id IS NOT NULL AND kind <> 'score' AND NOT (pruned AND contains(attributes, '"mechtrace.inferred":true'))
    GROUP BY run_id
),
roots AS (
    SELECT
        run_id, trace_id, span_id, name, run_scope, host, start_ns, end_ns, failed, score, labels,
        run_reads, run_writes, coalesce(run_incomplete, false) AS damaged,
        _user_in(attributes) AS user_id, _user_in(attributes, unsure := true) AS maybe_user_id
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
    r.user_id,
    r.maybe_user_id,
    r.host,
    coalesce(r.start_ns, m.start_ns) AS start_ns,
    coalesce(r.end_ns, m.end_ns) AS end_ns,
    -- How far its spans reach beyond those times.
    coalesce(r.start_ns - m.start_ns, 0) AS early_ns,
    coalesce(m.end_ns - r.end_ns, 0) AS late_ns,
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
