-- What the steps for each scope and those across scopes both use.

CREATE MACRO _time(ns) AS make_timestamp(ns // 1000)::TIMESTAMPTZ;
CREATE MACRO _never() AS 9000000000000000000;

CREATE MACRO _is_read(kind) AS kind IN ('memory_read', 'skill_read', 'skill_list', 'session_lookup');
CREATE MACRO _is_write(kind) AS kind IN ('memory_write', 'memory_delete', 'skill_write', 'skill_delete');

CREATE MACRO _one_line(text) AS trim(regexp_replace(left(text, 300), '\s+', ' ', 'g'));
CREATE MACRO _quoted(text) AS
    '"' || if(length(_one_line(text)) > 70, left(_one_line(text), 67) || '...', _one_line(text)) || '"';
CREATE MACRO _count(n, noun) AS concat(n, ' ', noun, if(n = 1, '', 's'));

CREATE MACRO _finding_id(kind, scope, about) AS left(md5(concat_ws(chr(31), kind, scope, about)), 12);

-- The list in gen_ai.tool.definitions, or in OpenInference's llm.tools.N.tool.json_schema.
CREATE MACRO _tool_definitions(attributes) AS
    CASE
        WHEN contains(attributes, '"gen_ai.tool.definitions":') THEN try(from_json_strict(attributes ->> '$."gen_ai.tool.definitions"', '["JSON"]'))
        WHEN contains(attributes, '"llm.tools.') THEN
            map_entries(from_json(attributes, '"MAP(VARCHAR, VARCHAR)"'))
            .list_filter(lambda entry: entry.key LIKE 'llm.tools.%.tool.json_schema')
            .list_transform(lambda entry: try_cast(entry.value AS JSON))
    END;
CREATE MACRO _tool_names(definitions) AS list_transform(
    definitions,
    lambda tool: coalesce(tool ->> 'name', tool ->> '$.function.name', tool ->> 'type', if(json_type(tool) = 'VARCHAR', tool ->> '$', NULL))
);

CREATE MACRO _shown(text) AS if(text IN ('', '__REDACTED__', '[REDACTED]'), NULL, text);
CREATE MACRO _attribute(attributes, name) AS _shown(attributes ->> ('$."' || name || '"'));
CREATE MACRO _conversation(attributes) AS list_filter(
    attributes ->> ['$."gen_ai.conversation.id"', '$."session.id"', '$."traceloop.association.properties.session_id"', '$."gcp.vertex.agent.session_id"'],
    lambda id: _shown(id) IS NOT NULL
)[1];
