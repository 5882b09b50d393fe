-- One row for each read that returned the older of two current versions that give one subject different values.
-- Input: _updates
SELECT u.old AS version, l.event, u.event AS other_event, 'both_current' AS cause, _quoted(c.text) AS detail,
    NOT (o.is_current AND n.is_current) AS fixed
FROM (
    -- Of several newer values, the last one that was there at the time.
    SELECT u."update", l.event
    FROM (FROM _links WHERE NOT offer) l
    ASOF JOIN (FROM _updates WHERE is_conflict QUALIFY row_number() OVER (PARTITION BY old, at_ns ORDER BY "update" DESC) = 1) u
        ON u.old = l.version AND u.at_ns < l.start_ns
    WHERE l.start_ns <= u.both_until_ns AND l.start_ns > u.at_ns + _delay(l.host, u.host) AND NOT _write_missing(u.scope, u.old_since_ns, l.end_ns)
) l
JOIN _updates u USING ("update")
JOIN _versions o ON o.version = u.old
JOIN _versions n ON n.version = u.new
JOIN _contents c ON c.version = u.new
