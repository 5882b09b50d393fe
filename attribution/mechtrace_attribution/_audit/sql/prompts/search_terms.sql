-- Adds a row of `_prompt_matches` for each recorded prompt of a run that left an item unquoted, since
-- the item may be there in other words.
CREATE OR REPLACE VIEW _unquoting_prompts AS FROM _prompts WHERE recorded AND run_id IN (SELECT run_id FROM _quoted WHERE prompts = 0);
CREATE OR REPLACE TABLE _unquoted_terms AS SELECT DISTINCT run_id, term FROM _quoted JOIN _version_terms USING (version) WHERE prompts = 0;

INSERT INTO _prompt_matches BY NAME
SELECT b.search, row_number() OVER (PARTITION BY run_id ORDER BY p.start_ns, p.span_id) AS prompt, p.start_ns AS at_ns, k.codes
FROM (SELECT passage, run_id, span_id, start_ns FROM _unquoting_prompts) p JOIN _batch b USING (run_id)
LEFT JOIN (
    SELECT passage, list(DISTINCT code) AS codes
    FROM _terms_among('_unquoting_prompts', '_unquoted_terms') JOIN (SELECT passage, run_id FROM _prompts) USING (passage)
    SEMI JOIN (SELECT run_id, hash(term) AS code FROM _unquoted_terms) USING (run_id, code)
    GROUP BY passage
) k USING (passage);
