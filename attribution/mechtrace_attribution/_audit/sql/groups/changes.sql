-- Compares `_copies`, the traces that have new spans, with the `_marks` of what is on the shelves.

CREATE TABLE _fresh AS FROM _marks_of('_copies');
CREATE TABLE _before AS SELECT identity, digest, run, home FROM _marks WHERE identity IN (SELECT identity FROM _fresh);
CREATE TABLE _changed AS FROM _fresh WHERE digest NOT IN (SELECT digest FROM _before);

-- The shelved spans that must find their homes anew: those that changed, and the rest of their runs.
CREATE TABLE _unsettled AS
WITH replaced AS (FROM _before SEMI JOIN _changed USING (identity))
SELECT identity, home FROM replaced
UNION
SELECT identity, home FROM _marks WHERE run IN (SELECT run FROM _changed UNION SELECT run FROM replaced);
