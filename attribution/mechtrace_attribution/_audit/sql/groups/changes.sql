-- Compares `_copies`, the traces that have new spans, with the `_marks` of what is on the shelves.

CREATE TABLE _fresh AS FROM _marked_spans('_copies');
CREATE TABLE _once_shelved AS FROM _marks WHERE identity IN (SELECT identity FROM _fresh);
CREATE TABLE _before AS FROM _once_shelved SEMI JOIN _homes USING (unit, part);
CREATE TABLE _changed AS FROM _fresh WHERE digest NOT IN (SELECT digest FROM _before);

-- The homes, until now, of the units that have gained, lost or changed a span.
CREATE TABLE _unsettled AS
FROM _homes WHERE unit IN (SELECT unit FROM _changed UNION SELECT unit FROM _before SEMI JOIN _changed USING (identity));

CREATE MACRO _with_changes(shelves) AS TABLE
SELECT * EXCLUDE (identity, digest, unit, conversation) FROM _changed
UNION ALL BY NAME
FROM _once_each(shelves) ANTI JOIN _changed USING (trace_id, span_id);
