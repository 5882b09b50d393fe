-- One row for each thing that the audit's totals count, at the moment that `--since` goes by.
SELECT coalesce(s.scope, r.own_scope, 'default') AS owning_scope, s.end_ns AS ns, 1 AS spans, (run_id IS NULL)::INT AS spans_outside_runs
FROM _spans s LEFT JOIN _runs r USING (run_id) WHERE NOT s.pruned
UNION ALL BY NAME
SELECT own_scope AS owning_scope, end_ns AS ns, is_read::INT AS reads, (NOT is_read)::INT AS writes,
    (is_read AND items IS NULL AND NOT failed)::INT AS unobservable_reads, (NOT scope_known)::INT AS unscoped_events
FROM _events WHERE NOT pruned AND NOT inferred
UNION ALL BY NAME
SELECT own_scope AS owning_scope, end_ns AS ns, 1 AS pruned_writes FROM _events WHERE pruned AND NOT is_read
UNION ALL BY NAME
SELECT own_scope AS owning_scope, end_ns AS ns, sum(tokens)::BIGINT AS memory_tokens,
    sum(tokens - unused_tokens)::BIGINT AS used_tokens, sum(unused_tokens)::BIGINT AS unused_tokens
FROM _spending JOIN (SELECT version, own_scope FROM _versions) USING (version) WHERE in_prompts > 0 GROUP BY ALL
UNION ALL BY NAME
SELECT own_scope AS owning_scope, end_ns AS ns, input_tokens FROM _usage JOIN _runs USING (run_id)
UNION ALL BY NAME
SELECT own_scope AS owning_scope, count(*)::INT AS versions_without_text FROM _versions ANTI JOIN _contents USING (version) ANTI JOIN _cut_versions USING (version) WHERE hash IS NOT NULL GROUP BY ALL
UNION ALL BY NAME
SELECT own_scope AS owning_scope, count(*)::INT AS versions_cut FROM _versions SEMI JOIN _cut_versions USING (version) GROUP BY ALL
