-- One row for each version with text that a run read, with the tokens that it put into the run's prompts.
SELECT u.scope, u.version, u.end_ns, u.in_prompts, u.in_prompts * _estimated_tokens(c.length, c.bytes) AS tokens,
    bool_or(u.used) OVER (PARTITION BY u.version) AS ever_used,
    if(ever_used, round(tokens * coalesce(c.unused_share, 0))::BIGINT, tokens * (NOT ever_used)::INT) AS unused_tokens
FROM _uses u JOIN _sizes c USING (version)
