"""Two runs side by side, span against span, opened at their first difference."""

import json
from bisect import bisect_left
from typing import Any

from dash import html

from mechtrace_attribution._interface import Pair, PairedSpan, Row, Snapshot, plural, some
from mechtrace_attribution._interface import pair as view
from mechtrace_dashboards._pages import marking, word_diff
from mechtrace_dashboards._pages.figures import Paging, attributes, figure, run_link
from mechtrace_dashboards._parts import Query, View, badge, facts, notice, run_url, url

_PATH = "/pair"
_SHOWN, _LEAD, _DEEPEST = 60, 6, 12
_TONES = ("memory", "skill", "session", "tool", "llm")


def render(store: Snapshot, query: Query) -> View:
    if not ("a" in query and "b" in query):
        return notice("Give two runs, as in /pair?a=RUN&b=RUN.")
    pair = view.pair(store, query["a"], query["b"])
    opens_at = max(0, (pair.first or 0) - _LEAD)
    paging = Paging(_PATH, query, "from", len(pair.rows), _SHOWN, default=opens_at)
    rows = [_row(pair, place) for place in range(paging.start, paging.end)]
    heads = html.Div(
        [_head(run, other) for run, other in (pair.runs, pair.runs[::-1])], className="pair-row pair-heads"
    )
    return html.Div(
        [
            _back(query),
            html.H1("Two runs, side by side"),
            html.P(_summary(pair), className="lead"),
            _elsewhere(pair, paging, query),
            html.Section([heads, paging.footer("steps"), *rows, paging.footer("steps")], className="board"),
        ],
        className="column broad",
    )


def _back(query: Query) -> View:
    """The page that led here gave its own address along."""
    state = {
        name: value
        for name, value in query.items()
        if name not in ("a", "b", "from", "at", "experiment", "blame")
    }
    for kind, section in (("experiment", "tasks"), ("blame", "reruns")):
        if kind in query:
            return html.A(
                f"The {kind}", href=url(f"/{kind}", state, at=section, id=query[kind]), className="back"
            )
    return None


def _summary(pair: Pair) -> str:
    if pair.first is None:
        return "They took the same steps, and nothing that was recorded of them differs."
    row = pair.rows[pair.first]
    step = row.a or row.b
    assert step is not None
    what = (
        f"in its {' and '.join(row.fields).lower()}"
        if row.fields
        else f"which only the {'left' if row.a else 'right'} run has"
    )
    return (
        f"They first differ at step {pair.first + 1:,}, {step.name[:80]}, {what}. "
        f"In all they differ at {len(pair.differing):,} of {plural(len(pair.rows), 'step')}."
    )


def _elsewhere(pair: Pair, paging: Paging, query: Query) -> View:
    before, after = (bisect_left(pair.differing, edge) for edge in (paging.start, paging.end))
    links = [
        html.A(
            f"{plural(len(places), 'difference')} {where}",
            href=url(_PATH, query, **{"at": "", "from": str(places[nearest])}),
        )
        for where, places, nearest in (
            ("above", pair.differing[:before], -1),
            ("below", pair.differing[after:], 0),
        )
        if places
    ]
    return html.Div([html.Small("Not on this page:"), *links], className="title") if links else None


def _head(run: dict[str, Any], other: dict[str, Any]) -> View:
    labels, theirs = (one["labels"] if isinstance(one["labels"], dict) else {} for one in (run, other))
    told = {
        name: str(value)
        for name, value in labels.items()
        if name in ("task", "arm") or theirs.get(name) != value
    }
    status = badge("failed", "error") if run["failed"] else None
    memory = html.A("Memory at this run", href=url("/memory", scope=run["scope"], run=run["run_id"]))
    title = html.Div([run_link(run["run_id"]), status, html.Small(memory)], className="title")
    return html.Div([title, facts({"score": figure(run["score"], "g"), **told})])


def _row(pair: Pair, place: int) -> View:
    row, first = pair.rows[place], place == pair.first
    texts = _texts(row)
    label = (
        badge("first difference", "error") if first else badge("differs", "warning") if row.fields else None
    )
    sides = [
        _side(step, run["run_id"], place, label or (None if other else badge("only here", "warning")), own)
        for step, other, run, own in zip((row.a, row.b), (row.b, row.a), pair.runs, texts, strict=True)
    ]
    style = "pair-row" + " pair-differs" * row.differs + " pair-first" * first
    return html.Div(sides, className=style, **attributes({"data-opens": "true" if first else None}))


def _texts(row: Row) -> tuple[list[View], list[View]]:
    a, b = (step.texts if step else {} for step in (row.a, row.b))
    left: list[View] = []
    right: list[View] = []
    for name in row.fields if row.a and row.b else a | b:
        old, new = map(word_diff.folded, marking.diff(*_readable(a.get(name, ""), b.get(name, ""))))
        left += (
            [html.Small(name), old]
            if name in a
            else [html.Small(f"No {name.lower()}", className="pair-none")]
        )
        right += (
            [html.Small(name), new]
            if name in b
            else [html.Small(f"No {name.lower()}", className="pair-none")]
        )
    return left, right


def _readable(one: str, other: str) -> tuple[str, str]:
    """Messages as a chat, unless that would hide their difference."""
    chats = _as_chat(one), _as_chat(other)
    return (one, other) if chats[0] == chats[1] else chats


def _as_chat(text: str) -> str:
    try:
        turns = [(turn.pop("role"), turn.pop("content", None), turn) for turn in json.loads(text)]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return text
    chat = "\n".join(f"{role}: {content or ''} {rest or ''}".rstrip() for role, content, rest in turns)
    return chat.encode(errors="replace").decode() or text


def _side(step: PairedSpan | None, run_id: str, place: int, label: View, texts: list[View]) -> View:
    if step is None:
        return html.Div(html.Small("No such step"), className="pair-absent")
    kind = step.kind.partition("_")[0]
    line = [
        html.Small(place + 1, className="ordinal", style={"marginRight": 14 * min(step.depth, _DEEPEST)}),
        badge(kind, kind if kind in _TONES else "plain"),
        html.A(step.name[:200], href=run_url(run_id, step.span_id)),
        html.Small(None if step.kind == "llm" else step.preview, className="pair-preview"),
        label,
    ]
    keys = some(step.withheld, 10)
    withheld = html.Div([badge("withheld", "warning"), html.Small(f" {keys}")]) if keys else None
    return html.Div([html.Div(line, className="pair-line"), *texts, withheld])
