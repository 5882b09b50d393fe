-- `_searches` has one row for each run that read an item with text and called a model. Its `search` is a hash of
-- the run's prompts and of what is sought in them, so that the matches of an earlier analysis can be found again.

-- A run with very many reads and calls is searched only in the calls soon after each read: a million pairs in all.
CREATE TABLE _sought AS
SELECT *, row_number() OVER (PARTITION BY run_id ORDER BY text_hash, end_ns, frozen, reach) AS n
FROM (
    SELECT r.run_id, r.version, r.frozen, r.end_ns, hash(c.text) AS text_hash, greatest(20, 1000000 // count(*) OVER (PARTITION BY r.run_id, r.scope)) AS reach
    FROM _recalls r JOIN _contents c USING (version)
);

CREATE TABLE _searches AS
SELECT run_id, hash(p.digest, s.digest) AS search, p.first_ns, p.last_ns, p.bytes
FROM (
    SELECT run_id, bit_xor(hash(trace_id, span_id, revision, start_ns, end_ns, detail)) AS digest,
        min(start_ns) AS first_ns, max(start_ns) AS last_ns, sum(prompt_bytes)::BIGINT AS bytes
    FROM _spans WHERE kind = 'llm' GROUP BY run_id
) p
JOIN (SELECT run_id, bit_xor(hash(n, text_hash, end_ns, frozen, reach)) AS digest FROM _sought GROUP BY run_id) s USING (run_id);

-- A row is about an item or about a prompt. For the item `n`: how many calls came after its read, how many of their
-- prompts were recorded, and how many hold it word for word. For a prompt: which terms of the unquoted items it holds.
CREATE TABLE _prompt_matches (search UBIGINT, n INT, calls INT, recorded INT, prompts INT, prompt INT, at_ns BIGINT, codes UBIGINT[]);
