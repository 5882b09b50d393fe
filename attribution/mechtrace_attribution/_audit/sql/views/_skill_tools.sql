-- One row for each tool that a version of a skill depends on.
SELECT n.*, s.version, s.since_ns FROM _skill_needs n JOIN _skill_texts s USING (version_id)
