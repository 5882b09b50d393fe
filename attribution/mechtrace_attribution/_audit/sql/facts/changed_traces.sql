-- One row for each trace whose meaning the `_new` spans may have changed. Those are their own traces and,
-- since a conversation takes its user from any of its runs, the traces that conversations tie to them.
CREATE TABLE _changed_traces AS
WITH RECURSIVE
new AS MATERIALIZED (
    SELECT DISTINCT _trace_hash(trace_id) AS trace, _conversation_hash(if(kind IS NULL, _conversation(attributes), NULL)) AS conversation FROM _new
),
ties AS MATERIALIZED (
    SELECT DISTINCT unnest([trace, conversation]) AS one, unnest([conversation, trace]) AS other
    FROM (FROM new UNION ALL SELECT trace, conversation FROM _old_pieces)
    WHERE conversation IS NOT NULL
),
tied AS (SELECT trace AS one FROM new UNION SELECT other FROM tied JOIN ties USING (one))
SELECT one AS trace FROM tied;
