-- The traces whose meaning the `_new` spans may have changed: their own, and, since a conversation
-- takes its user from any of its runs, those that conversations tie to them.
CREATE TABLE _traces AS
WITH RECURSIVE
new AS MATERIALIZED (SELECT DISTINCT trace_id, if(kind IS NULL, _conversation(attributes), NULL) AS conversation FROM _new),
ties AS MATERIALIZED (
    SELECT DISTINCT unnest([trace_id, ' ' || conversation]) AS one, unnest([' ' || conversation, trace_id]) AS other
    FROM (FROM new UNION ALL SELECT trace_id, conversation FROM _marks)
    WHERE conversation IS NOT NULL
),
tied AS (SELECT trace_id AS one FROM new UNION SELECT other FROM tied JOIN ties USING (one))
SELECT one AS trace_id FROM tied WHERE NOT starts_with(one, ' ');
