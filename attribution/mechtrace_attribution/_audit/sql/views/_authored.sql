-- One row for each content that a scope wrote under a key. A write of unknown scope may be anyone's.
SELECT scope AS owning_scope, channel, key, hash, min(end_ns) AS written_ns, arg_min(event, position) AS event, bool_and(scope_known) AS scope_known
FROM _written
WHERE NOT failed AND NOT deletes AND channel <> 'skill'
GROUP BY ALL
