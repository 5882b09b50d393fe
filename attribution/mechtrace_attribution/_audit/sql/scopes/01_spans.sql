-- One row for each span of the bucket. Prompts are most of a store's text, so they stay in `_source`,
-- where prompts/search.sql reads those that it has not searched before.
CREATE TABLE _spans AS
SELECT
    * EXCLUDE (prompt) REPLACE (
        if(kind = 'llm' AND NOT is_root, NULL, input) AS input,
        if(kind = 'llm' AND NOT is_root AND NOT contains(attributes, 'mechtrace.findings.confirmed'), NULL, attributes) AS attributes,
        coalesce(input_tokens, if(contains(attributes, 'llm.token_count.prompt'), try_cast(attributes ->> '$."llm.token_count.prompt"' AS BIGINT), NULL)) AS input_tokens,
        if(
            offered IS NOT NULL OR contains(attributes, 'mechtrace.catalogue') OR contains(attributes, 'tool.definitions') OR contains(attributes, 'tool.json_schema'),
            coalesce(attributes ->> '$."mechtrace.catalogue"', attributes ->> '$."gen_ai.tool.definitions"', to_json(_tool_definitions(attributes))::VARCHAR, offered),
            NULL
        ) AS offered
    ),
    coalesce(strlen(input), 0) + coalesce(strlen(attributes), 0) AS prompt_bytes
FROM _source;

-- A version is stored under a number that no other bucket uses.
CREATE MACRO _stored_version(version) AS version + (2 * getvariable('bucket') + 1) * 4294967296;
