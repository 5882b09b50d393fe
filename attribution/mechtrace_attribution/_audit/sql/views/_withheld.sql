-- One row for each hit that an intervention or a holdout kept from the agent.
SELECT event, run_id, place, end_ns, hit.id AS key, hit.hash, hit.content
FROM (
    SELECT *, unnest(list_concat(lists.withheld, lists.replaced)) AS hit
    FROM (
        SELECT *, try(from_json(intervention, '{"withheld": [{"id": "VARCHAR", "hash": "VARCHAR", "content": "VARCHAR"}], "replaced": [{"id": "VARCHAR", "hash": "VARCHAR", "content": "VARCHAR"}]}')) AS lists
        FROM _events WHERE intervention IS NOT NULL
    )
)
