-- `_events` has one row for each read or write. The other tables have the items in them, by their hashes.

-- Clocks of different hosts may disagree by the skew, and a store may take `settle` to show a write.
CREATE MACRO _skew(host, other) AS if(host IS NOT DISTINCT FROM other, 0, getvariable('skew_ns'));
CREATE MACRO _delay(host, other) AS _skew(host, other) + getvariable('settle_ns');
-- A time that was left out, or that the store cut to 2^62.
CREATE MACRO _is_no_time(ns) AS ns = 0 OR ns >= 4611686018427387904;

CREATE TABLE _events AS
WITH events AS (
    SELECT
        s.trace_id,
        s.span_id,
        s.run_id,
        s.kind,
        _is_read(s.kind) AS is_read,
        -- A summary of a conversation is part of its history.
        if(s.source = 'compacted context', 'session', split_part(s.kind, '_', 1)) AS channel,
        coalesce(s.scope, if(s.scope_unsure, NULL, r.own_scope), 'default') AS own_scope,
        contains(s.attributes, '"mechtrace.namespace"') AS in_namespace,
        -- With no run to go by, it is in the default scope for sure only if no run has any other.
        -- With no time to go by, it has no place in its scope's history either.
        NOT _is_no_time(s.start_ns) AND NOT _is_no_time(s.end_ns) AND (s.scope IS NOT NULL
            OR (s.run_id IS NOT NULL AND s.scope_unsure IS NULL)
            OR NOT (SELECT has_scopes FROM _extent)) AS scope_known,
        r.own_scope AS run_scope,
        coalesce(s.source, '') AS source,
        s.key,
        hash(s.key, s.query) AS request,
        s.query <> '' AS searched,
        s.kind = 'session_lookup' AND s.key IS NULL AND s.query IS NULL AS loads_history,
        s.start_ns,
        s.end_ns,
        s.host,
        s.failed,
        s.pruned,
        len(s.records) AS items,
        coalesce(s.complete, false) AS complete,
        coalesce(s.frozen, false) AS frozen,
        coalesce(s.clears, false) AS clears,
        coalesce(s.patch, false) AS patch,
        s.tool_name IS NOT NULL AS by_model,
        coalesce(s.origin = 'retrieval', false) AS retrieval,
        s.vague AND NOT s.failed AS vague,
        s.attributes ->> '$."mechtrace.intervention"' AS intervention,
        s.attributes ->> '$."mechtrace.cut"' AS cut_notice,
        coalesce(s.attributes ->> '$."mechtrace.undone"' = 'true', false) AS undone,
        coalesce(contains(s.attributes, '"mechtrace.refreshes":true'), false) AS refreshes,
        coalesce(contains(s.attributes, '"mechtrace.inferred":true'), false) AS inferred,
        s.retires,
        s.expires_ns,
        s.records::STRUCT(id VARCHAR, hash VARCHAR, whole_hash VARCHAR, words INTEGER, scope VARCHAR, deleted BOOLEAN)[] AS records
    FROM _spans s LEFT JOIN _runs r USING (run_id)
    WHERE _is_read(s.kind) OR _is_write(s.kind)
)
-- Events are numbered in the order they ended, so that equal times still give one order.
SELECT row_number() OVER (ORDER BY end_ns, start_ns, span_id, trace_id) AS event, _event_id(trace_id, span_id) AS event_id,
    _place(own_scope, channel, source) AS place, coalesce(home, own_scope) AS scope, events.*
FROM events LEFT JOIN _homes USING (own_scope);

CREATE VIEW _items AS
SELECT
    * EXCLUDE (records),
    unnest(if(len(records) > 0, records, [NULL])) AS record,
    unnest(range(1, greatest(len(records), 1) + 1)) AS item
FROM _events;

CREATE VIEW _texts AS
SELECT trace_id, span_id, generate_subscripts(records, 1) AS item, unnest(records).content AS content
FROM _spans
WHERE records IS NOT NULL;

-- Each item that a read returned. A hit that names a scope belongs to that scope. If a whole record
-- was written, and not just its content field, the record is what counts.
CREATE TABLE _returned AS
WITH wholes AS (SELECT DISTINCT place AS whole_place, record.hash AS whole FROM _items WHERE NOT is_read)
SELECT
    event,
    item,
    coalesce(h.home, record.scope, scope) AS scope,
    coalesce(record.scope, i.own_scope) AS own_scope,
    record.scope IS NOT NULL AS names_scope,
    channel,
    source,
    _place(coalesce(record.scope, i.own_scope), channel, source) AS place,
    coalesce(record.id, key) AS key,
    if(kind = 'skill_list', NULL, coalesce(whole, record.hash)) AS hash,
    record.words,
    kind = 'skill_list' AS offer,
    cut_notice IS NOT NULL AS said_cut,
    scope_known,
    run_id,
    start_ns,
    end_ns,
    host
FROM _items i LEFT JOIN wholes ON whole = record.whole_hash AND whole_place = _place(coalesce(record.scope, i.own_scope), channel, source)
LEFT JOIN _homes h ON h.own_scope = record.scope
WHERE is_read AND NOT failed AND items > 0;

CREATE TABLE _intervened_runs AS SELECT DISTINCT run_id FROM _events WHERE intervention IS NOT NULL AND run_id IS NOT NULL;

-- Each item that a write stored or deleted, failed ones too.
CREATE TABLE _written AS
WITH
given AS (
    SELECT
        event, item, place, scope, own_scope, channel, source, run_id, start_ns, end_ns, host, failed, undone, expires_ns, scope_known,
        kind LIKE '%delete' OR coalesce(record.deleted, false) AS deletes,
        coalesce(record.id, key) AS key,
        record.hash,
        record.words
    FROM _items
    WHERE NOT is_read
),
-- A store that assigns ids shows, in a later read, which one a write with no key was given.
assigned AS (
    SELECT place, hash, end_ns, min(key) AS key
    FROM _returned
    SEMI JOIN (SELECT place, hash FROM given WHERE key IS NULL) USING (place, hash)
    ANTI JOIN given USING (place, hash, key)
    WHERE key IS NOT NULL
    GROUP BY ALL
),
keyed AS (
    SELECT * FROM given WHERE key IS NOT NULL
    UNION ALL
    SELECT g.* REPLACE (coalesce(if(g.failed, NULL, a.key), _hash_key(g.hash)) AS key)
    FROM (SELECT * FROM given WHERE key IS NULL AND NOT deletes) g
    ASOF LEFT JOIN assigned a ON a.place = g.place AND a.hash = g.hash AND a.end_ns >= g.start_ns
)
SELECT _artifact(place, key) AS artifact, * FROM keyed WHERE key IS NOT NULL;

-- The runs of a scope: its own, and those that touched it by name.
CREATE TABLE _scope_runs AS
SELECT x.scope, r.* EXCLUDE (scope)
FROM (SELECT scope, run_id FROM _runs UNION SELECT scope, run_id FROM _events) x JOIN _runs r USING (run_id);

-- `_gaps` are the times of damaged segments, which may have held any scope's spans.
CREATE VIEW _lost_spans AS SELECT scope, start_ns, end_ns FROM _gaps, (SELECT scope FROM _events UNION SELECT scope FROM _returned);

-- Whether a write may be missing from a scope's history between two times.
CREATE TABLE _lost_writes AS
SELECT scope, start_ns, end_ns FROM _scope_runs WHERE lost_writes
UNION ALL
SELECT scope, 0, _never() FROM _events WHERE NOT is_read AND (_is_no_time(start_ns) OR _is_no_time(end_ns))
UNION ALL
SELECT scope, start_ns, end_ns FROM _events WHERE vague AND kind LIKE '%write'
UNION ALL
FROM _lost_spans;
CREATE MACRO _write_missing(in_scope, from_ns, to_ns) AS EXISTS (
    SELECT 1 FROM _lost_writes gap WHERE gap.scope = in_scope AND gap.end_ns >= from_ns AND gap.start_ns <= to_ns
);

-- A stored empty value looks, to a read, just like nothing.
CREATE MACRO _is_empty(hash) AS coalesce(hash IN (SELECT left(sha256(unnest(['', 'null', '[]', '{}'])), 16)), false);
