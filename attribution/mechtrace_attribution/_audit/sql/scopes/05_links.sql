-- `_links` has one row for each hit, with its version. `_versions` has one row for each version: those in
-- `_traced`, and an untraced one for each content that no traced write produced.

CREATE TABLE _hits AS
WITH
first_written AS (
    SELECT artifact, hash, min(begun_ns) AS begun_ns, arg_min_null(host, begun_ns) AS host FROM _traced GROUP BY ALL
),
-- A hit with no key is the version with its content that stayed current longest.
holders AS (
    SELECT v.place, v.hash, v.begun_ns, arg_max(v.key, (coalesce(v.end_event, _never()), v.version)) OVER w AS key
    FROM _traced v SEMI JOIN (SELECT place, hash FROM _returned WHERE key IS NULL) USING (place, hash)
    WINDOW w AS (PARTITION BY v.place, v.hash ORDER BY v.begun_ns)
),
keyed AS (
    SELECT *, false AS keyless FROM _returned WHERE key IS NOT NULL
    UNION ALL
    SELECT h.* REPLACE (coalesce(v.key, _hash_key(h.hash)) AS key), true
    FROM (SELECT * FROM _returned WHERE key IS NULL AND hash IS NOT NULL) h
    ASOF LEFT JOIN holders v ON v.place = h.place AND v.hash = h.hash AND v.begun_ns <= h.end_ns
),
hashed AS (SELECT *, _artifact(place, key) AS artifact FROM keyed)
SELECT
    h.*,
    coalesce(w.begun_ns <= h.end_ns + _skew(h.host, w.host), false) AS written_before,
    if(written_before, greatest(h.end_ns, w.begun_ns), h.end_ns) AS as_of_ns
FROM hashed h LEFT JOIN first_written w USING (artifact, hash);

-- Of an artifact's traced versions, the newest at each moment.
CREATE VIEW _newest AS
SELECT * FROM _traced QUALIFY row_number() OVER (PARTITION BY artifact, since_ns ORDER BY version DESC) = 1;

-- Hits that match no write, yet are the current version: cut short, stripped of trailing space, or
-- from a write whose content was not recorded. One that was said to be cut may happen to equal an older version.
CREATE TABLE _near_hits AS
WITH
beside AS MATERIALIZED (
    SELECT h.event, h.item, v.version, v.hash, v.event AS write_event, v.item AS write_item
    FROM (SELECT * FROM _hits WHERE (said_cut OR NOT written_before) AND hash IS NOT NULL) h
    ASOF JOIN _newest v ON v.artifact = h.artifact AND v.since_ns <= h.end_ns
    WHERE v.ended_by IS DISTINCT FROM 'deleted'
        OR (SELECT end_ns FROM _events e WHERE e.event = v.end_event) >= h.start_ns
),
texts AS MATERIALIZED (
    SELECT e.event, t.item, regexp_replace(t.content, '\s+$', '') AS content
    FROM _texts t JOIN _events e USING (trace_id, span_id)
    WHERE e.event IN (SELECT event FROM beside UNION SELECT write_event FROM beside)
),
compared AS (
    SELECT b.*, whole.content AS whole, regexp_replace(part.content, '\s*(\.\.\.|…)$', '') AS part, part.content = whole.content AS same
    FROM beside b
    LEFT JOIN texts part USING (event, item)
    LEFT JOIN texts whole ON whole.event = b.write_event AND whole.item = b.write_item
)
SELECT
    event,
    item,
    version,
    coalesce(NOT same, false) AS truncated,
    length(part) AS kept,
    length(whole) AS length,
    left(whole[length(part) + 1:], 200) AS cut
FROM compared
WHERE hash IS NULL OR same OR (part <> '' AND starts_with(whole, part));

-- The first sight of each content that no traced write produced. An offer or a bare key is such a
-- sight only if nothing at all was known of the artifact.
CREATE TABLE _first_untraced_reads AS
WITH
unexplained AS (
    SELECT * FROM _hits ANTI JOIN _near_hits USING (event, item) WHERE NOT written_before AND hash IS NOT NULL
),
known AS (
    SELECT artifact, min(ns) AS ns
    FROM (SELECT artifact, begun_ns AS ns FROM _traced UNION ALL SELECT artifact, start_ns FROM unexplained)
    GROUP BY artifact
),
sights AS (
    SELECT * FROM unexplained
    UNION ALL
    SELECT h.* FROM _hits h LEFT JOIN known k USING (artifact) WHERE h.hash IS NULL AND h.end_ns < coalesce(k.ns, _never())
),
firsts AS (
    SELECT * FROM sights QUALIFY row_number() OVER (PARTITION BY artifact, hash ORDER BY start_ns, event, item) = 1
)
SELECT -row_number() OVER (ORDER BY event, item) AS id, start_ns AS from_ns, * FROM firsts;

CREATE TABLE _versions AS
WITH
next_change AS (
    SELECT s.*, c.change, c.op, c.hash AS next_hash, c.event AS change_event, c.end_ns AS change_ns, c.host AS change_host
    FROM _first_untraced_reads s
    ASOF LEFT JOIN (
        SELECT * FROM _changes QUALIFY row_number() OVER (PARTITION BY artifact, end_ns ORDER BY change) = 1
    ) c ON c.artifact = s.artifact AND c.end_ns > s.start_ns
),
next_end AS (
    SELECT s.*, c.event AS clear_event, coalesce(c.event < coalesce(s.change_event, _never()), false) AS cleared,
        if(cleared, c.end_ns - _skew(s.host, c.host), s.change_ns - _skew(s.host, s.change_host)) > s.start_ns AS end_sure
    FROM next_change s ASOF LEFT JOIN _clears c ON c.place = s.place AND c.end_ns > s.start_ns
),
-- A write of the content that was already there makes no new version: the untraced one goes on.
untraced AS (
    SELECT
        s.id AS version, s.artifact, s.place, s.scope, s.own_scope, s.channel, s.source, s.key, s.hash, s.words,
        false AS traced, s.event, s.item, t.last_event, s.host,
        s.start_ns AS begun_ns, s.start_ns AS since_ns, true AS start_sure,
        t.version AS continues,
        t.expires_ns,
        if(continues IS NULL, o.omitted_ns, t.lapsed_ns) AS lapsed_ns,
        CASE WHEN continues IS NOT NULL THEN t.end_event WHEN s.cleared THEN s.clear_event ELSE s.change_event END AS end_event,
        CASE
            WHEN continues IS NOT NULL THEN t.ended_by
            WHEN s.cleared OR s.op = 'delete' THEN 'deleted'
            WHEN s.op = 'retire' OR s.next_hash <> s.hash THEN 'replaced'
            WHEN s.op = 'write' THEN 'overwritten'
        END AS ended_by,
        if(continues IS NULL, s.end_sure, t.end_sure) AS end_sure
    FROM next_end s
    LEFT JOIN _omissions('_first_untraced_reads') o USING (id)
    LEFT JOIN _traced t
        ON t.version = if(s.cleared OR o.omitted_ns < s.change_ns, NULL, s.change) AND t.hash = s.hash
),
every_version AS (
    SELECT * EXCLUDE (continues) FROM untraced
    UNION ALL BY NAME
    SELECT * FROM _traced WHERE version NOT IN (SELECT continues FROM untraced WHERE continues IS NOT NULL)
)
SELECT
    v.*,
    e.end_ns AS ended_ns,
    e.start_ns AS ending_ns,
    e.host AS end_host,
    e.run_id AS end_run_id,
    least(e.end_ns, v.lapsed_ns, _never()) AS until_ns,
    until_ns > (SELECT latest_ns FROM _extent) AS is_current,
    -- Stable when spans arrive late: only content that comes back needs its write to tell it apart.
    left(md5(concat_ws(
        chr(31), v.own_scope, v.channel, v.source, v.key, v.hash,
        if(row_number() OVER (PARTITION BY v.artifact, v.hash ORDER BY v.since_ns, v.version) > 1, w.span_id, '')
    )), 16) AS version_id
FROM every_version v JOIN _events w USING (event) LEFT JOIN _events e ON e.event = v.end_event;

-- Documents that a retrieval returned and no traced write made. They are not memory, so no rule or score judges them.
CREATE TABLE _corpus AS
SELECT v.version
FROM _versions v JOIN _events e USING (event)
WHERE e.retrieval AND NOT v.traced AND (v.source = '' OR v.artifact NOT IN (SELECT artifact FROM _changes));

CREATE TABLE _links AS
WITH
by_content AS (
    SELECT h.*, v.version
    FROM (SELECT * FROM _hits WHERE hash IS NOT NULL) h
    ASOF LEFT JOIN (SELECT artifact, hash, begun_ns, max(version) AS version FROM _versions GROUP BY ALL) v
        ON v.artifact = h.artifact AND v.hash = h.hash AND v.begun_ns <= h.as_of_ns
),
by_key AS (
    SELECT h.*, v.version
    FROM (SELECT * FROM _hits WHERE hash IS NULL) h
    ASOF JOIN (SELECT artifact, begun_ns, max(version) AS version FROM _versions GROUP BY ALL) v
        ON v.artifact = h.artifact AND v.begun_ns <= h.end_ns
),
-- The traced version behind a near hit may have been absorbed into an untraced one.
near AS (
    SELECT n.event, n.item, n.truncated, v.version
    FROM _near_hits n JOIN _traced t USING (version) JOIN _versions v USING (artifact, last_event)
)
SELECT
    h.* EXCLUDE (written_before, as_of_ns) REPLACE (if(h.said_cut, coalesce(n.version, h.version), coalesce(h.version, n.version)) AS version),
    coalesce((h.said_cut OR h.version IS NULL) AND n.truncated, false) AS truncated
FROM (SELECT * FROM by_content UNION ALL SELECT * FROM by_key) h LEFT JOIN near n USING (event, item);

-- Reads of a version's body outside the run that wrote it.
CREATE TABLE _reuse AS
SELECT l.version, count(*) AS reads, count(DISTINCT l.run_id) AS runs, max(l.end_ns) AS last_ns
FROM _links l JOIN _versions v USING (version)
WHERE NOT l.offer AND coalesce(l.run_id <> v.run_id, true)
GROUP BY l.version;
