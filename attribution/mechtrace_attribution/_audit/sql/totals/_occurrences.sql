-- One row for each time that a fault showed. This settles the suspected faults that turn on what other
-- scopes did, and adds those about tools.
WITH
-- Not if a write of unknown scope may have changed the key meanwhile.
misreads AS (
    SELECT o.* FROM _suspected o
    WHERE kind IN ('stale_read', 'lost_write')
        AND NOT EXISTS (FROM _stray_writes w WHERE w.channel = o.channel AND w.key = o.key AND w.end_ns BETWEEN o.from_ns AND o.seen_ns)
),
-- Not if a read that could not be linked to it may have returned it.
unread AS (
    SELECT o.* FROM _suspected o
    WHERE kind = 'never_read'
        AND NOT EXISTS (FROM _retrieved r WHERE r.sign = o.hash AND r.ns >= o.from_ns)
        AND NOT EXISTS (FROM _retrieved r WHERE r.sign = o.key AND r.ns >= o.from_ns)
        AND NOT EXISTS (
            FROM _stray_reads r
            WHERE r.channel = o.channel AND r.key = o.key AND (r.owning_scope, r.source) <> (o.owning_scope, o.source) AND r.ns > o.from_ns
                AND coalesce(r.hash = o.hash, true)
        )
),
unwritten AS MATERIALIZED (FROM _suspected WHERE kind = 'scope_leak' AND cause = 'matched'),
owners AS (
    SELECT channel, key, hash, min(owning_scope) AS owner, min(written_ns) AS written_ns, min(event) AS write_event
    FROM _authored SEMI JOIN unwritten USING (channel, key, hash)
    GROUP BY ALL
    HAVING count(*) = 1 AND bool_and(scope_known)
),
leaks AS (
    FROM _suspected WHERE kind = 'scope_leak' AND cause = 'named'
    UNION ALL
    SELECT o.* REPLACE (write_event AS other_event, _quoted(owner) AS detail)
    FROM unwritten o JOIN owners USING (channel, key, hash)
    WHERE owner <> o.scope AND written_ns < o.from_ns
        AND (clue IS NULL OR (length(owner) >= 3 AND owner <> 'default' AND contains(clue, lower(owner))))
),
-- The reader's own runs are in another bucket, and so is the same request once it has been put right.
trespasses AS MATERIALIZED (FROM _suspected WHERE kind = 'scope_leak' AND cause = 'other_user'),
asked_again AS (
    SELECT coalesce(r.user_id, r.maybe_user_id) AS scope, e.request AS asked, max(r.start_ns) AS ns
    FROM (FROM _events WHERE is_read AND NOT failed AND intervention IS NULL AND request IN (SELECT asked FROM trespasses)) e JOIN _runs r USING (run_id)
    GROUP BY ALL
),
stale_skills AS (
    SELECT s.* REPLACE (
        concat(if(o.declared AND o.change <> 'absent', 'declared_', 'named_'), if(o.change = 'schema', 'schema', 'gone')) AS cause,
        concat(_quoted(o.tool), CASE o.change
            WHEN 'schema' THEN concat(': ', o.detail)
            WHEN 'removed' THEN ', which was no longer offered'
            WHEN 'absent' THEN concat(', which was never offered', '. The likely tool is "' || o.heirs[1] || '"')
            ELSE concat(', which had been ', o.change, if(o.change = 'renamed', ' to ', ' into '), array_to_string(o.heirs, ', '))
        END) AS detail,
        s.fixed OR o.until_ns IS NOT NULL AS fixed
    )
    FROM _suspected s JOIN _skill_outages o USING (version_id) JOIN _run_agents a ON a.run_id = s.run_id AND a.agent = o.agent
    WHERE s.kind = 'stale_skill' AND s.cause IS NULL AND a.start_ns >= o.from_ns AND a.start_ns < coalesce(o.until_ns, _never())
),
-- A note names a tool by its whole name, or by part of it, as "the search tool" does, if no other has that part.
notes AS MATERIALIZED (FROM _suspected WHERE cause = 'works_again'),
meant AS (
    SELECT clue, tool
    FROM (SELECT DISTINCT clue, split_part(clue, ' ', 1) AS name FROM notes),
        (SELECT tool_name AS tool, regexp_replace(lower(tool_name), '[ .-]', '_', 'g') AS plain FROM _called_tools GROUP BY ALL),
        LATERAL (SELECT plain = name OR ends_with(plain, '__' || name) AS is_whole)
    WHERE is_whole OR (clue <> name AND contains('_' || plain || '_', '_' || name || '_'))
    QUALIFY count(*) OVER (PARTITION BY clue, is_whole) = 1 AND is_whole = bool_or(is_whole) OVER (PARTITION BY clue)
),
wrong_notes AS (
    SELECT n.* REPLACE (_quoted(s.tool) AS detail, s.trace_id AS source_trace_id, s.span_id AS source_span_id, s.ns AS seen_ns)
    FROM notes n JOIN meant m USING (clue) ASOF JOIN _tool_successes s ON s.tool = m.tool AND s.ns > n.from_ns
    WHERE s.ns < n.until_ns
),
-- Only where it is known that this agent's writes are traced.
writers AS MATERIALIZED (
    SELECT DISTINCT e.scope, r.name FROM _events e LEFT JOIN _runs r USING (run_id)
    WHERE NOT e.is_read AND e.channel = 'memory' AND (r.labels ->> 'snapshot') IS NULL AND EXISTS (FROM _suspected WHERE kind = 'unsaved_claim')
),
unsaved AS (
    SELECT o.* FROM _suspected o JOIN _runs r USING (run_id)
    WHERE o.kind = 'unsaved_claim' AND (o.scope IN (SELECT scope FROM writers) OR r.name IN (SELECT name FROM writers))
        AND NOT EXISTS (FROM _stray_writes w WHERE w.end_ns BETWEEN r.start_ns AND r.end_ns + 3600000000000)
)
FROM _suspected WHERE kind NOT IN ('stale_read', 'lost_write', 'never_read', 'scope_leak', 'stale_skill', 'unsaved_claim')
UNION ALL FROM wrong_notes
UNION ALL FROM unsaved
UNION ALL FROM misreads
UNION ALL FROM unread
UNION ALL FROM stale_skills
-- A leak is fixed once the same request no longer returns it.
UNION ALL SELECT o.* REPLACE (r.ns > max(o.from_ns) OVER (PARTITION BY o.version_id, o.asked) AS fixed) FROM leaks o JOIN _last_asked r USING (asked)
UNION ALL SELECT o.* REPLACE (r.ns > max(o.from_ns) OVER (PARTITION BY o.id, o.asked) AS fixed) FROM trespasses o LEFT JOIN asked_again r USING (scope, asked)
UNION ALL BY NAME
SELECT _finding_id(kind, if(kind = 'tool_neighbour', NULL, scope), tool) AS id, * EXCLUDE (tool),
    'tool' AS channel, '' AS source, tool AS key, concat('tool ', _quoted(tool)) AS subject
FROM (FROM _invalid_calls UNION ALL BY NAME FROM _tool_neighbours)
UNION ALL BY NAME
SELECT * EXCLUDE (blame) FROM _harmful
