-- Gathers faults into one finding for each version and kind.

DELETE FROM _faults WHERE version IN (FROM _corpus);
-- Of a pruned run too little is left to judge what it did, only what it stored.
DELETE FROM _faults
WHERE kind NOT IN ('never_read', 'duplicate', 'stale_copy') AND span_id IS NULL AND event IN (SELECT event FROM _events WHERE pruned);

CREATE TABLE _occurrences AS
SELECT
    left(md5(concat_ws(
        chr(31), f.kind, if(f.kind = 'tool_neighbour', NULL, f.scope), coalesce(v.version_id, f.tool, concat_ws(chr(31), w.scope, w.channel, w.source, w.key, w.hash))
    )), 12) AS id,
    f.* REPLACE (
        coalesce(f.scope, v.scope, w.scope) AS scope,
        coalesce(f.seen_ns, e.end_ns) AS seen_ns,
        coalesce(f.run_id, e.run_id) AS run_id,
        coalesce(f.trace_id, e.trace_id) AS trace_id,
        coalesce(f.span_id, e.span_id) AS span_id
    ),
    coalesce(v.channel, w.channel, if(f.tool IS NULL, NULL, 'tool')) AS channel,
    coalesce(v.source, w.source, if(f.tool IS NULL, NULL, '')) AS source,
    coalesce(v.key, w.key, f.tool) AS key,
    v.version_id,
    if(v.version IS NULL OR v.hash IS NOT NULL, coalesce(v.event, f.event), NULL) AS text_event,
    coalesce(v.item, f.item) AS text_item
FROM _faults f
LEFT JOIN _events e USING (event)
LEFT JOIN _versions v USING (version)
LEFT JOIN _written w ON w.event = f.event AND w.item = f.item;

-- The items whose presence in a run a finding objects to. Blame tries these first.
CREATE VIEW _suspects AS
WITH pointed AS (
    SELECT id, event, version FROM _occurrences WHERE kind IN ('stale_read', 'conflict', 'scope_leak', 'truncated_read', 'stale_use')
    UNION
    SELECT o.id, o.event, h.version FROM _occurrences o JOIN _updates u ON u.old = o.version JOIN _holders h USING ("update")
    WHERE o.kind = 'stale_use'
    UNION
    SELECT o.id, l.event, o.version FROM _occurrences o JOIN _links l USING (version) WHERE o.kind = 'stale_copy'
)
SELECT DISTINCT p.id, l.run_id, e.run_scope, l.channel, l.source, if(l.keyless, _hash_key(l.hash), l.key) AS key, l.hash
FROM pointed p JOIN _links l USING (event, version) JOIN _events e USING (event);

-- A blame of no stored run speaks for every run of its scope that read the same content.
CREATE VIEW _confirmations AS
SELECT DISTINCT s.id, c.blame
FROM _culprits c JOIN _suspects s USING (channel, source, key)
WHERE if(c.run_id IS NULL, c.run_scope = s.run_scope AND list_contains(c.hashes, s.hash), c.run_id = s.run_id)
-- And those that an export marked so.
UNION ALL
SELECT unnest(attributes ->> '$."mechtrace.findings.confirmed"[*]'), NULL FROM _stored WHERE contains(attributes, 'mechtrace.findings.confirmed');

CREATE TABLE _findings AS
WITH
touched AS (
    SELECT id, list(t.run_id ORDER BY r.start_ns, t.run_id) AS run_ids, count(*) FILTER (r.failed) AS failed_runs
    FROM (SELECT id, run_id FROM _occurrences UNION SELECT id, other_run_id FROM _occurrences) t JOIN _runs r USING (run_id)
    WHERE NOT r.pruned
    GROUP BY id
),
latest AS (
    SELECT
        *,
        min(seen_ns) OVER w AS first_ns,
        bool_or(NOT coalesce(mended, false)) OVER w AS active,
        count(DISTINCT span_id) OVER w AS times
    FROM _occurrences
    WINDOW w AS (PARTITION BY id)
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY seen_ns DESC, event DESC, cause, detail) = 1
),
excerpts AS (
    SELECT e.event AS text_event, t.item AS text_item, _quoted(t.content) AS excerpt
    FROM _texts t JOIN _events e USING (trace_id, span_id)
    WHERE e.event IN (SELECT text_event FROM latest)
),
named AS (
    SELECT
        f.*,
        CASE
            WHEN x.excerpt IS NULL OR f.channel = 'skill' THEN concat(f.channel, ' ', _quoted(f.key))
            WHEN f.key LIKE 'sha256:%' THEN concat(f.channel, ' ', x.excerpt)
            ELSE concat(f.channel, ' ', f.key, ' = ', x.excerpt)
        END AS subject
    FROM latest f LEFT JOIN excerpts x USING (text_event, text_item)
)
SELECT
    f.id,
    f.kind,
    f.cause,
    if(f.id IN (SELECT id FROM _confirmations), 'confirmed', c.evidence) AS evidence,
    c.severity,
    f.active,
    f.scope,
    f.channel,
    f.source,
    f.key,
    coalesce(t.run_ids, []) AS run_ids,
    format(c.sentence, f.subject, if(t.run_ids IS NULL, _count(f.times, 'call') || ' outside any run', _count(len(t.run_ids), 'run')), coalesce(f.detail, '')) AS sentence,
    c.title,
    c.advice,
    coalesce(t.failed_runs, 0) AS failed_runs,
    f.first_ns,
    f.seen_ns AS last_ns,
    f.version_id,
    f.mixed
FROM named f JOIN _causes c USING (kind, cause) LEFT JOIN touched t USING (id);

-- Worst first.
CREATE VIEW findings AS
SELECT
    id, kind, cause, evidence, severity, active, scope, channel, source, key, run_ids,
    upper(sentence[1]) || sentence[2:] AS message,
    title, advice, failed_runs, _time(first_ns) AS first_seen, _time(last_ns) AS last_seen, version_id,
    if(kind = 'stale_use', cause, NULL) AS route, mixed
FROM _findings
ORDER BY
    active DESC, list_position(['error', 'warning', 'hint'], severity), failed_runs DESC, len(run_ids) DESC,
    last_ns DESC, id;

-- The spans that show each finding.
CREATE VIEW evidence AS
WITH
shown AS (SELECT o.*, c.role, c.other_role FROM _occurrences o JOIN _causes c USING (kind, cause)),
related AS (
    SELECT id, other_event AS event, other_role AS role FROM shown
    UNION SELECT id, event, 'old value recalled' FROM shown s JOIN _events e USING (event) WHERE e.span_id <> s.span_id
    UNION SELECT id, v.event, if(v.traced, 'written', 'first seen')
    FROM shown s JOIN _versions v USING (version)
    WHERE v.event IS DISTINCT FROM s.event
),
roles AS (
    SELECT id, role, true AS at_fault, trace_id, span_id FROM shown
    UNION SELECT id, role, false, trace_id, span_id FROM related JOIN _events USING (event)
)
SELECT r.id AS finding_id, r.role, r.at_fault, s.run_id, s.span_id, s.kind, s.name, _time(s.end_ns) AS "time", s.trace_id
FROM roles r JOIN _spans s USING (trace_id, span_id)
ORDER BY r.id, s.end_ns;
