-- The changed units' homes from now on.
CREATE TABLE _moving AS FROM _with_changes('_unsettled_shelves');
CREATE TABLE _settled AS FROM _homes_of('_moving');
CREATE VIEW _homes_now AS SELECT * EXCLUDE (part) FROM _homes ANTI JOIN _unsettled USING (unit) UNION ALL FROM _settled;
