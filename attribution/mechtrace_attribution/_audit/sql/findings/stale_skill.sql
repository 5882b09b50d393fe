-- One row for each skill that a run read. It is a fault if totals/_occurrences.sql finds that a tool it
-- depends on was gone by then, or had a newer schema that breaks it.
-- Input: _recalls
SELECT r.version, r.event, NOT v.is_current AS fixed FROM _recalls r JOIN _versions v USING (version) WHERE r.channel = 'skill'
