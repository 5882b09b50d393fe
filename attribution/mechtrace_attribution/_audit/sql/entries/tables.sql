-- The views that entry_rules/records.py loads. Each is in the order in which it looks rows up.

CREATE VIEW _entry_runs AS
SELECT run_id, scope, own_scope, coalesce(user_id, own_scope) AS user, labels ->> 'parent_session_id' AS parent, start_ns, failed,
    run_id IN (SELECT run_id FROM _snapshots) AS is_snapshot,
    finished AND NOT (pruned OR lost_reads OR lost_writes) AND run_id NOT IN (FROM _cut_runs UNION FROM _intervened_runs UNION SELECT run_id FROM _snapshots) AS is_whole
FROM _runs SEMI JOIN _runs_with_text USING (run_id)
ORDER BY run_id;

CREATE VIEW _entry_passages AS
SELECT * FROM (
    SELECT run_id, trace_id, span_id, at_ns, CASE WHEN is_users THEN 'input' WHEN tool IS NULL THEN 'context' ELSE 'result' END AS role, tool, text
    -- What a sub-agent is told comes from the agent above it.
    FROM (
        SELECT i.*, is_input AND (i.span_id = r.span_id OR (i.parent_id = r.span_id AND NOT starts_with(i.name, 'sub-agent'))) AS is_users
        FROM _inputs_and_results i JOIN (SELECT run_id, span_id FROM _runs) r USING (run_id)
    )
    UNION ALL
    SELECT run_id, trace_id, span_id, at_ns, if(tool IS NULL, 'answer', 'call'), tool, text FROM _actions
    UNION ALL
    SELECT run_id, trace_id, span_id, end_ns, 'error', tool_name, coalesce(status_message, '') FROM _turns_and_tool_calls WHERE is_tool AND failed
)
ORDER BY run_id, at_ns, role DESC, span_id;

CREATE VIEW _entry_events AS
SELECT e.event, coalesce(e.run_id, '') AS run_id, e.scope, e.trace_id, e.span_id, e.place, e.key, e.is_read, e.start_ns, e.end_ns, e.patch,
    e.is_read AND e.items IS NULL AS unseen,
    e.frozen OR (NOT e.by_model AND e.searched IS NOT TRUE AND e.run_id IN (SELECT run_id FROM _spans WHERE revision IS NOT NULL)) AS is_prompt,
    e.kind LIKE '%delete' AS deletes, coalesce(l.versions, []) AS versions
FROM _events e
LEFT JOIN (SELECT event, list(version ORDER BY item) AS versions FROM _links WHERE NOT offer AND version IS NOT NULL GROUP BY event) l USING (event)
WHERE NOT e.failed AND NOT e.undone AND (NOT e.is_read OR e.run_id IN (FROM _runs_with_text))
ORDER BY 2, e.event;

CREATE VIEW _scopes_with_reads AS SELECT DISTINCT scope FROM _events WHERE is_read AND channel = 'memory';

CREATE VIEW _entry_reads AS
SELECT version, run_id, event, end_ns, in_prompts, used FROM _uses ORDER BY version, event;

CREATE VIEW _entry_texts AS
SELECT version, text, version IN (FROM _corpus) AS is_document FROM _contents ORDER BY version;

-- Each summary of a conversation, with the user's messages that stayed beside it.
CREATE VIEW _compactions AS
SELECT v.scope, v.own_scope, v.version, v.event, v.run_id, v.since_ns, v.channel = 'session' AS is_imported,
    c.text || chr(10) || coalesce(_prose(s.attributes ->> '$."mechtrace.context"'), '') AS kept,
    (SELECT coalesce(max(x.start_ns), 0) FROM _spans x WHERE x.run_id = v.run_id AND x.name = 'session reset' AND x.start_ns < v.since_ns) AS reset_ns
FROM _versions v JOIN _contents c USING (version) JOIN _events e USING (event) JOIN _spans s USING (trace_id, span_id)
WHERE v.traced AND v.run_id IS NOT NULL AND NOT coalesce(_is_cut(s.attributes ->> '$."mechtrace.context"'), false) AND if(
    v.channel = 'session', v.key = v.run_id, regexp_matches(v.source || ' ' || v.key, '(?i)compact(?:ion|ed)|(?:conversation|chat|history|context|running).summary')
)
ORDER BY v.scope, v.since_ns;

-- What is loaded whole, not searched for, and is large: a file, or all that a store holds.
CREATE VIEW _large_loads AS
WITH loads AS (
    SELECT e.scope, e.own_scope, e.place, e.key, e.event, e.run_id, e.start_ns, list(l.version ORDER BY l.item) AS versions,
        sum(_estimated_tokens(c.length, c.bytes))::BIGINT AS tokens
    FROM _events e JOIN _links l USING (event) JOIN _contents c USING (version)
    WHERE e.searched IS NOT TRUE AND NOT l.offer AND NOT l.truncated AND e.channel <> 'session' AND NOT e.retrieval AND NOT e.pruned AND e.run_id IS NOT NULL
    GROUP BY ALL
)
FROM loads QUALIFY max(tokens) OVER (PARTITION BY place, key) >= 1000 ORDER BY scope, place, key, start_ns, event;
