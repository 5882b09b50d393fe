-- One row for each entry and each run that read it, or read an entry that was derived from it.
WITH RECURSIVE
derived AS (
    SELECT parent_id AS entry_id, entry_id AS read_entry_id FROM _entries WHERE parent_id IS NOT NULL
    UNION
    SELECT d.entry_id, e.entry_id FROM derived d JOIN _entries e ON e.parent_id = d.read_entry_id
),
family AS (SELECT entry_id, entry_id AS read_entry_id FROM _entries UNION FROM derived),
held AS (
    SELECT e.entry_id AS read_entry_id, v.version
    FROM _entries e JOIN _versions a USING (version) JOIN _versions z ON z.version = e.last_version
    JOIN _versions v ON v.artifact = a.artifact AND v.since_ns BETWEEN a.since_ns AND z.since_ns
)
SELECT f.entry_id, f.read_entry_id, u.run_id, _time(min(u.start_ns)) AS read_time
FROM family f LEFT JOIN (FROM held JOIN _uses USING (version)) u USING (read_entry_id)
WHERE u.run_id IS NOT NULL OR f.entry_id <> f.read_entry_id
GROUP BY ALL
