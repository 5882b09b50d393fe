-- Adds the rows of `_prompt_matches` for the runs in `_batch`, whose prompts lie between two times.

CREATE OR REPLACE TABLE _prompts AS
SELECT row_number() OVER () AS passage, run_id, span_id, start_ns, _has_text(if(third_party, messages, sent)) AND NOT _is_cut(sent) AS recorded, _prose(sent) AS text
FROM (
    SELECT
        run_id, span_id, start_ns, third_party,
        _messages_sent(input, third_party, prompt, attributes) AS messages,
        nullif(concat_ws(chr(10), attributes ->> '$."gen_ai.system_instructions"', messages), '') AS sent
    FROM _source SEMI JOIN _batch USING (run_id)
    WHERE kind = 'llm' AND start_ns BETWEEN getvariable('first_ns') AND getvariable('last_ns')
);

-- A frozen copy is in every prompt that was not recorded.
CREATE OR REPLACE TABLE _quoted AS
WITH
calls AS MATERIALIZED (
    SELECT passage, run_id, start_ns, row_number() OVER (PARTITION BY run_id ORDER BY start_ns, span_id) AS call, count(*) OVER (PARTITION BY run_id) AS last FROM _prompts
),
sought AS MATERIALIZED (FROM _sought SEMI JOIN _batch USING (run_id)),
items AS MATERIALIZED (SELECT version, _prose(_main_text(text)) AS text FROM _contents SEMI JOIN sought USING (version)),
later AS (
    SELECT r.run_id, r.n, r.version, r.frozen, p.last - p.call + 1 AS calls, unnest(range(p.call, least(p.last + 1, p.call + r.reach))) AS call
    FROM sought r
    ASOF JOIN (SELECT run_id, start_ns, min(call) AS call, max(last) AS last FROM calls GROUP BY ALL) p ON p.run_id = r.run_id AND p.start_ns >= r.end_ns
),
counted AS (
    SELECT run_id, n, max(r.calls) AS calls, count(*) FILTER (p.recorded) AS recorded,
        count(*) FILTER ((r.frozen AND NOT p.recorded) OR contains(p.text, c.text)) AS prompts
    FROM later r JOIN calls USING (run_id, call) JOIN items c USING (version) JOIN (SELECT passage, recorded, text FROM _prompts) p USING (passage)
    GROUP BY ALL
)
SELECT run_id, version, n, calls, recorded, prompts FROM sought LEFT JOIN counted USING (run_id, n);

INSERT INTO _prompt_matches BY NAME SELECT search, n, calls, recorded, prompts FROM _quoted JOIN _batch USING (run_id);
