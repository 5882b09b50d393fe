-- One row for each culprit of a blame that no other finding had pointed to. One in no traced memory is about its run's scope.
WITH
named AS (FROM _proven WHERE id IN (SELECT id FROM _suspected WHERE kind <> 'scope_leak' OR cause <> 'matched')),
unnamed AS MATERIALIZED (
    SELECT c.*, r.trace_id, r.span_id, r.end_ns
    FROM _culprits c LEFT JOIN _runs r USING (run_id)
    WHERE (c.run_id IS NULL OR NOT r.pruned) AND NOT (c.is_entry IS TRUE AND len(c.findings) > 0)
        AND NOT EXISTS (FROM named n WHERE n.blame = c.blame AND n.channel = c.channel AND n.key = c.key AND n.excerpt IS NOT DISTINCT FROM c.excerpt)
),
held AS (
    SELECT c.*, v.version, v.version_id, v.artifact, v.is_current, v.since_ns, v.scope AS item_scope
    FROM unnamed c LEFT JOIN _versions v ON v.channel = c.channel AND v.source = c.source AND v.key = c.key AND if(
        len(c.hashes) > 0, list_contains(c.hashes, v.hash), v.scope = c.run_scope AND v.since_ns <= c.end_ns
    )
    WHERE v.version IS NOT NULL OR c.run_id IS NOT NULL
    QUALIFY row_number() OVER (
        PARTITION BY c.blame, c.channel, c.source, c.key, c.excerpt ORDER BY v.scope = c.run_scope DESC, v.since_ns <= c.end_ns DESC, v.since_ns DESC
    ) = 1
),
standing AS (
    SELECT v.artifact, coalesce(e.text, v.excerpt) AS text, e.is_current FROM _entries e JOIN _versions v USING (version)
    WHERE v.artifact IN (SELECT artifact FROM held)
)
SELECT
    _finding_id('harmful_memory', coalesce(item_scope, run_scope), if(is_entry OR version IS NULL, concat(artifact, excerpt), version_id)) AS id,
    blame, 'harmful_memory' AS kind, if(version IS NULL, 'untraced', 'blamed') AS cause, version, version_id, run_id, trace_id, span_id, coalesce(end_ns, since_ns) AS seen_ns,
    coalesce(item_scope, run_scope) AS scope, if(channel = 'prompt', 'memory', channel) AS channel, source, if(channel = 'prompt', NULL, key) AS key,
    if(is_entry, excerpt, NULL) AS entry,
    -- A line of code is not followed as an entry, so it stands for as long as its item does.
    NOT is_current AND NOT (is_entry IS TRUE AND coalesce(
        (SELECT bool_or(s.is_current) FROM standing s WHERE s.artifact = held.artifact AND contains(s.text, held.excerpt)),
        artifact IN (SELECT artifact FROM _versions WHERE is_current)
    )) AS fixed,
    CASE
        WHEN channel = 'prompt' THEN concat('the line ', _quoted(excerpt, width := 200), ' of the prompt')
        WHEN is_entry THEN concat('the entry ', _quoted(excerpt, width := 200), ' of ', channel, ' ', key)
        ELSE concat(channel, ' ', key, ' = ' || _quoted(excerpt))
    END AS subject
FROM held
