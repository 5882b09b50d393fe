"""A span's texts made readable: messages as a chat, JSON indented, and each as recorded on demand."""

import json
from datetime import datetime
from typing import Any

from dash import html

from mechtrace_attribution import MechtraceError, SpanDetail
from mechtrace_attribution._interface import Memories, messages, plural, text_of
from mechtrace_dashboards._pages.conversation import marked
from mechtrace_dashboards._parts import View, indented, notice, payload, url

_MESSAGES_SHOWN = 40

Message = dict[str, Any]


def section(detail: SpanDetail, part: str, memories: Memories | None) -> View:
    """`part` is "input" or "output"."""
    recorded, found = detail.span[part], _messages(detail.span, part)
    if not (recorded or found):
        return None
    title = html.H3([part.capitalize(), raw_link(detail, part if recorded else "attributes")])
    return html.Section(
        [title, _chat(found, memories, detail.span["start_time"]) if found else payload(recorded)]
    )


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


def _messages(span: dict[str, Any], part: str) -> list[Message]:
    """Plain text gives none, unless it is a model's prompt, in which memories are to be marked."""
    if span["tool_name"]:
        return []
    attributes = {name: value for name, value in span["attributes"].items() if name != "input.value"}
    if part == "output":
        found = messages.replied(attributes, span["output"])
    else:
        found = messages.recorded(attributes, None) or messages.recorded(attributes, span["input"])
    is_plain = len(found) == 1 and found[0]["content"] == span[part]
    return [] if is_plain and (part, span["kind"]) != ("input", "llm") else found


def _chat(found: list[Message], memories: Memories | None, sent_at: datetime) -> View:
    """Of a long one, the first message and the last ones, which are what this call added."""
    shown = found if len(found) <= _MESSAGES_SHOWN else [found[0], *found[1 - _MESSAGES_SHOWN :]]
    turns = [_message(message, memories, sent_at) for message in shown]
    if left_out := len(found) - len(shown):
        turns.insert(1, notice(f"{plural(left_out, 'message')} left out here. Raw has them all."))
    return html.Div(turns, className="chat")


def _message(message: Message, memories: Memories | None, sent_at: datetime) -> View:
    calls = [one["function"] for one in message.get("tool_calls", ())]
    text = text_of(message)
    text = "\n\n".join(
        filter(None, [text, *(f"Calls {one['name']} with {indented(one['arguments'])}" for one in calls)])
    )
    marks = memories.marks_in(text, message["role"], sent_at) if memories else []
    body = html.Pre(marked(text, marks, len(text))) if marks else payload(text)
    return html.Div([html.B(message["role"][:40]), body], className="turn")
