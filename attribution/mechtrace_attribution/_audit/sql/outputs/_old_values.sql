-- One row for each version that an update replaced: the values that it did away with, and the other versions that held them.
SELECT _stored_version(old) AS version, scope, list(DISTINCT o.what.value) AS "values", list(DISTINCT _stored_version(h.version)) FILTER (h.version IS NOT NULL) AS holders
FROM _old_values o LEFT JOIN _old_value_holders h USING (change)
GROUP BY old, scope
