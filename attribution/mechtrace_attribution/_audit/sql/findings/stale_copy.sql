-- One row for each current memory or skill in which an old value lives on after an update about the same subject.
-- A file that keeps it through many edits has one finding, on the first of those versions.
-- Input: _old_value_holders
WITH
restored AS (
    SELECT o.change, b.since_ns AS ns
    FROM _old_values o ASOF JOIN _restored_values b ON b.artifact = o.new_artifact AND b.value = o.value AND b.since_ns > o.at_ns
),
copies AS (
    SELECT c.version, c.artifact, c.event, c.since_ns, c.is_current AND r.ns IS NULL AS remains, h.entry, o.value, o.what, o.event AS update_event, o.run_id, o.at_ns,
        o.pair, o.score
    FROM _old_value_holders h JOIN _old_values o USING (change) JOIN _versions c ON c.version = h.version LEFT JOIN restored r USING (change)
    WHERE h.entry IS NOT NULL AND c.end_run_id IS DISTINCT FROM coalesce(o.run_id, '')
        AND coalesce(c.since_ns < r.ns, true)
        -- In a store that only appends, a later memory with the old value is a change back.
        AND (c.since_ns < o.at_ns OR NOT o.is_conflict)
        AND NOT _write_missing(c.scope, o.at_ns, _never())
)
SELECT
    version,
    event,
    update_event AS other_event,
    run_id AS other_run_id,
    'left_behind' AS cause,
    concat(_quoted(what.value), if(_is_short(length), '', ' in ' || _quoted(entry)), ', after an update to ', _quoted(what.new_sentence), _judged_by(pair, score)) AS detail,
    pair,
    _judge_of(pair) AS judge,
    round(score, 2) AS confidence,
    greatest(at_ns, since_ns) AS seen_ns,
    NOT bool_or(remains) OVER same AS fixed
FROM copies JOIN (SELECT version, length FROM _contents) USING (version)
WINDOW same AS (PARTITION BY artifact, value)
QUALIFY since_ns = min(since_ns) OVER same
