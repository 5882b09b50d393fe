"""One finding, and the spans that show it in order of time."""

from typing import Any

from dash import html

from mechtrace_attribution import Store
from mechtrace_dashboards._parts import (
    Query,
    View,
    advice,
    facts,
    finding_title,
    in_run,
    notice,
    payload,
    run_url,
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
    return html.Div(
        [
            html.A("All findings", href="/", className="back"),
            finding_title(finding, html.H1),
            html.P(finding["message"], className="lead"),
            facts(about | {"Failed runs": f"{finding['failed_runs']:,} of {len(finding['run_ids']):,}"}),
            advice(finding),
            html.H2("What happened"),
            html.Ol(steps, className="story"),
            notice(f"These are the first {_SHOWN} of {len(evidence):,} spans.")
            if len(evidence) > _SHOWN
            else None,
        ],
        className="column",
    )


def _step(span: dict[str, Any], *, repeats: bool) -> View:
    place = f"{span['name'][:60]} {in_run(span['run_id'])}"
    line = [
        html.B(span["role"].capitalize()),
        html.A(place, href=run_url(span["run_id"], span["span_id"])),
        html.Small(f"{when(span['time'])} UTC"),
    ]
    text = None if repeats or span["content"] is None else payload(span["content"])
    return html.Li([html.Div(line, className="line"), text], className="at-fault" if span["at_fault"] else "")
