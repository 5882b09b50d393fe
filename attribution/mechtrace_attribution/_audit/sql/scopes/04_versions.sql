-- `_traced` has one row for each version that a traced write made: when each became current, and what ended it.

CREATE VIEW _clears AS
SELECT place, event, run_id, start_ns, end_ns, host FROM _events WHERE clears AND key IS NULL AND NOT failed AND NOT undone;

-- Everything that changed an artifact. A clear counts as a delete of each artifact written before it.
CREATE TABLE _changes AS
WITH
done AS (SELECT * FROM _written WHERE NOT failed AND NOT undone),
changes AS (
    SELECT artifact, event, item, if(deletes, 'delete', 'write') AS op, if(deletes, NULL, hash) AS hash, place, expires_ns
    FROM done
    UNION ALL BY NAME
    SELECT artifact, event, 0 AS item, 'retire' AS op
    FROM (SELECT _artifact(place, unnest(retires)) AS artifact, event FROM _events WHERE NOT failed AND NOT undone AND NOT is_read)
    ANTI JOIN done USING (artifact, event)
    UNION ALL BY NAME
    SELECT DISTINCT w.artifact, c.event, 0 AS item, 'delete' AS op
    FROM done w ASOF JOIN _clears c ON c.place = w.place AND c.event > w.event
)
SELECT row_number() OVER (ORDER BY event, item, artifact) AS change, c.*, e.run_id, e.start_ns, e.end_ns, e.host
FROM changes c JOIN _events e USING (event);

-- Each change, filed under the moments within the skew of it. `effect` is the hash it stored, or 'gone'.
CREATE MACRO _moment(ns) AS ns // greatest(getvariable('skew_ns'), 1);
CREATE TABLE _near_changes AS
SELECT artifact, if(op = 'write', hash, 'gone') AS effect, host, start_ns, end_ns,
    unnest(list_distinct(range(_moment(start_ns) - 1, _moment(start_ns) + 2) || range(_moment(end_ns) - 1, _moment(end_ns) + 2))) AS moment
FROM _changes;

-- Whether a change that, by its own clock, came just before one event or just after a later one may have come between them.
CREATE MACRO _filed_between(changes, at_ns, of_artifact, of_effect, from_host, from_ns, to_host, to_ns) AS EXISTS (
    FROM query_table(changes) near
    WHERE near.artifact = of_artifact AND near.effect = of_effect AND near.moment = _moment(at_ns)
        AND near.end_ns + _skew(near.host, from_host) > from_ns AND near.start_ns <= to_ns + _skew(near.host, to_host)
);
CREATE MACRO _may_intervene(changes, of_artifact, of_effect, from_host, from_ns, to_host, to_ns) AS
    _filed_between(changes, from_ns, of_artifact, of_effect, from_host, from_ns, to_host, to_ns)
    OR _filed_between(changes, to_ns, of_artifact, of_effect, from_host, from_ns, to_host, to_ns);

-- Listings of everything in a place, numbered in order. A delete that does not say what it removed
-- counts as an empty one: after it nothing is known to be there, and nothing to be gone.
CREATE TABLE _listings AS
SELECT place, event, start_ns, row_number() OVER (PARTITION BY place ORDER BY start_ns, event) AS n
FROM _events
WHERE (is_read AND complete AND NOT failed AND items IS NOT NULL) OR (vague AND kind LIKE '%delete');

-- Each artifact's unbroken streaks of listings: listing `last + 1` is the first that omits it.
CREATE TABLE _streaks AS
WITH
listed AS (SELECT h.place, h.key, h.hash, l.n FROM _returned h JOIN _listings l USING (event, place)),
present AS (
    SELECT _artifact(place, coalesce(key, _hash_key(hash))) AS artifact, n FROM listed
    UNION
    SELECT w.artifact, l.n
    FROM listed l JOIN (SELECT DISTINCT place, hash, artifact FROM _written) w USING (place, hash)
    WHERE l.key IS NULL
)
SELECT artifact, min(n) AS first, max(n) AS last
FROM (SELECT *, n - row_number() OVER (PARTITION BY artifact ORDER BY n) AS streak FROM present)
GROUP BY artifact, streak;

-- For rows of (id, place, artifact, from_ns): when a complete listing first omitted the artifact.
CREATE MACRO _omissions(rows) AS TABLE
WITH
next_listing AS (
    SELECT r.id, r.place, r.artifact, l.n
    FROM query_table(rows) r
    ASOF JOIN (SELECT place, start_ns, min(n) AS n FROM _listings GROUP BY ALL) l
        ON l.place = r.place AND l.start_ns > r.from_ns
),
omitting AS (
    SELECT x.id, x.place, if(s.last >= x.n, s.last + 1, x.n) AS n
    FROM next_listing x ASOF LEFT JOIN _streaks s ON s.artifact = x.artifact AND s.first <= x.n
)
SELECT id, start_ns AS omitted_ns FROM omitting JOIN _listings USING (place, n);

CREATE VIEW _writes_to_list AS
SELECT change AS id, place, artifact, end_ns + getvariable('settle_ns') AS from_ns FROM _changes WHERE op = 'write';

-- `ended_by` is 'replaced' or 'deleted' if a change made the content wrong. It is 'overwritten' if the
-- next write may have stored the same content. Expiry and omission are lapses, and no fault.
CREATE TABLE _traced AS
WITH
-- In some stores, each read of an item starts its time to live again.
refreshed AS (
    SELECT c.change, max(h.start_ns + c.expires_ns - c.start_ns) AS expires_ns
    FROM (SELECT _artifact(place, key) AS artifact, start_ns FROM _returned SEMI JOIN (FROM _events WHERE refreshes) USING (event)) h
    ASOF JOIN _changes c ON c.artifact = h.artifact AND c.end_ns <= h.start_ns
    GROUP BY c.change
),
lapsing AS (
    SELECT c.* REPLACE (coalesce(r.expires_ns, c.expires_ns) AS expires_ns), least(coalesce(r.expires_ns, c.expires_ns), o.omitted_ns) AS lapsed_ns
    FROM _changes c LEFT JOIN _omissions('_writes_to_list') o ON o.id = c.change LEFT JOIN refreshed r USING (change)
),
marked AS (
    SELECT
        *,
        NOT coalesce(hash = lag(hash) OVER w AND coalesce(lag(lapsed_ns) OVER w, _never()) > end_ns, false) AS differs,
        coalesce(end_ns - lag(end_ns) OVER w >= _skew(host, lag(host) OVER w), true) AS order_sure
    FROM lapsing
    WINDOW w AS (PARTITION BY artifact ORDER BY change)
),
-- Writes of the same content in a row are one state.
states AS (
    SELECT
        artifact,
        min(change) AS change,
        min(start_ns) AS begun_ns,
        arg_max_null(lapsed_ns, change) AS lapsed_ns,
        arg_max_null(expires_ns, change) AS expires_ns,
        max(event) AS last_event
    FROM (SELECT *, count(*) FILTER (differs) OVER (PARTITION BY artifact ORDER BY change) AS state FROM marked)
    GROUP BY artifact, state
),
followed AS (
    SELECT s.*, m.op, m.hash, m.event, m.item, m.end_ns, m.order_sure, lead(change) OVER (PARTITION BY s.artifact ORDER BY change) AS next_change
    FROM states s JOIN marked m USING (change)
)
SELECT
    f.change AS version,
    f.artifact,
    w.place,
    w.scope,
    w.own_scope,
    w.channel,
    w.source,
    w.key,
    f.hash,
    w.words,
    true AS traced,
    f.event,
    f.item,
    f.last_event,
    w.run_id,
    w.host,
    f.begun_ns,
    f.end_ns AS since_ns,
    f.order_sure AS start_sure,
    f.lapsed_ns,
    f.expires_ns,
    n.event AS end_event,
    CASE
        WHEN n.op = 'delete' THEN 'deleted'
        WHEN n.op = 'retire' OR n.hash <> f.hash THEN 'replaced'
        WHEN n.op = 'write' THEN 'overwritten'
    END AS ended_by,
    n.order_sure AS end_sure
FROM followed f
JOIN _written w USING (event, item)
LEFT JOIN marked n ON n.change = f.next_change
WHERE f.op = 'write';
