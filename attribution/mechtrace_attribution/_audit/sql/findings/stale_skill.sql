-- A run read a skill. It is a fault if across/2_occurrences.sql finds that a tool it depends on was
-- gone by then, or had a newer schema that breaks it.
SELECT r.version, r.event, NOT v.is_current AS fixed FROM _recalls r JOIN _versions v USING (version) WHERE r.channel = 'skill'
