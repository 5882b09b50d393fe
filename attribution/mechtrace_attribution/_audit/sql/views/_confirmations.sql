-- One row for each finding and each blame that confirms it. A blame of no stored run speaks for every run
-- of its scope that read the same content.
SELECT DISTINCT s.id, c.blame
FROM _culprits c JOIN _suspects s USING (channel, source, key)
WHERE if(c.run_id IS NULL, c.run_scope = s.run_scope AND list_contains(c.hashes, s.hash), c.run_id = s.run_id)
UNION ALL
SELECT id, NULL FROM _marked
