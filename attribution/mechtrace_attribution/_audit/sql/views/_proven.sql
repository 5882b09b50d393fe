-- One row for each culprit of a blame and each finding that had pointed to it. A blame of no stored run speaks for every run
-- of its scope that read the same content.
SELECT s.id, c.*
FROM _culprits c JOIN _suspects s USING (channel, source, key)
WHERE c.is_entry IS NOT TRUE AND if(c.run_id IS NULL, c.run_scope = s.run_scope AND list_contains(c.hashes, s.hash), c.run_id = s.run_id)
UNION
SELECT unnest(findings) AS id, * FROM _culprits WHERE is_entry
