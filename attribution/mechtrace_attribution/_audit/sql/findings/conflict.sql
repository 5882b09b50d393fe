-- One row for each read that returned the older of two current memories or entries that disagree.
-- Nothing is known about reads of a snapshot, so there the newer one's write is the occasion.
-- Input: _updates
WITH
outdated AS MATERIALIZED (
    SELECT "update", unnest(coalesce(versions, [old])) AS version, coalesce(about, '') AS part, at_ns, score FROM _updates WHERE is_conflict
),
-- Of several newer values, the last one that was there at the time.
reads AS (
    SELECT o."update", l.version, l.event, l.start_ns, l.end_ns, l.host
    FROM (FROM _links JOIN (SELECT DISTINCT version, part FROM outdated) USING (version) WHERE NOT offer) l
    ASOF JOIN (FROM outdated QUALIFY row_number() OVER (PARTITION BY version, part, at_ns ORDER BY score DESC, "update" DESC) = 1) o
        ON o.version = l.version AND o.part = l.part AND o.at_ns < l.start_ns
),
occasions AS (
    SELECT "update", l.version, l.event, if(u.pair IS NULL, 'both_current', 'judged') AS cause
    FROM reads l JOIN _updates u USING ("update")
    WHERE l.start_ns <= u.both_until_ns AND l.start_ns > u.at_ns + _delay(l.host, u.host) AND NOT _write_missing(u.scope, u.old_since_ns, l.end_ns)
    UNION ALL
    SELECT "update", u.old, u.event, 'stored'
    FROM _updates u JOIN _versions o ON o.version = u.old SEMI JOIN _snapshots s ON s.run_id = o.run_id
    WHERE u.is_conflict AND coalesce(u.both_current, u.both_until_ns > (SELECT latest_ns FROM _extent))
)
SELECT
    x.version,
    x.event,
    if(x.cause = 'stored', NULL, u.event) AS other_event,
    x.cause,
    u.about,
    u.origin,
    u.pair,
    coalesce(u.entry, was.text) AS entry,
    n.key AS other_key,
    coalesce(u.other_entry, now.text) AS other_entry,
    _judge_of(u.pair) AS judge,
    round(u.score, 2) AS confidence,
    coalesce(_quoted(u.other_entry, width := 200) || _judged_by(u.pair, u.score), _quoted(now.text)) AS detail,
    NOT coalesce(u.both_current, o.is_current AND n.is_current) AS fixed
FROM occasions x
JOIN _updates u USING ("update")
JOIN _versions o ON o.version = u.old
JOIN _versions n ON n.version = u.new
JOIN _contents was ON was.version = u.old
JOIN _contents now ON now.version = u.new
