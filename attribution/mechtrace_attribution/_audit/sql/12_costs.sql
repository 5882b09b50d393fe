-- What memory costs in prompts.

-- An estimate: four characters a token, or one for each character beyond Latin.
CREATE MACRO _estimated_tokens(length, bytes) AS ceil((length - (bytes - length) / 2) / 4 + (bytes - length) / 2)::BIGINT;

CREATE VIEW _spending AS
SELECT u.run_id, u.scope, u.artifact, u.version, u.end_ns, u.in_prompts, u.in_prompts * _estimated_tokens(c.length, c.bytes) AS tokens,
    bool_or(u.used) OVER (PARTITION BY u.version) AS ever_used
FROM _uses u JOIN _contents c USING (version);

CREATE VIEW costs AS
SELECT v.scope, v.channel, v.source, v.key, sum(s.in_prompts)::BIGINT AS prompts, sum(s.tokens)::BIGINT AS tokens,
    if(count(s.ever_used) > 0, coalesce(sum(s.tokens) FILTER (NOT s.ever_used), 0), NULL)::BIGINT AS unused_tokens
FROM _spending s JOIN _versions v USING (version)
WHERE s.in_prompts > 0
GROUP BY ALL
ORDER BY tokens DESC, v.scope, v.key;

-- Each run's input tokens. A span with usage below it only rolls that up, and is not counted.
CREATE VIEW _usage AS
WITH RECURSIVE
counted AS MATERIALIZED (SELECT run_id, span_id, parent_id, input_tokens FROM spans WHERE input_tokens IS NOT NULL),
above AS (
    SELECT run_id, parent_id AS span_id FROM counted
    UNION
    SELECT s.run_id, s.parent_id FROM above JOIN _spans s USING (run_id, span_id)
)
SELECT run_id, sum(input_tokens)::BIGINT AS input_tokens FROM counted ANTI JOIN above USING (run_id, span_id) GROUP BY run_id;
