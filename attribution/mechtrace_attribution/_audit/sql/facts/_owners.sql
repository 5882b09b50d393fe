-- One row for each scope that is some users' own: each of its namespaces holds the id of a run's user.
-- The scopes of one user are analysed together, under that user's id. It is called their `home`.
WITH
users AS (SELECT DISTINCT user_id FROM _pieces WHERE user_id IS NOT NULL),
namespaces AS MATERIALIZED (SELECT DISTINCT scope, namespace FROM _pieces WHERE namespace IS NOT NULL),
held AS (
    SELECT scope, namespace, list_sort(list(DISTINCT user_id)) AS users
    FROM (SELECT *, unnest(namespace) AS user_id FROM namespaces) SEMI JOIN users USING (user_id)
    GROUP BY ALL
)
SELECT scope, any_value(users) AS users, if(len(any_value(users)) = 1, any_value(users)[1], scope) AS home
FROM namespaces LEFT JOIN held USING (scope, namespace)
GROUP BY scope
HAVING count(users) = count(*) AND count(DISTINCT users) = 1
