"""Google's Agent Development Kit, in both of its telemetry schemas."""

from typing import Any

from mechtrace._interface import as_text, mapping, mappings
from mechtrace_attribution._audit.libraries.span import UNREADABLE, Meaning, Span, lines, loaded, shown

MARK = r'"gcp\.vertex\.agent\.'

_PREFIX = "gcp.vertex.agent."
_NO_RESULTS = ({"result": "<not specified>"}, {"result": "<not serializable>"})
# The starts of messages that ADK itself sends in the user's name.
_NOT_THE_USERS = ("For context:", "The following content is from your previous conversations")


def meaning(span: Span) -> Meaning | None:
    a = span.attributes
    if span.tool_name == "(merged tools)":  # it repeats the results of calls that ran side by side
        return Meaning(kind="step")
    if span.operation == "execute_tool":
        return _tool_call(span)
    if _PREFIX + "llm_request" in a and _PREFIX + "tool_call_args" not in a:
        return _model_call(a[_PREFIX + "llm_request"], a.get(_PREFIX + "llm_response"))
    if span.operation == "generate_content":
        return Meaning(may_wrap_call=True, input=_asked(loaded(a.get("gen_ai.input.messages"))))
    return None


def _model_call(sent: Any, received: Any) -> Meaning:
    """With content capture off, both are `{}`."""
    request, response = mapping(loaded(sent)), mapping(loaded(received))
    config, contents = mapping(request.get("config")), mappings(request.get("contents"))
    prompt = [_text(config.get("system_instruction")), *map(_text, contents)]
    tools = [tool for group in mappings(config.get("tools")) for tool in _definitions(group)]
    return Meaning(
        kind="llm",
        may_wrap_call=True,
        input=_asked(contents),
        output=_text(response.get("content")) or None,
        prompt=lines(prompt) if contents else None,
        prompt_cut=not contents,
        offered=as_text(tools) if tools else None if request or sent == "{}" else UNREADABLE,
    )


def _definitions(group: dict[str, Any]) -> list[dict[str, Any]]:
    """Functions, and the provider's own tools, such as google_search."""
    return [{"name": name} for name in group if name != "function_declarations"] + [
        {name: function.get(name) for name in ("name", "description")}
        | {"parameters": function.get("parameters_json_schema") or function.get("parameters")}
        for function in mappings(group.get("function_declarations"))
    ]


def _text(content: Any) -> str:
    if not isinstance(content, dict):
        return lines(content)
    return lines([_payload(part) for part in mappings(content.get("parts")) if not part.get("thought")])


def _payload(part: dict[str, Any]) -> Any:
    if call := mapping(part.get("function_call") or part.get("function_response")):
        return call.get("args", call.get("response"))
    return part.get("text", part)


def _asked(messages: Any) -> str | None:
    """No span has the user's message but the model call, in which it is the last that the user wrote."""
    for message in reversed(mappings(messages)):
        parts = mappings(message.get("parts")) if message.get("role") == "user" else []
        text = lines([part.get("content" if part.get("type") == "text" else "text") for part in parts])
        if text and not text.startswith(_NOT_THE_USERS):
            return text
    return None


def _tool_call(span: Span) -> Meaning:
    a = span.attributes
    arguments = loaded(span.tool_arguments or a.get(_PREFIX + "tool_call_args"))
    result = loaded(span.tool_result or a.get(_PREFIX + "tool_response"))
    if arguments == result == {}:  # content capture is off
        arguments = result = None
    if result in _NO_RESULTS:
        result = None
    call = Meaning(tool_name=span.tool_name, arguments=shown(arguments), result=shown(result))
    if span.tool_name != "load_memory":
        return call
    # ADK traces no writes to its memory service, so these hits are judged as a retriever's are.
    memories = mapping(mapping(result).get("result", result)).get("memories")
    hits = [{"id": shown(hit.get("id")), "content": _words(hit.get("content"))} for hit in mappings(memories)]
    return call | Meaning(
        kind="memory_read",
        is_retrieval=True,
        query=shown(mapping(arguments).get("query")),
        items=[hit for hit in hits if hit["id"] or hit["content"]] or ([] if memories == [] else None),
    )


def _words(content: Any) -> str | None:
    return lines([part.get("text") for part in mappings(mapping(content).get("parts"))]) or None
