"""One verdict of blame or credit: the items that it found, and every rerun."""

from typing import Any

from dash import html

from mechtrace_attribution import Culprit, Verdict
from mechtrace_attribution._interface import Snapshot
from mechtrace_attribution._interface import experiments as view
from mechtrace_dashboards._pages.figures import (
    Paging,
    estimate,
    figure,
    interval,
    remarks,
    run_link,
    section,
    table,
)
from mechtrace_dashboards._parts import Query, View, badge, facts, finding_url, url, when

_PATH = "/blame"
_KEYS_SHOWN = 8


def render(store: Snapshot, query: Query) -> View:
    verdict, scope = view.blame(store, query.get("id", ""))
    run, began = verdict.blamed_run, view.began(query["id"])
    within = run if run and store.holding(run) is not store else None
    # A culprit that no finding had pointed to becomes one.
    named = {name for one in verdict.culprits for name in one.findings}
    raised = [
        name
        for name in view.findings_of(store.holding(run) if run else store, query["id"])
        if name not in named
    ]
    culprits = table(
        ["Item", "Text", "Change in pass rate (95% interval)", "Finding"],
        [_culprit(one, scope, within, raised) for one in verdict.culprits],
    )
    paging = Paging(_PATH, query, "reruns", len(verdict.history), 100)
    reruns = table(
        [
            "Rerun",
            "Withheld, or put in (+)" if any(one.is_added for one in verdict.culprits) else "Withheld",
            "Score#",
            "Error",
            "",
        ],
        [
            _rerun(verdict, n, one, query)
            for n, one in enumerate(verdict.history[paging.part], paging.start + 1)
        ],
    )
    about = {
        "Run": run_link(run) if run else "none: a function was rerun",
        "Scope": scope and html.A(scope, href=url("/memory", scope=scope, run=run)),
        "Items searched": f"{verdict.items:,}",
        "Reruns": f"{verdict.reruns:,}",
        "Began": began and f"{when(began)} UTC",
    }
    found = "Culprits" if verdict.question == "blame" else "Needed items"
    return html.Div(
        [
            html.A("All experiments", href="/experiments", className="back"),
            html.Div([html.H1(verdict.question.capitalize()), outcome_badge(verdict)], className="title"),
            html.P(verdict.explanation, className="lead"),
            facts(about),
            remarks(verdict.notes),
            section(found, culprits) if verdict.culprits else None,
            section(
                "Reruns", reruns, paging.footer("reruns"), name="reruns", about="In the order that they ran"
            ),
        ],
        className="column broad",
    )


def outcome_badge(verdict: Verdict) -> View:
    tone = {"confirmed": "good", "crashed": "error", "budget_spent": "warning"}.get(verdict.outcome, "plain")
    return badge(verdict.outcome.replace("_", " "), tone)


def _culprit(one: Culprit, scope: str | None, within: str | None, raised: list[str]) -> list[View]:
    href = url(
        "/artifact", scope=one.scope or scope, channel=one.channel, source=one.source, key=one.key, run=within
    )
    findings = [
        html.Div(html.A(name, href=finding_url(name, within), className="mono"))
        for name in one.findings or raised
    ]
    return [
        [badge(one.channel, one.channel), one.key if one.channel == "prompt" else html.A(one.key, href=href)],
        html.Small("not kept") if one.excerpt is None else one.excerpt,
        html.Span(
            [
                interval(one.effect, one.ci, -1, 1),
                *estimate(one.effect, one.ci),
                html.Small(" with it" if one.is_added else " without it"),
            ],
            className="unbroken",
        ),
        findings or html.Small("no finding"),
    ]


def _rerun(verdict: Verdict, number: int, rerun: dict[str, Any], query: Query) -> list[View]:
    run, found = rerun["run_id"], {one.key for one in verdict.culprits}
    keys = [
        html.B(f"{key} ") if key in found else f"{key} "
        for key in sorted(rerun["withheld"], key=lambda key: key not in found)
    ]
    rest = keys[_KEYS_SHOWN:]
    folded = html.Details([html.Summary(f"{len(rest):,} more"), *rest]) if rest else None
    compared = (
        run
        and verdict.blamed_run
        and url("/pair", a=verdict.blamed_run, b=run, blame=query["id"], reruns=query.get("reruns"))
    )
    return [
        [html.Small(number, className="ordinal"), run_link(run) if run else html.Small("no run")],
        html.Div([*keys[:_KEYS_SHOWN], folded], className="withheld-keys") if keys else html.Small("nothing"),
        figure(rerun["score"], "g"),
        rerun["error"],
        html.A("Beside the run", href=compared, className="unbroken") if compared else None,
    ]
