-- One row for each scope that is some users' own: each of its namespaces holds the id of a run's user.
-- The scopes of one user are analysed together, under that user's id. It is called their `home`.
WITH
users AS MATERIALIZED (SELECT unit, user_id, _label_key(user_id) AS key FROM _pieces WHERE user_id IS NOT NULL),
labels AS MATERIALIZED (
    SELECT *, _label_key(label) AS key, list_transform(namespace, lambda one: if(one = label, '*', one)) AS shape
    FROM (SELECT DISTINCT unit, scope, namespace, wrote, unnest(namespace) AS label FROM _pieces)
),
held AS (
    SELECT scope, namespace, list_sort(list(DISTINCT user_id)) AS users
    FROM (SELECT DISTINCT scope, namespace, label, key, shape FROM labels) JOIN (SELECT DISTINCT user_id, key FROM users) USING (key)
    -- A number may as well be a product's. It is a user's if some user's run wrote under its own number in that place.
    WHERE NOT regexp_full_match(label, '\d+') OR len(shape) = 1 OR shape IN (SELECT shape FROM labels SEMI JOIN users USING (unit, key) WHERE wrote)
    GROUP BY ALL
)
SELECT scope, any_value(users) AS users, if(len(any_value(users)) = 1, any_value(users)[1], scope) AS home
FROM (SELECT DISTINCT scope, namespace FROM labels) LEFT JOIN held USING (scope, namespace)
GROUP BY scope
HAVING count(users) = count(*) AND count(DISTINCT users) = 1
