-- The macros that more than one stage uses.

CREATE MACRO _time(ns) AS make_timestamp(ns // 1000)::TIMESTAMPTZ;
CREATE MACRO _never() AS 9000000000000000000;

CREATE MACRO _is_read(kind) AS kind IN ('memory_read', 'skill_read', 'skill_list', 'session_lookup');
CREATE MACRO _is_write(kind) AS kind IN ('memory_write', 'memory_delete', 'skill_write', 'skill_delete');

CREATE MACRO _one_line(text) AS trim(regexp_replace(left(text, 300), '\s+', ' ', 'g'));
CREATE MACRO _quoted(text, width := 70) AS
    '"' || if(length(_one_line(text)) > width, left(_one_line(text), width - 3) || '...', _one_line(text)) || '"';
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

-- The user whose run it is, from its own span. One that is unsure is only the scope that the application gave the run.
CREATE MACRO _user_in(attributes, unsure := false) AS if(
    contains(attributes, '"mechtrace.run.user"') AND contains(attributes, '"mechtrace.run.user_unsure"') = unsure, attributes ->> '$."mechtrace.run.user"', NULL
);
-- A label may put "user" before an id, and LangGraph allows no full stop in one.
CREATE MACRO _label_key(label) AS regexp_replace(regexp_replace(label, '^user[-_:]', ''), '[^\pL\pN]', '_', 'g');
CREATE MACRO _namespace_in(attributes) AS
    if(contains(attributes, '"mechtrace.namespace"'), try(from_json(attributes -> '$."mechtrace.namespace"', '["VARCHAR"]')), NULL);

-- A place is one backing store of one scope and channel. An artifact is a key in a place.
CREATE MACRO _place(scope, channel, source) AS hash(concat(strlen(scope), ':', scope, channel, ':', source));
CREATE MACRO _artifact(place, key) AS hash(concat(place, ':', key));
CREATE MACRO _hash_key(hash) AS 'sha256:' || hash;

CREATE MACRO _has_text(text) AS coalesce(text NOT IN ('', '__REDACTED__') AND NOT regexp_full_match(text, 'sha256:[0-9a-f]{16}'), false);
-- An estimate: four characters a token, or one for each character beyond Latin.
CREATE MACRO _estimated_tokens(length, bytes) AS ceil((length - (bytes - length) / 2) / 4 + (bytes - length) / 2)::BIGINT;

-- A unit is a run, or a span outside any run. It is analysed whole, with every scope that it touched.
CREATE MACRO _unit(run_id, trace_id, span_id) AS if(run_id IS NULL, hash(trace_id, span_id), hash(run_id));
-- A bucket numbers its reads and writes in order. They are stored under this id, which is the same in every bucket.
CREATE MACRO _event_id(trace_id, span_id) AS (hash(trace_id, span_id) >> 1)::BIGINT;
-- Two traces or conversations that share one of these short hashes are only interpreted together.
-- It is no UINTEGER, since Arrow cannot read those as DuckDB writes them.
CREATE MACRO _trace_hash(trace_id) AS (hash(trace_id) >> 32)::BIGINT;
CREATE MACRO _conversation_hash(name) AS if(name IS NULL, NULL, _trace_hash(' ' || name));
