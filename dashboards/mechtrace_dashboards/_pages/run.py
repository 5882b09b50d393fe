"""One run: its conversation, its call tree and the selected span, which assets/run.js fills in."""

from typing import Any

from dash import dcc, html

from mechtrace_attribution import Verdict
from mechtrace_attribution._interface import Snapshot, plural
from mechtrace_attribution._interface import run as view
from mechtrace_dashboards._pages import (
    next_steps,
    run_markdown,
    run_routes,
)
from mechtrace_dashboards._pages.figures import attributes, figure
from mechtrace_dashboards._parts import Query, View, badge, duration, facts, notice, url, when

_TEXT_SHOWN = 300

prepare, register = view.prepare, run_routes.register


def render(store: Snapshot, query: Query) -> View:
    holder = run_routes.holder_of(store, query.get("id"))
    run = run_routes.run_in(holder, query["id"]) if "id" in query else None
    if run is None:
        about = [notice("No run was open when these began, so they belong to none.")]
    else:
        about = [_about(holder, run), *map(_verdict, view.verdicts(store, run["run_id"]))]
        steps = html.Summary("Next steps: blame this run, or keep it as a case")
        about += [html.Details([steps, next_steps.of_run(store, run)], className="run-steps")] * _can_rerun(
            holder
        )
    marks: dict[str, Any] = {"data-run": run["run_id"] if run else ""}
    panes = [html.Section(id="chat", **attributes({"aria-label": "Conversation"})) if run else None]
    return html.Div(
        [
            html.Div([*_title(run), _origin(store, holder), _links(run)], className="title"),
            *about,
            html.Div([*panes, html.Div(id="tree", **marks), html.Aside(id="detail")], className="run-split"),
            dcc.Store(id="tree-drawn"),
        ],
        className="screen run-page",
    )


def _can_rerun(holder: Snapshot) -> bool:
    return holder.path.parent.name != "blame"


def _title(run: dict[str, Any] | None) -> list[View]:
    if run is None:
        return [html.H1("Spans outside any run")]
    status = run_markdown.status_of(run)
    tone = {"failed": "error", "finished": "plain"}.get(status, "warning")
    missing = badge("spans are missing", "warning") if run["incomplete"] else None
    return [html.H1(run["name"] or "Run"), html.Code(run["run_id"]), badge(status, tone), missing]


def _origin(store: Snapshot, holder: Snapshot) -> View:
    if holder is store:
        return None
    kind = "blame" if holder.path.parent.name == "blame" else "experiment"
    return html.A(f"A rerun of {kind} {holder.path.name}", href=url(f"/{kind}", id=holder.path.name))


def _links(run: dict[str, Any] | None) -> View:
    if run is None:
        return None
    memory = html.A("Memory at this run", href=url("/memory", scope=run["scope"], run=run["run_id"]))
    return html.Div([memory, html.Button("Copy as Markdown", id="copy-run")], className="run-actions")


def _about(store: Snapshot, run: dict[str, Any]) -> View:
    pathway = store.pathway(run["run_id"])
    labels = run["labels"] if isinstance(run["labels"], dict) else {}
    texts = {
        "Input": run["input"],
        "Output": run["output"],
        "Labels": ", ".join(f"{name}={value}" for name, value in labels.items()),
    }
    scope = html.A(run["scope"], href=url("/runs", scope=run["scope"]), title="The runs of this scope")
    return facts(
        {
            "Scope": run["scope"] if store.path.parent.name in ("blame", "experiments") else scope,
            "Started": f"{when(run['start_time'])} UTC",
            "Took": duration(run["duration_ms"]),
            "Score": None if run["score"] is None else f"{run['score']:g}",
            "Pathway": html.Span(figure(pathway.score, "g"), title=pathway.explanation),
            **{
                name: html.Span(value[:_TEXT_SHOWN], title=value[:_TEXT_SHOWN])
                for name, value in texts.items()
                if value
            },
        }
    )


def _verdict(verdict: Verdict) -> View:
    confirmed = verdict.outcome == "confirmed"
    tone = "plain" if not confirmed else "error" if verdict.question == "blame" else "good"
    link: View = verdict.path and html.A(
        f"See the {plural(verdict.reruns, 'rerun')}", href=url("/blame", id=verdict.path.name)
    )
    outcome = badge(f"{verdict.question}: {verdict.outcome.replace('_', ' ')}", tone)
    return html.P([outcome, html.Span(verdict.explanation), link], className=f"run-verdict {tone}")
