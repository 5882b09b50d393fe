"""A span's texts made readable: messages as a chat, JSON indented, and each as recorded on demand."""

import json
import re
from typing import Any

from dash import html

from mechtrace_attribution import MechtraceError, SpanDetail
from mechtrace_attribution._interface import plural
from mechtrace_dashboards._parts import View, notice, payload, url

_MESSAGES_SHOWN = 40
_FLAT = re.compile(r"llm\.(input|output)_messages\.(\d{1,9})\.message\.(.+)")
_CALLS = ("tool_call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool_result")

Message = dict[str, Any]


def section(detail: SpanDetail, part: str) -> View:
    """`part` is "input" or "output"."""
    recorded = detail.span[part]
    messages = _from_attributes(detail.span["attributes"], part) or _messages(_parsed(recorded))
    if not (recorded or messages):
        return None
    title = html.H3([part.capitalize(), raw_link(detail, part if recorded else "attributes")])
    return html.Section([title, _chat(messages) if messages else payload(recorded)])


def raw_link(detail: SpanDetail, part: str) -> View:
    span = detail.span
    query = {"id": span["run_id"], "trace": span["trace_id"], "span": span["span_id"], "part": part}
    title = "Open it whole, as it was recorded"
    return html.A("raw", href=url("/_span.txt", query), target="_blank", title=title, className="raw")


def whole(detail: SpanDetail, part: str) -> str:
    if part in ("input", "output"):
        return str(detail.span[part] or "")
    if part != "attributes":
        raise MechtraceError(f"a span has an input, an output and attributes, and no {part!r}")
    ids = {name: detail.span[name] for name in ("trace_id", "span_id", "parent_id", "attributes", "resource")}
    return json.dumps(ids | {"events": detail.events}, ensure_ascii=False)


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _messages(value: Any) -> list[Message]:
    """A list of messages, one message, or a request that holds them; else none."""
    if isinstance(value, dict):
        system = [{"role": "system", "content": value["system"]}] if value.get("system") else []
        held = value.get("messages")
        value = [*system, *held] if isinstance(held, list) else [value]
    is_chat = isinstance(value, list) and all(isinstance(one, dict) for one in value)
    if not is_chat or not any(
        "role" in one and {"content", "parts", "tool_calls"} & set(one) for one in value
    ):
        return []
    return list(value)


def _from_attributes(attributes: dict[str, Any], part: str) -> list[Message]:
    """GenAI's messages, or OpenInference's, which has an attribute for each field."""
    messages = _messages(_parsed(attributes.get(f"gen_ai.{part}.messages")))
    if messages and part == "input" and (system := attributes.get("gen_ai.system_instructions")):
        return [{"role": "system", "content": _parsed(system)}, *messages]
    flat: dict[int, Message] = {}
    for name, value in attributes.items():
        if (found := _FLAT.fullmatch(name)) and found[1] == part:
            flat.setdefault(int(found[2]), {})[found[3]] = value
    return messages or [flat[number] for number in sorted(flat)]


def _chat(messages: list[Message]) -> View:
    """Of a long one, the first message and the last ones, which are what this call added."""
    if len(messages) <= _MESSAGES_SHOWN:
        return html.Div(list(map(_message, messages)), className="chat")
    gap = notice(f"{plural(len(messages) - _MESSAGES_SHOWN, 'message')} left out here. Raw has them all.")
    return html.Div(
        [_message(messages[0]), gap, *map(_message, messages[1 - _MESSAGES_SHOWN :])], className="chat"
    )


def _message(message: Message) -> View:
    bodies = [message.get(name) for name in ("content", "parts", "tool_calls")]
    parts = [part for body in bodies if body for part in (body if isinstance(body, list) else [body])]
    rest = {
        name: value
        for name, value in message.items()
        if name not in ("role", "content", "parts", "tool_calls") and value not in (None, [], "")
    }
    shown = "\n\n".join(map(_part, [*parts, rest] if rest else parts))
    role = str(message.get("role") or message.get("type") or "message")[:40]
    return html.Div([html.B(role), payload(shown)], className="turn")


def _part(part: Any) -> str:
    if not isinstance(part, dict):
        return _text(part)
    call = part["function"] if isinstance(part.get("function"), dict) else part
    if call is not part or part.get("type") in _CALLS:
        return f"Calls {call.get('name')} with {_text(_parsed(call.get('arguments', call.get('input'))))}"
    if part.get("type") in ("text", "input_text", "output_text", *_RESULTS):
        return _text(next((part[name] for name in ("text", "content", "response") if name in part), part))
    return _text(part)


def _text(value: Any) -> str:
    shown = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return shown.encode(errors="replace").decode()
