-- One row for each finding that is about old values, with those values. A stale copy holds those of another version.
SELECT id, list(DISTINCT value ORDER BY value) AS old
FROM (
    SELECT f.id, unnest(w."values") AS value
    FROM _findings f JOIN _versions v USING (version_id)
    LEFT JOIN _old_value_holders h ON f.kind = 'stale_copy' AND h.version = v.version
    JOIN _old_values w ON w.version = coalesce(h.old, v.version)
)
GROUP BY id
