-- One row for each unit and each scope that it touched. Its weight is shared among them.
CREATE TABLE _unit_scopes AS
WITH
units AS MATERIALIZED (
    SELECT unit, bit_xor(digest) AS digest, sum(weight) AS weight, coalesce(min(scope) FILTER (spans > 0), 'default') AS scope
    FROM _pieces
    GROUP BY unit
),
others AS MATERIALIZED (SELECT DISTINCT u.* REPLACE (p.scope AS scope) FROM _pieces p JOIN units u USING (unit) WHERE p.scope <> u.scope)
SELECT unit, scope, digest, ceil(weight / coalesce(s.scopes, 1))::BIGINT AS weight
FROM (FROM units UNION ALL FROM others) LEFT JOIN (SELECT unit, count(*) + 1 AS scopes FROM others GROUP BY unit) s USING (unit);
