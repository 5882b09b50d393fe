-- One row for each time that a tool which a skill depends on was gone or changed.
SELECT t.version, t.version_id, t.declared, o.* FROM _skill_tools t JOIN _outages o USING (tool) WHERE o.change <> 'schema' OR t.since_ns < o.from_ns
