"""OpenLLMetry: its decorators, its LangChain instrumentation, and the model calls of its older versions."""

import re
from typing import Any

from mechtrace._interface import as_text, mapping, mappings
from mechtrace_attribution._audit.libraries.span import UNREADABLE, Meaning, Span, lines, loaded, shown

MARK = r'"(traceloop\.span\.kind|llm\.request\.type|gen_ai\.completion\.0\.role)":'

_FUNCTION = re.compile(r"llm\.request\.functions\.(\d+)\.(name|description|parameters|input_schema)")
_MESSAGE = re.compile(r"gen_ai\.prompt\.\d+\.content")


def meaning(span: Span) -> Meaning | None:
    a = span.attributes
    kind = a.get("traceloop.span.kind")
    if kind is None:
        return _model_call(span)
    given, returned = mapping(loaded(a.get("traceloop.entity.input"))), a.get("traceloop.entity.output")
    # A decorator records a function's own arguments. LangChain's callbacks record theirs.
    is_decorated = given.keys() == {"args", "kwargs"} or (span.operation is None and not given)
    if kind == "tool":
        name = span.tool_name or shown(a.get("traceloop.entity.name"))
        call = _function(given, returned) if is_decorated else _langchain_tool(given, loaded(returned))
        return Meaning(kind="tool", tool_name=name) | call
    if span.operation == "vector_db_retrieve":
        return _retrieval(given, mapping(loaded(returned)).get("documents"))
    if is_decorated:
        asked = lines([given.get("args"), list(mapping(given.get("kwargs")).values())])
        answer = shown(loaded(returned))
    else:
        asked, answer = _asked(given.get("inputs")), _answer(mapping(loaded(returned)).get("outputs"))
    return Meaning(is_agent=kind in ("workflow", "agent"), input=asked or None, output=answer or None)


def _function(given: dict[str, Any], returned: Any) -> Meaning:
    """Code may call it by another name than the model's, and with other arguments."""
    unnamed = {"args": given["args"]} if given.get("args") else {}
    return Meaning(
        arguments=as_text(unnamed | mapping(given.get("kwargs"))) if given else None,
        result="null" if returned == "null" else shown(loaded(returned)),
        unjudged=True,
    )


def _langchain_tool(given: dict[str, Any], returned: Any) -> Meaning:
    output = mapping(returned).get("output")
    if "lc" in mapping(output):
        output = _content(output)
    return Meaning(
        arguments=shown(given.get("inputs", given.get("input_str"))),
        result=as_text(output) if "output" in mapping(returned) else None,
    )


def _retrieval(given: dict[str, Any], documents: Any) -> Meaning:
    contents = [shown(document.get("page_content")) for document in mappings(documents)]
    is_whole = isinstance(documents, list) and len(documents) == len(contents) and None not in contents
    return Meaning(
        kind="memory_read",
        is_retrieval=True,
        query=shown(given.get("query")),
        items=[{"content": content} for content in contents] if is_whole else None,
    )


def _asked(inputs: Any) -> str:
    state = mapping(inputs)
    if isinstance(messages := state.get("messages"), list):
        return lines([_content(message) for message in messages if _role(message) != "system"])
    return lines(list(state.values()) if state else inputs)


def _answer(outputs: Any) -> str:
    """A chain's state also holds what it read, so only the part that is its answer counts."""
    state = mapping(outputs)
    if messages := mappings(state.get("messages")):
        outputs = messages[-1]
    if _role(outputs) in ("ai", "assistant"):
        content = _content(outputs)
        return lines([block.get("text") for block in mappings(content)] or content)
    answer = state.get("output", state.get("answer", outputs))
    return answer if isinstance(answer, str) else ""


def _fields(message: Any) -> dict[str, Any]:
    """Of a message that LangChain serialised, or of a plain one."""
    fields = mapping(message)
    return mapping(fields.get("kwargs")) if "lc" in fields else fields


def _role(message: Any) -> Any:
    return _fields(message).get("role", _fields(message).get("type"))


def _content(message: Any) -> Any:
    return _fields(message).get("content", message) if _role(message) else message


def _model_call(span: Span) -> Meaning | None:
    """An SDK at its limit of attributes drops the first ones, and the type of request is among them."""
    a = span.attributes
    if a.get("llm.request.type", "chat") not in ("chat", "completion"):
        return None
    functions: dict[str, dict[str, Any]] = {}
    for name, value in a.items():
        if found := _FUNCTION.fullmatch(name):
            is_text = found[2] in ("name", "description")
            functions.setdefault(found[1], {})[found[2]] = value if is_text else loaded(value)
    dropped = span.otlp.dropped_attributes_count > 0
    longest = max((len(lines(value)) for name, value in a.items() if _MESSAGE.fullmatch(name)), default=0)
    return Meaning(
        kind="llm",
        # A limit on length leaves no mark on plain text, other than a length that is a round number.
        prompt_cut=dropped or (longest > 0 and (longest % 100 == 0 or longest % 128 == 0)),
        offered=UNREADABLE if dropped else as_text(list(functions.values())) if functions else None,
    )
