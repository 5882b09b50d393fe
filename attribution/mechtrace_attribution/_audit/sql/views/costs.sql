-- One row for each artifact that reached a prompt, with the tokens that it took there.
SELECT v.scope, v.channel, v.source, v.key, sum(s.in_prompts)::BIGINT AS prompts, sum(s.tokens)::BIGINT AS tokens,
    sum(s.unused_tokens)::BIGINT AS unused_tokens
FROM _spending s JOIN _versions v USING (version)
WHERE s.in_prompts > 0
GROUP BY ALL
ORDER BY tokens DESC, v.scope, v.key
