"""Pieces that several pages use. Traced text only ever goes in as a component's children."""

import json
import re
import shlex
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from dash import html

from mechtrace_attribution._interface import FIXED, Snapshot

View = Any  # a component, text, or a list of them
Query = dict[str, str]

_PAYLOAD_SHOWN, _DEEPEST = 50_000, 30
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[][{},:]|[^][{},:"\s]+')


def url(path: str, query: Query | None = None, /, *, at: str = "", **changes: object) -> str:
    """Leaves out what is None or empty. `at` names the section that the page opens at."""
    pairs = {**(query or {}), "at": at, **changes}
    given = {name: value for name, value in pairs.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def run_url(run_id: str | None, span_id: str | None = None) -> str:
    """With no run, the page of the spans that are outside any."""
    return url("/run", id=run_id, span=span_id)


def finding_url(finding_id: str, run_id: str | None = None) -> str:
    """With a run, the page follows the finding to that one."""
    return url("/finding", id=finding_id, run=run_id)


def shortened(text: str, most: int) -> str:
    """Keeps both ends, since paths differ at the last."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def short_scope(scope: str, most: int = 20) -> str:
    """Mostly its end, where the paths of projects differ."""
    return scope if len(scope) <= most else f"{scope[: most // 4]}…{scope[most // 4 - most + 1 :]}"


def short_run(run_id: str) -> str:
    """A random id is known by its start. Others may start with a date or a name, and differ at the end."""
    is_random = re.fullmatch("[0-9a-f]{16,}", run_id)
    return run_id[:8] if is_random else run_id if len(run_id) <= 12 else f"{run_id[:4]}…{run_id[-7:]}"


def command(store: Snapshot, *words: str) -> str:
    """One that works on this store from any folder."""
    return shlex.join(["mechtrace", *words, "--store", str(store.path.absolute())])


def badge(text: str, tone: str = "plain") -> View:
    return html.Span(text, className=f"badge {tone}")


def severity_badge(finding: dict[str, Any]) -> View:
    return badge(finding["severity"], finding["severity"]) if finding["active"] else badge("fixed", "good")


def state_name(state: str) -> str:
    return "fixed" if state == FIXED else state


def state_badge(finding: dict[str, Any]) -> View:
    tones = {"regressed": "error", "resolved": "good", FIXED: "good", "ignored": "plain"}
    return badge(state_name(finding["state"]), tones[finding["state"]]) if finding["state"] in tones else None


def finding_title(finding: dict[str, Any], heading: Callable[[str], View]) -> View:
    parts = [severity_badge(finding), heading(finding["title"]), html.Code(finding["kind"])]
    return html.Div([*parts, badge(finding["evidence"])], className="title")


def advice(finding: dict[str, Any]) -> View:
    return html.P([html.B("Fix: "), finding["advice"]], className="advice")


def in_run(run_id: str | None) -> str:
    return f"in run {run_id}" if run_id else "outside any run"


def notice(text: str) -> View:
    return html.P(text, className="notice")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(error: Exception) -> str:
    return f"{capital(str(error))}."


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def duration(milliseconds: float) -> str:
    if 0 < milliseconds < 0.1:
        return "<0.1 ms"
    for limit, unit, size in ((1e3, "ms", 1), (12e4, "s", 1e3), (72e5, "min", 6e4)):
        if milliseconds < limit:
            return f"{milliseconds / size:.{0 if unit == 'ms' and milliseconds >= 10 else 1}f} {unit}"
    return f"{milliseconds / 36e5:,.1f} h"


def facts(pairs: dict[str, View]) -> View:
    known = {name: value for name, value in pairs.items() if value is not None and value != ""}
    return html.Dl(
        [html.Div([html.Dt(name), html.Dd(value)]) for name, value in known.items()], className="facts"
    )


def payload(text: str) -> View:
    """Text as it is, JSON indented. The rest of a long one is folded."""
    text = indented(text)
    if len(text) <= _PAYLOAD_SHOWN:
        return html.Pre(text)
    rest = html.Summary(f"Show the other {len(text) - _PAYLOAD_SHOWN:,} characters")
    return html.Div([html.Pre(text[:_PAYLOAD_SHOWN]), html.Details([rest, html.Pre(text[_PAYLOAD_SHOWN:])])])


def indented(text: str) -> str:
    """Only the layout of JSON changes, so its numbers and repeated keys stay as they were recorded."""
    try:
        if not text.startswith(("[", "{")) or len(text) > _PAYLOAD_SHOWN or not json.loads(text):
            return text
    except (ValueError, RecursionError):
        return text
    pieces, depth = [], 0
    for token in _JSON_TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        line = "\n" + "  " * min(depth, _DEEPEST)
        if token.startswith('"'):
            token = json.dumps(json.loads(token), ensure_ascii=False)
        layout = {
            "[": f"[{line}",
            "{": f"{{{line}",
            ",": f",{line}",
            ":": ": ",
            "]": f"{line}]",
            "}": f"{line}}}",
        }
        pieces.append(layout.get(token, token))
    return "".join(pieces).encode(errors="replace").decode()
