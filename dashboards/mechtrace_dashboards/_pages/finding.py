"""One finding, and the spans that show it in order of time."""

from typing import Any

from dash import html

from mechtrace_attribution import Store
from mechtrace_dashboards._parts import (
    Query,
    View,
    badge,
    facts,
    notice,
    payload,
    run_url,
    severity_badge,
    when,
)

_SHOWN = 200


def render(store: Store, query: Query) -> View:
    found = store.audit().findings.filter(id=query.get("id", ""))
    if found.is_empty():
        return notice("No finding has this id. Spans that arrived since may have explained it.")
    finding = found.row(0, named=True)
    evidence = store.evidence(finding["id"])
    about = {name.capitalize(): finding[name] for name in ("scope", "channel", "source", "key")}
    steps, previous = [], None
    for span in evidence.head(_SHOWN).iter_rows(named=True):
        steps.append(_step(span, repeats=(span["role"], span["content"]) == previous))
        previous = (span["role"], span["content"])
    title = [
        severity_badge(finding),
        html.H1(finding["title"]),
        html.Code(finding["kind"]),
        badge(finding["evidence"]),
    ]
    return html.Div(
        [
            html.A("All findings", href="/", className="back"),
            html.Div(title, className="title"),
            html.P(finding["message"], className="lead"),
            facts(about | {"Failed runs": f"{finding['failed_runs']:,} of {len(finding['run_ids']):,}"}),
            html.P([html.B("Fix: "), finding["advice"]], className="advice"),
            html.H2("What happened"),
            html.Ol(steps, className="story"),
            notice(f"These are the first {_SHOWN} of {len(evidence):,} spans.")
            if len(evidence) > _SHOWN
            else None,
        ],
        className="column",
    )


def _step(span: dict[str, Any], *, repeats: bool) -> View:
    place = (
        f"{span['name'][:60]} in run {span['run_id']}"
        if span["run_id"]
        else f"{span['name'][:60]} outside any run"
    )
    line = [
        html.B(span["role"].capitalize()),
        html.A(place, href=run_url(span["run_id"], span["span_id"])),
        html.Small(f"{when(span['time'])} UTC"),
    ]
    text = None if repeats or span["content"] is None else payload(span["content"])
    return html.Li([html.Div(line, className="line"), text], className="at-fault" if span["at_fault"] else "")
