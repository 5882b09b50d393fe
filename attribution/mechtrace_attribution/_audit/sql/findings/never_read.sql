-- One row for each version that no later run read, though `grace` later runs of its scope finished while it was current.
-- Input: _traced
WITH
unread AS MATERIALIZED (
    SELECT * FROM _versions ANTI JOIN _reuse USING (version) WHERE traced AND channel <> 'session' AND NOT _is_empty(hash)
        AND event IN (SELECT event FROM _events ANTI JOIN _snapshots USING (run_id) WHERE scope_known)
),
-- If several hosts share a scope, a run is later only beyond the skew.
delays AS (
    SELECT scope, getvariable('settle_ns') + if(count(DISTINCT coalesce(host, '')) > 1, getvariable('skew_ns'), 0) AS ns
    FROM (SELECT scope, host FROM _events UNION SELECT scope, host FROM _scope_runs WHERE finished)
    GROUP BY scope
),
-- From each start onwards: when the grace-th of the runs starting then or later had finished.
deadlines AS (
    SELECT DISTINCT
        scope,
        start_ns,
        min(end_ns, greatest(getvariable('grace'), 1)) OVER (PARTITION BY scope ORDER BY start_ns DESC)[greatest(getvariable('grace'), 1)] AS ns
    FROM _scope_runs
    WHERE finished AND NOT pruned AND scope IN (SELECT scope FROM unread) AND run_id NOT IN (FROM _intervened_runs UNION ALL SELECT run_id FROM _snapshots)
),
overdue AS MATERIALIZED (
    SELECT v.*, d.start_ns AS first_later_ns
    FROM (SELECT v.*, v.since_ns + d.ns AS after_ns FROM unread v JOIN delays d USING (scope)) v
    ASOF LEFT JOIN deadlines d ON d.scope = v.scope AND d.start_ns > v.after_ns
    WHERE getvariable('grace') = 0 OR d.ns <= v.until_ns
),
-- Reads that may have returned it unseen: their hits were not recorded, or their span was lost.
unseen AS (
    SELECT place, key, max(end_ns) AS ns FROM _events WHERE is_read AND items IS NULL AND NOT failed AND kind <> 'skill_list' GROUP BY ALL
),
lost AS (SELECT scope, max(end_ns) AS ns FROM (SELECT scope, end_ns FROM _scope_runs WHERE lost_reads UNION ALL SELECT scope, end_ns FROM _lost_spans) GROUP BY scope),
-- One text that joins several memories, as a store may return for a prompt.
joined AS (
    SELECT place, string_agg(DISTINCT t.content, chr(10)) AS text, bool_or(_is_cut(t.content)) AS is_cut
    FROM (SELECT l.* FROM _links l JOIN _versions v USING (version) WHERE l.keyless AND NOT v.traced) l
    JOIN _events e USING (event, place)
    JOIN _texts t USING (trace_id, span_id, item)
    GROUP BY place
),
inside_joined AS (
    SELECT v.version
    FROM (SELECT version, place, event, item, count(*) OVER (PARTITION BY place) AS unread FROM overdue SEMI JOIN joined USING (place)) v
    JOIN joined j USING (place) JOIN _events e USING (event) JOIN _texts t USING (trace_id, span_id, item)
    -- Where it was cut, or there is too much to search, any of them may be in it.
    WHERE if(j.is_cut OR v.unread * strlen(j.text) > 2e9, true, contains(j.text, t.content))
),
certain AS MATERIALIZED (
    SELECT v.*
    FROM overdue v
    ANTI JOIN inside_joined USING (version)
    LEFT JOIN lost USING (scope)
    LEFT JOIN (SELECT * FROM unseen WHERE key IS NULL) search USING (place)
    LEFT JOIN unseen by_key ON by_key.place = v.place AND by_key.key = v.key
    WHERE greatest(lost.ns, search.ns, by_key.ns, 0) < v.since_ns
        AND NOT EXISTS (SELECT 1 FROM _withheld w WHERE w.place = v.place AND w.key = v.key AND w.end_ns > v.since_ns)
        AND NOT EXISTS (SELECT 1 FROM _withheld w WHERE w.place = v.place AND w.hash = v.hash AND w.end_ns > v.since_ns)
        AND NOT EXISTS (
            SELECT 1 FROM _links l
            WHERE l.keyless AND l.place = v.place AND l.hash = v.hash AND l.end_ns > v.since_ns AND l.run_id IS DISTINCT FROM v.run_id
        )
),
-- Why: what the reads of its channel were doing in those later runs.
signs AS MATERIALIZED (
    SELECT hash('offered', artifact) AS sign, start_ns FROM _links WHERE offer
    UNION
    SELECT hash('other_content', l.artifact), l.start_ns FROM _links l JOIN _versions v USING (version) WHERE NOT v.traced AND NOT l.offer
    UNION
    SELECT hash('outranked', e.place), e.start_ns
    FROM _links l JOIN _versions v USING (version) JOIN _events e ON e.event = l.event
    WHERE v.traced AND NOT l.offer AND e.key IS NULL AND v.place = e.place
    UNION
    SELECT unnest([
        hash('passed_over', place), hash('other_source', _place(own_scope, channel, '')), hash('other_namespace', _place(scope, channel, ''))
    ]), start_ns
    FROM _events WHERE is_read
    UNION
    -- A search of a namespace covers those below it.
    SELECT hash('outranked', v.place), e.start_ns
    FROM (SELECT DISTINCT place, scope, own_scope, channel FROM certain WHERE own_scope <> scope) v JOIN _events e USING (scope, channel)
    WHERE e.is_read AND e.key IS NULL AND starts_with(v.own_scope, e.own_scope || '/')
),
tests AS (
    SELECT
        v.version,
        v.until_ns,
        greatest(v.since_ns, least(r.end_ns, v.first_later_ns - 1)) AS after_ns,
        unnest(['offered', 'other_content', 'outranked', 'passed_over', 'other_source', 'other_namespace']) AS cause,
        unnest([v.artifact, v.artifact, v.place, v.place, _place(v.own_scope, v.channel, ''), _place(v.scope, v.channel, '')]) AS subject,
        unnest([1, 2, 3, 4, 5, 6]) AS rank
    FROM certain v LEFT JOIN _runs r USING (run_id)
),
causes AS (
    SELECT t.version, arg_min(t.cause, t.rank) AS cause
    FROM (SELECT *, hash(cause, subject) AS sign FROM tests) t ASOF JOIN signs s ON s.sign = t.sign AND s.start_ns > t.after_ns
    WHERE s.start_ns <= t.until_ns
    GROUP BY t.version
),
-- A skill or a file that other runs had read before. Only what has changed since went unread.
edits AS (
    SELECT v.version, r.reads, _edit_between({old: o.text, new: n.text}) AS edit
    FROM certain v
    ASOF JOIN (
        SELECT artifact, since_ns, max(version) AS version, sum(sum(reads)) OVER (PARTITION BY artifact ORDER BY since_ns)::BIGINT AS reads
        FROM _versions JOIN _reuse USING (version) SEMI JOIN certain USING (artifact)
        GROUP BY artifact, since_ns
    ) r ON r.artifact = v.artifact AND r.since_ns < v.since_ns
    LEFT JOIN _contents o ON o.version = r.version
    LEFT JOIN _contents n ON n.version = v.version
    WHERE v.channel = 'skill' OR v.key ILIKE '%.md' OR contains(trim(n.text, chr(10)), chr(10))
)
SELECT
    v.version,
    v.event,
    CASE
        WHEN v.channel = 'memory' AND _is_diary(v.key) THEN 'diary'
        WHEN e.version IS NOT NULL AND c.cause IS DISTINCT FROM 'other_content' THEN 'last_edit'
        ELSE coalesce(c.cause, 'not_consulted')
    END AS cause,
    if(e.version IS NULL, if(c.cause = 'other_namespace', v.own_scope, v.source), concat(_count(e.reads, 'time'), ', but not since an edit', e.edit)) AS detail,
    v.since_ns AS from_ns,
    greatest(v.since_ns, least(v.until_ns, coalesce(latest.ns, v.since_ns))) AS seen_ns,
    NOT v.is_current AS fixed
FROM certain v
LEFT JOIN causes c USING (version)
LEFT JOIN edits e USING (version)
LEFT JOIN (SELECT scope, max(end_ns) AS ns FROM _scope_runs GROUP BY scope) latest USING (scope)
