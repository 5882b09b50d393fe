-- `_suspected` has one row for each fault, with all that is needed to judge and word it outside its bucket.
-- `owning_scope` is the scope that a row is about.

-- When each request that may have leaked was last made.
CREATE TABLE _last_asked AS
SELECT own_scope AS owning_scope, hash(place, request) AS asked, max(start_ns) AS ns
FROM _events
WHERE is_read AND NOT failed AND items IS NOT NULL AND intervention IS NULL AND hash(place, request) IN (SELECT asked FROM _faults WHERE kind = 'scope_leak')
GROUP BY ALL;

DELETE FROM _faults WHERE version IN (FROM _corpus);
-- A summary of a conversation goes straight into the prompt, and is meant to be replaced by the next.
DELETE FROM _faults WHERE kind NOT IN ('lost_fact', 'stale_use') AND version IN (SELECT version FROM _versions WHERE channel = 'session' AND traced);
-- Of a pruned run too little is left to judge what it did, only what it stored.
DELETE FROM _faults
WHERE kind NOT IN ('never_read', 'duplicate', 'stale_copy') AND span_id IS NULL AND event IN (SELECT event FROM _events WHERE pruned);

CREATE TABLE _suspected AS
WITH
faults AS MATERIALIZED (
    SELECT
        _finding_id(f.kind, f.scope, coalesce(f.about, v.version_id, concat_ws(chr(31), w.own_scope, w.channel, w.source, w.key, w.hash))) AS id,
        f.* REPLACE (
            coalesce(f.scope, v.own_scope, w.own_scope) AS scope,
            coalesce(f.seen_ns, e.end_ns) AS seen_ns,
            coalesce(f.run_id, e.run_id) AS run_id,
            coalesce(f.trace_id, e.trace_id) AS trace_id,
            coalesce(f.span_id, e.span_id) AS span_id
        ),
        coalesce(v.own_scope, w.own_scope, f.scope) AS owning_scope,
        coalesce(v.channel, w.channel, e.channel, 'memory') AS channel,
        coalesce(v.source, w.source, e.source, '') AS source,
        coalesce(v.key, w.key) AS key,
        v.hash,
        v.version_id,
        if(v.version IS NULL OR v.hash IS NOT NULL, coalesce(v.event, f.event), NULL) AS text_event,
        coalesce(v.item, f.item) AS text_item
    FROM _faults f
    LEFT JOIN _events e USING (event)
    LEFT JOIN _versions v USING (version)
    LEFT JOIN _written w ON w.event = f.event AND w.item = f.item
),
excerpts AS (
    SELECT e.event AS text_event, t.item AS text_item, _quoted(_main_text(t.content)) AS excerpt
    FROM _texts t JOIN (FROM _events WHERE event IN (SELECT text_event FROM faults WHERE channel <> 'skill')) e USING (trace_id, span_id)
)
SELECT
    f.* EXCLUDE (text_event, text_item, subject),
    CASE
        WHEN f.subject IS NOT NULL THEN f.subject
        WHEN f.about IS NOT NULL AND f.key LIKE 'sha256:%' THEN concat(f.channel, ' ', _quoted(f.entry, width := 200))
        WHEN f.about IS NOT NULL THEN concat('the entry ', _quoted(f.entry, width := 200), ' of ', f.channel, ' ', f.key)
        WHEN f.pair IS NOT NULL AND f.entry IS NOT NULL THEN concat(f.channel, ' ', if(f.key LIKE 'sha256:%', '', f.key || ' = '), _quoted(f.entry, width := 200))
        WHEN x.excerpt IS NULL THEN concat(f.channel, ' ', _quoted(f.key))
        WHEN f.key LIKE 'sha256:%' THEN concat(f.channel, ' ', x.excerpt)
        ELSE concat(f.channel, ' ', f.key, ' = ', x.excerpt)
    END AS subject
FROM faults f LEFT JOIN excerpts x USING (text_event, text_item);
