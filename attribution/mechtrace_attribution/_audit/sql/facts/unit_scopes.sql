-- One row for each unit and each scope that it touched, with that scope's home. Its weight is shared among them.
CREATE TABLE _unit_scopes AS
WITH
units AS MATERIALIZED (
    SELECT unit, bit_xor(digest) AS digest, sum(weight) AS weight, coalesce(min(scope) FILTER (spans > 0), 'default') AS scope
    FROM _pieces
    GROUP BY unit
),
-- A home is a scope too, even if no span names it.
named AS (SELECT unit, scope FROM _pieces UNION ALL SELECT unit, home FROM _pieces JOIN _owners USING (scope)),
others AS MATERIALIZED (SELECT DISTINCT u.* REPLACE (p.scope AS scope) FROM named p JOIN units u USING (unit) WHERE p.scope <> u.scope)
SELECT unit, scope, coalesce(o.home, scope) AS home, hash(digest, o.users) AS digest, ceil(weight / coalesce(s.scopes, 1))::BIGINT AS weight
FROM (FROM units UNION ALL FROM others)
LEFT JOIN (SELECT unit, count(*) + 1 AS scopes FROM others GROUP BY unit) s USING (unit)
LEFT JOIN _owners o USING (scope);
