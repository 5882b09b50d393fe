-- One row for each tool call or output that carries an old value after its update. `_uses_in` is in text/functions.py.
-- Input: _old_values
WITH
said AS (
    SELECT a.action, a.run_id, a.at_ns, o.artifact, o.value
    FROM _action_terms a JOIN (SELECT DISTINCT scope, term, artifact, value FROM _old_values) o USING (scope, term)
    WHERE a.run_id NOT IN (FROM _intervened_runs UNION FROM _cut_runs) AND NOT _is_no_time(a.at_ns)
),
-- The last update before the action that did away with the value, unless the value has come back since.
outdated AS MATERIALIZED (
    SELECT s.action, s.run_id, s.at_ns, o.change, o.term, o.value
    FROM said s
    ASOF JOIN (SELECT artifact, value, at_ns, list(change) AS changes FROM _old_values GROUP BY ALL) u
        ON u.artifact = s.artifact AND u.value = s.value AND u.at_ns < s.at_ns
    JOIN _old_values o ON o.change = list_min(u.changes)
    ASOF LEFT JOIN _restored_values b ON b.artifact = o.new_artifact AND b.value = o.value AND b.since_ns <= s.at_ns
    -- A later edit whose text is unknown may have put it back.
    ASOF JOIN (SELECT artifact, since_ns, max(version) AS version FROM _versions GROUP BY ALL) v ON v.artifact = o.new_artifact AND v.since_ns <= s.at_ns
    WHERE o.run_id IS DISTINCT FROM s.run_id AND coalesce(b.since_ns < o.at_ns, true) AND v.version IN (SELECT version FROM _contents)
),
-- When each run was first told such a value. From then on, saying it shows nothing about memory.
told AS (
    SELECT run_id, value, min(t.at_ns) AS ns
    FROM (SELECT DISTINCT run_id, term, value FROM outdated) JOIN _input_terms t USING (run_id, term) JOIN _inputs_and_results s USING (input_id, run_id)
    WHERE _has_value(s.text, value)
    GROUP BY ALL
),
judged AS MATERIALIZED (
    SELECT action, changes, _uses_in({said: a.shown, tool: a.tool, asked: i.text, changes: list_transform(changes, lambda one: one.what)}) AS uses
    FROM (
        SELECT x.action, list({change: change, what: o.what}) AS changes
        FROM outdated x JOIN _old_values o USING (change) LEFT JOIN told t ON t.run_id = x.run_id AND t.value = x.value
        WHERE coalesce(t.ns > x.at_ns, true)
        GROUP BY x.action
    )
    JOIN _actions a USING (action)
    ASOF LEFT JOIN (SELECT run_id, at_ns, max(text) AS text FROM _inputs_and_results SEMI JOIN outdated USING (run_id) WHERE is_input GROUP BY ALL) i
        ON i.run_id = a.run_id AND i.at_ns <= a.at_ns
),
carried AS MATERIALIZED (
    SELECT a.action, a.run_id, a.at_ns, a.tool, a.host, x.use.mixed, x.use.on_subject, o.* EXCLUDE (run_id, at_ns, host), o.at_ns AS update_ns, o.host AS update_host
    FROM (SELECT action, unnest(changes).change AS change, unnest(uses) AS use FROM judged) x JOIN _actions a USING (action) JOIN _old_values o USING (change)
    WHERE x.use IS NOT NULL
),
-- The reads before the action that bear on it; the lowest rank is the route. 1: the old version, late.
-- 2: history. 3: a copy. 4: the value, rightly had. 5: another version of the artifact.
sources AS (
    SELECT c.action, c.change, l.event, l.version,
        CASE WHEN l.version <> c.old AND h.version IS NULL THEN 5 WHEN l.start_ns > c.update_ns THEN 1 ELSE 4 END AS rank
    FROM carried c JOIN _links l ON l.run_id = c.run_id AND l.artifact = c.artifact
    LEFT JOIN (FROM _versions_with_old_values JOIN _versions USING (version, scope, artifact)) h ON h.version = l.version AND h.value = c.value AND (h.since_ns < c.update_ns OR c.about IS NOT NULL AND c.is_conflict)
    WHERE l.end_ns <= c.at_ns AND NOT l.offer
    UNION ALL
    SELECT c.action, c.change, r.event, r.version, 5 FROM carried c JOIN _recalls r ON r.run_id = c.run_id AND r.version = c.new WHERE r.end_ns <= c.at_ns
    UNION ALL
    SELECT c.action, c.change, r.event, r.version,
        CASE WHEN r.channel = 'session' THEN 2 WHEN k.entry IS NOT NULL AND r.version NOT IN (FROM _corpus) THEN 3 ELSE 4 END
    FROM carried c JOIN _recalls r USING (run_id) JOIN _versions_with_old_values h ON h.version = r.version AND h.value = c.value
    LEFT JOIN _old_value_holders k ON k.change = c.change AND k.version = r.version
    WHERE r.end_ns <= c.at_ns AND h.artifact NOT IN (c.artifact, c.new_artifact)
),
-- To read one short item is to look up its subject. To load a long file, or all of memory, is not.
-- Nor is it to read the current version of a list of several memories.
routes AS (
    SELECT action, change, min(rank) AS rank, arg_min(event, (rank, -event)) AS event,
        bool_or(_is_short(t.length) AND (rank <= 3 OR NOT e.frozen AND (t.channel = 'skill' OR NOT contains(trim(t.text, chr(10)), chr(10))))) AS looked_up
    FROM sources JOIN _events e USING (event) LEFT JOIN _contents t USING (version)
    GROUP BY ALL
),
-- The same value is also some other subject's.
shared AS (
    SELECT c.change
    FROM (SELECT DISTINCT change, scope, value, artifact, new_artifact FROM carried) c JOIN _versions_with_old_values h USING (scope, value)
    LEFT JOIN _old_value_holders k ON k.change = c.change AND k.version = h.version
    WHERE h.artifact NOT IN (c.artifact, c.new_artifact) AND h.channel <> 'session' AND k.entry IS NULL
),
stale AS MATERIALIZED (
    SELECT c.*, if(r.rank <= 3, r.event, NULL) AS route_event,
        CASE r.rank WHEN 1 THEN 'stale_read' WHEN 2 THEN 'session' WHEN 3 THEN 'copy' ELSE 'unknown' END AS route
    FROM carried c LEFT JOIN routes r USING (action, change)
    WHERE r.rank IS DISTINCT FROM 4
        -- The likelier a value is to turn up by chance, the more has to tie the action to the entry.
        AND (
            c.on_subject
            OR (c.what.rarity >= 1 AND r.looked_up)
            OR (c.what.rarity = 2 AND (r.rank IS NOT NULL OR c.change NOT IN (FROM shared)))
        )
        -- A call that has both values, and did not get the old one from memory, is putting the one for the other.
        AND (r.rank <= 3 OR NOT c.mixed OR c.tool IS NULL)
        AND (NOT c.is_conflict OR r.rank = 1 AND (c.pair IS NULL OR c.at_ns <= c.both_until_ns))
        AND c.at_ns > c.update_ns + _delay(c.host, c.update_host)
        AND NOT _may_intervene('_near_restored_values', c.new_artifact, c.value, c.update_host, c.update_ns, c.host, c.at_ns)
        AND NOT _write_missing(c.scope, c.update_ns, c.at_ns)
),
-- Fixed once a later run has the new value, was not told it, and uses no old one.
fresh AS (
    SELECT o.change, max(t.at_ns) AS ns
    FROM (FROM _old_values SEMI JOIN stale USING (change)) o
    JOIN (FROM _action_terms ANTI JOIN stale USING (run_id, scope)) t ON t.scope = o.scope AND t.term = o.new_term
    JOIN _actions a USING (action)
    WHERE _has_value(a.text, lower(o.what.new_value))
        AND NOT EXISTS (FROM _input_terms s WHERE s.run_id = t.run_id AND s.term = t.term AND s.at_ns <= t.at_ns)
    GROUP BY o.change
)
SELECT
    s.old AS version,
    a.run_id,
    a.trace_id,
    a.span_id,
    a.at_ns AS seen_ns,
    s.route_event AS event,
    s.event AS other_event,
    s.route AS cause,
    bool_or(s.mixed) OVER version AS mixed,
    concat(
        _quoted(s.what.value),
        if(_is_short(t.length), '', ' of ' || _quoted(s.what.sentence)),
        if(bool_or(s.mixed) OVER version, ', mixed with the new one', ''),
        _judged_by(s.pair, s.score),
        '. Route: ',
        array_to_string(list_sort(list_distinct(list(
            CASE s.route WHEN 'stale_read' THEN if(s.is_conflict, 'an older memory that is still stored', 'a stale read') WHEN 'session' THEN 'a session hit' WHEN 'copy' THEN 'a copy' ELSE 'unknown' END
        ) OVER version)), ', and ')
    ) AS detail,
    s.pair,
    _judge_of(s.pair) AS judge,
    round(s.score, 2) AS confidence,
    f.ns > s.at_ns AS fixed
FROM stale s JOIN _actions a USING (action) JOIN (SELECT version AS old, length FROM _contents) t USING (old) LEFT JOIN fresh f USING (change)
WINDOW version AS (PARTITION BY s.old)
