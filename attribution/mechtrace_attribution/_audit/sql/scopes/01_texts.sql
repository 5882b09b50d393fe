-- The macros that make texts comparable.

-- What the tracer puts after a text that passed its limit.
CREATE MACRO _is_cut(text) AS ends_with(text, ' characters]') AND contains(right(text, 40), ' [cut at ');

CREATE MACRO _unescaped(text) AS if(
    contains(text, '\u'),
    coalesce(try(regexp_replace(to_json(text)::VARCHAR, '\\\\(u[0-9a-fA-F]{4})', '\\\1', 'g')::JSON ->> '$'), text),
    text
);

-- Full-width letters and dashes become plain ones; JSON escapes, masks such as [secret], the numbers
-- of a list and thousands marks go.
CREATE MACRO _plain(text) AS regexp_replace(
    regexp_replace(
        if(strlen(text) = length(text) AND NOT contains(text, '\u'), text, translate(_unescaped(text), getvariable('wide'), getvariable('narrow'))),
        '(?m)\\[nrt]|\[[A-Za-z ]+\]|^ *\d{1,2}[.)] ', chr(10), 'g'
    ),
    '(\d),(\d{3})\b', '\1\2', 'g'
);
CREATE MACRO _prose(text) AS if(regexp_matches(text, '(?m)[\\\[[:^ascii:]]|^ *\d{1,2}[.)] |\d,\d'), _plain(text), text);

-- What a memory says. A store may keep that in one field of an object, as LangMem does, beside fields that no prompt gets.
CREATE MACRO _text_field(text) AS if(
    starts_with(text, '{'),
    try(list_filter(
        json_extract(text, ['$.content.content', '$.content', '$.text', '$.memory', '$.fact']), lambda value: json_type(value) = 'VARCHAR'
    )[1] ->> '$'),
    NULL
);
CREATE MACRO _main_text(text) AS coalesce(_text_field(text), text);
-- An object without its ids, times and the name of its schema. Its text field begins a line, as a sentence does.
CREATE MACRO _values_in(text) AS if(
    starts_with(text, '{"'),
    regexp_replace(
        regexp_replace(text, '"(?:kind|type)": ?"\w*"|"(?:id|timestamp|\w+_at)": ?"[^"]*"', '', 'g'), '"(?:content|text|memory|fact)": ?', chr(10), 'g'
    ),
    text
);

-- What a model call was sent, without its system instructions.
CREATE MACRO _messages_sent(input, third_party, prompt, attributes) AS nullif(concat_ws(
    chr(10), input, if(third_party, prompt, attributes ->> '$."gen_ai.input.messages"'), nullif(attributes ->> '$."input.value"', '__REDACTED__')
), '');
