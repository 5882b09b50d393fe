-- The traces whose meaning the `_new` spans may have changed: their own, and, since a conversation
-- takes its user from any of its runs, those that a conversation ties to them.
WITH RECURSIVE
new AS MATERIALIZED (SELECT DISTINCT trace_id, if(kind IS NULL, _conversation(attributes), NULL) AS conversation FROM _new),
ties AS MATERIALIZED (SELECT trace_id, conversation FROM new WHERE conversation IS NOT NULL UNION SELECT trace_id, conversation FROM _marks WHERE conversation IS NOT NULL),
tied AS (
    SELECT trace_id FROM new
    UNION
    SELECT other.trace_id FROM tied JOIN ties USING (trace_id) JOIN ties other USING (conversation)
)
FROM tied
