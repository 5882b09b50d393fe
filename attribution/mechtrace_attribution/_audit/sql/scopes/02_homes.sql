-- From here on, `scope` is the home that facts/_owners.sql gives it, so that every rule sees a user's scopes as one.
-- `own_scope` is the scope as it was traced. Ids are made from that, and it is what outputs/ stores.

CREATE TABLE _homes AS SELECT scope AS own_scope, home FROM _owners WHERE home <> scope;

ALTER TABLE _runs RENAME TO _traced_runs;
CREATE TABLE _runs AS
SELECT r.* REPLACE (coalesce(h.home, r.scope) AS scope), r.scope AS own_scope FROM _traced_runs r LEFT JOIN _homes h ON h.own_scope = r.scope;
DROP TABLE _traced_runs;
