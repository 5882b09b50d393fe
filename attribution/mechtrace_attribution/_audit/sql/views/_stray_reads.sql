-- One row for each item whose read may have returned another place's version: outside any run, or (skills
-- are often installed for every scope) of a skill that this scope did not write.
SELECT l.scope AS owning_scope, l.channel, l.source, l.key, l.hash, max(l.end_ns) AS ns
FROM _links l JOIN _versions v USING (version)
WHERE NOT l.offer AND (NOT l.scope_known OR l.channel = 'skill') AND NOT (l.scope_known AND v.traced)
GROUP BY ALL
