"""Strands Agents, which sends content as span events unless it is told to use attributes."""

from typing import Any

from mechtrace._interface import as_text, mappings
from mechtrace_attribution._audit.libraries.span import Meaning, Span, lines, loaded, shown

MARK = r'"gen_ai\.(system|provider\.name)":"strands-agents"'

_SYSTEM, _INPUT, _OUTPUT = "gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages"
_SENT = {f"gen_ai.{role}.message": _INPUT for role in ("user", "assistant", "tool")}
_EVENTS = _SENT | {"gen_ai.system.message": _SYSTEM, "gen_ai.choice": _OUTPUT}
# Of a message or a block, the field that has what the model sees.
_HOLDERS = ("parts", "toolUse", "toolResult", "injected", "text", "content", "response")
_PAYLOADS = ("input", "arguments", "json")

# The texts of a span's content, under the attribute that has such content in the conventions, or
# else under its event's name.
_Texts = dict[str, list[Any]]


def meaning(span: Span) -> Meaning | None:
    match span.operation:
        case "invoke_agent" | "invoke_swarm" | "invoke_graph":
            return _agent(span, _texts(span))
        case "chat":
            return _model_call(span, _texts(span))
        case "execute_tool":
            return _tool_call(span, _texts(span))
        case "memory.search":
            return _search(span, _texts(span)) | Meaning(starts_no_run=span.is_root)
        case "memory.add":
            content = shown(_texts(span).get("memory.content", [span.attributes.get("content")])[0])
            items = None if content is None else [{"id": None, "content": content}]
            return Meaning(kind="memory_write", items=items, vague=not items, starts_no_run=span.is_root)
        case "memory.extract":  # it records how many entries it stored, and nothing of them
            stored = span.attributes.get("memory.entry.count") != 0
            return Meaning(
                kind="memory_write" if stored else "step", vague=stored, starts_no_run=span.is_root
            )
    return None


def _texts(span: Span) -> _Texts:
    texts = {name: [span.attributes[name]] for name in (_SYSTEM, _INPUT, _OUTPUT) if name in span.attributes}
    for event in span.otlp.events:
        for pair in event.attributes:
            name = _EVENTS.get(event.name, event.name) if pair.key in ("content", "message") else pair.key
            texts.setdefault(name, []).append(pair.value.string_value)
    return texts


def _said(value: Any) -> str:
    """The text of messages or content blocks, in either of Strands' forms."""
    if isinstance(value, list):
        return lines([_said(item) for item in value])
    if not isinstance(value, dict):
        return lines(value)
    if "reasoningContent" in value or value.get("type") in ("reasoning", "reasoningContent"):
        return ""
    if payload := next((name for name in _PAYLOADS if name in value), None):
        return lines(value[payload])
    holder = next((name for name in _HOLDERS if name in value), None)
    return _said(value[holder]) if holder else lines(value)


def _agent(span: Span, texts: _Texts) -> Meaning:
    def said(name: str) -> str | None:
        given = filter(None, map(shown, texts.get(name, ())))
        parts = [_said(loaded(text)) if text.startswith('[{"') else text for text in given]
        return lines(parts).strip() or None

    tools = shown(span.attributes.get("gen_ai.agent.tools"))
    return Meaning(is_agent=True, input=said(_INPUT), output=said(_OUTPUT), offered=tools)


def _model_call(span: Span, texts: _Texts) -> Meaning:
    sent = [loaded(text) for name in (_SYSTEM, _INPUT) for text in texts.get(name, ())]
    # Early versions leave the system prompt out of this span. None that gives finish reasons does.
    has_system = _SYSTEM in texts or "gen_ai.response.finish_reasons" in span.attributes
    is_whole = has_system and _INPUT in texts and None not in sent and not span.otlp.dropped_events_count
    return Meaning(
        prompt=_said(sent) if is_whole else None,
        prompt_cut=not is_whole,
        output=_said([loaded(text) for text in texts.get(_OUTPUT, ())]) or None,
    )


def _tool_call(span: Span, texts: _Texts) -> Meaning:
    arguments = loaded(span.tool_arguments or texts.get(_INPUT, [None])[0])
    blocks = loaded(span.tool_result or texts.get(_OUTPUT, [None])[0])
    if isinstance(arguments, list):
        arguments = _first_part(arguments).get("arguments")
    blocks = _first_part(blocks).get("response", blocks)
    results = [as_text(block.get("text", block.get("json", block))) or "" for block in mappings(blocks)]
    return Meaning(
        tool_name=span.tool_name,
        arguments=shown(arguments),
        result="\n".join(results) if isinstance(blocks, list) else None,
        # The agent had this tool. Its list of them leaves out those added later, as for structured output.
        unjudged="gen_ai.tool.description" in span.attributes or "gen_ai.tool.json_schema" in span.attributes,
    )


def _first_part(messages: Any) -> dict[str, Any]:
    return next((part for message in mappings(messages) for part in mappings(message.get("parts"))), {})


def _search(span: Span, texts: _Texts) -> Meaning:
    a = span.attributes
    # As an attribute, the hits overwrite the query.
    hits = mappings(loaded(texts.get("memory.results", [a.get("content")])[0]))
    contents = [content for hit in hits if (content := shown(hit.get("content"))) is not None]
    is_known = len(contents) == a.get("memory.result.count") and (
        hits or not a.get("memory.store.failure_count")
    )
    return Meaning(
        kind="memory_read",
        query=shown(texts.get("memory.query", [None])[0]),
        items=[{"content": content} for content in contents] if is_known else None,
    )
