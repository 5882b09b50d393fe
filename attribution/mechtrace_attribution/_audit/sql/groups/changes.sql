-- Compares `_copies`, the traces that have new spans, with what is `_shelved`.

CREATE TABLE _fresh AS FROM _copies;
CREATE TABLE _before AS SELECT identity, digest, run_id, home FROM _shelved WHERE identity IN (SELECT identity FROM _fresh);
CREATE TABLE _changed AS FROM _fresh WHERE digest NOT IN (SELECT digest FROM _before);

-- The shelved spans that must find their homes anew: those that changed, and the rest of their runs.
CREATE TABLE _unsettled AS
WITH replaced AS (FROM _before SEMI JOIN _changed USING (identity))
SELECT identity, home FROM replaced
UNION
SELECT identity, home FROM _shelved WHERE run_id IN (SELECT run_id FROM _changed UNION SELECT run_id FROM replaced);
