"""A run as a chat, with the memories in each prompt marked and linked to their writes."""

from typing import Any

from dash import html

from mechtrace_attribution._interface import Memory, Turn, conversation, plural
from mechtrace_dashboards._pages.figures import attributes
from mechtrace_dashboards._parts import View, badge, in_run, indented, notice, run_url, shortened

_SAID, _PROMPT, _PREVIEW = 6000, 50_000, 160  # characters
_LISTED = 8
_WRITES = {"memory_delete": "Deleted", "skill_delete": "Deleted a skill", "skill_write": "Saved a skill"}
_READS = {"session_lookup": "Searched history", "skill_read": "Opened a skill"}


def render(page: conversation.Page) -> View:
    turns = [_turn(turn) for turn in page.turns] or [notice("This run recorded no message or call.")]
    return [_more("Earlier", page.earlier), *turns, _more("Later", page.later)]


def marked(text: str, marks: list[Any], most: int = _PROMPT) -> list[View]:
    """The text, with each of the memories in it as a link to its write."""
    pieces, at = [], 0
    for start, end, memory in (mark for mark in marks if mark.end <= most):
        pieces += [text[at:start], _to_write(html.Mark(text[start:end]), memory)]
        at = end
    rest = html.Small(f" [{len(text) - most:,} more characters in the span]") if len(text) > most else None
    return [*pieces, text[at:most], rest]


def _more(text: str, row: int | None) -> View:
    return None if row is None else html.Button(text, **attributes({"data-page": str(row)}))


def _turn(turn: Turn) -> View:
    span = turn.span
    flags = [badge("failed", "error") if span["failed"] else None]
    flags += [badge(kind.replace("_", " "), "error") for kind in span["findings"]]
    flags += [badge(f"{len(span['withheld']):,} withheld", "warning") if span["withheld"] else None]
    body = {"tool": _tool, "read": _items, "write": _items}.get(turn.kind, _said)(turn, flags)
    marks = attributes({"data-row": str(span["row"])})
    return html.Div(body, className=f"bubble by-{turn.kind} level-{min(span['level'], 3)}", **marks)


def _said(turn: Turn, flags: list[View]) -> list[View]:
    name = turn.span["name"]
    who = {
        "user": "User",
        "assistant": "Assistant",
        "agent": name if name.startswith("sub-agent") else f"sub-agent {name}",
        "error": name,
    }
    head = html.Div([html.B(who[turn.kind][:80]), *flags], className="who") if turn.kind in who else None
    return [head, _prompt(turn), html.P(marked(turn.text, [], _SAID)) if turn.text else None, _error(turn)]


def _prompt(turn: Turn) -> View:
    """The messages that are new, and then the memories that were in the earlier ones."""
    marked_here = {mark.memory for said in turn.prompt for mark in said.marks}
    earlier = [one for one in turn.memories if one not in marked_here]
    counts = {"new message": len(turn.prompt), "passage": len(turn.memories)}
    about = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    messages = [
        part
        for said in turn.prompt
        for part in (html.B(said.role[:40]), html.Pre(marked(said.text, said.marks)))
    ]
    summary = html.Summary(f"Prompt: {about}" + " from memory" * bool(turn.memories))
    return (
        html.Details(
            [summary, *messages, *_listed(earlier, linked=True)], open=bool(marked_here), className="prompt"
        )
        if about
        else None
    )


def _tool(turn: Turn, flags: list[View]) -> list[View]:
    result = "No result was recorded." if turn.result is None else turn.result
    line = [
        html.B((turn.span["tool_name"] or turn.span["name"])[:80]),
        *flags,
        html.Code(turn.text[:_PREVIEW]),
    ]
    whole = [html.Pre(marked(indented(text), [], _SAID)) for text in (turn.text, result) if text]
    summary = html.Summary([html.Div(line, className="who"), html.Small(result[:_PREVIEW])])
    return [html.Details([summary, *whole])]


def _items(turn: Turn, flags: list[View]) -> list[View]:
    kind, is_read = turn.span["kind"], turn.kind == "read"
    verb = _READS.get(kind, "Read memory") if is_read else _WRITES.get(kind, "Saved")
    count = "not observable" if turn.span["hits"] is None else plural(turn.span["hits"], "hit")
    about = f"{turn.text[:80]} ({count})" if is_read else "" if turn.memories else turn.text[:_PREVIEW]
    head = html.Div([html.B(verb), *flags, html.Small(about)], className="who")
    return [head, *_listed(turn.memories, linked=is_read), _error(turn)]


def _listed(memories: list[Memory], *, linked: bool) -> list[View]:
    items = []
    for one in memories[:_LISTED]:
        key = html.Code(shortened(one.key, 40)) if not one.key.startswith("sha256:") else None
        line = [key, " ", one.text[:_PREVIEW] + "…" * (len(one.text) > _PREVIEW)]
        items.append(html.Li(_to_write(line, one) if linked else line))
    more = html.Small(f"and {len(memories) - _LISTED:,} more") if len(memories) > _LISTED else None
    return [html.Ul(items), more] if items else []


def _error(turn: Turn) -> View:
    return html.P(marked(turn.result, [], _SAID), className="error-text") if turn.result else None


def _to_write(text: View, memory: Memory) -> View:
    if memory.span_id is None:
        return html.Span(text, title=f"{memory.key}: no write was traced")
    return html.A(
        text,
        href=run_url(memory.run_id, memory.span_id),
        title=f"{memory.key}: written {in_run(memory.run_id)}",
    )
