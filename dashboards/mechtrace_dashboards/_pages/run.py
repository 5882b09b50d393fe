"""One run: its call tree with timing bars, drawn by assets/run.js, beside a pane for the selected span."""

import json
from typing import Any

import polars as pl
from dash import Dash, Input, Output, dcc, html
from flask import Response

from mechtrace_attribution import MechtraceError, SpanDetail, Verdict
from mechtrace_attribution._interface import Snapshot, plural
from mechtrace_attribution._interface import run as view
from mechtrace_dashboards._pages import run_markdown, span_pane, span_payloads
from mechtrace_dashboards._pages.figures import figure
from mechtrace_dashboards._pages.routes import Current, add_route, hand_to_script, text
from mechtrace_dashboards._parts import Query, View, badge, duration, facts, notice, sentence, url, when
from mechtrace_dashboards._pruned import unlinked

_COLUMNS = (
    *("span_id", "name", "kind", "depth", "descendants", "failed", "orphan", "unobservable", "culprit"),
    *("hits", "errors_below", "findings_below"),
)
_TEXT_SHOWN = 300

prepare = view.prepare


def register(app: Dash, current: Current) -> None:
    add_route(app, current, "/_run.json", _columns)
    add_route(app, current, "/_run.md", _markdown)
    add_route(app, current, "/_span.txt", _whole_text)
    hand_to_script(app, "tree")

    @app.callback(Output("detail", "children"), Input("chosen-span", "data"), prevent_initial_call=True)
    def show_span(chosen: Query) -> View:
        try:
            store = _holder(current(), chosen.get("id"))
            if chosen["kind"] == "missing":
                return span_pane.missing(chosen["span"])
            return unlinked(store, span_pane.render(store, _span(store, chosen)))
        except MechtraceError as error:
            return notice(sentence(error))


def render(store: Snapshot, query: Query) -> View:
    holder = _holder(store, query.get("id"))
    run = holder.run(query["id"]) if "id" in query else None
    if run is None:
        about = [notice("No run was open when these began, so they belong to none.")]
    else:
        about = [_about(holder, run), *map(_verdict, view.verdicts(store, run["run_id"]))]
    marks: dict[str, Any] = {"data-run": run["run_id"] if run else ""}
    return html.Div(
        [
            html.Div([*_title(run), _origin(store, holder), _links(run)], className="title"),
            *about,
            html.Div([html.Div(id="tree", **marks), html.Aside(id="detail")], className="run-split"),
            dcc.Store(id="tree-drawn"),
            dcc.Store(id="chosen-span"),
        ],
        className="screen run-page",
    )


def _holder(store: Snapshot, run_id: str | None) -> Snapshot:
    return store.holding(run_id) if run_id else store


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


def _columns(store: Snapshot, arguments: Any) -> Response:
    """A list for each column. Times are microseconds from the first span's start."""
    run_id = arguments.get("id") or None
    tree = view.tree(_holder(store, run_id), run_id)
    traces = tree.spans["trace_id"].unique(maintain_order=True)
    columns = tree.spans.select(
        *_COLUMNS,
        preview=pl.coalesce(pl.col("error").str.head(100), "preview"),
        findings=pl.col("findings").list.join(" "),
        withheld=pl.col("withheld").list.len(),
        trace=pl.col("trace_id").replace_strict(traces, range(len(traces)), return_dtype=pl.Int64),
        start=(pl.col("start_ns") - pl.col("start_ns").min()) // 1000,
        took=(pl.col("end_ns") - pl.col("start_ns")) // 1000,
    ).with_columns(pl.col(pl.Boolean).cast(pl.Int8))
    rest = json.dumps({"opens_at": tree.opens_at, "traces": traces.to_list()})
    body = f'{{"columns": {columns.select(pl.all().implode()).write_ndjson()}, {rest[1:]}'
    return Response(body, mimetype="application/json")


def _markdown(store: Snapshot, arguments: Any) -> Response:
    holder = _holder(store, arguments.get("id"))
    run = holder.run(arguments.get("id", ""))
    run_id = run["run_id"]
    spans, faults = view.tree(holder, run_id).spans, view.faults(holder, run_id)
    return text(run_markdown.render(run, spans, faults, view.verdicts(store, run_id)))


def _span(store: Snapshot, chosen: Query) -> SpanDetail:
    return store.span(chosen.get("trace", ""), chosen.get("span", ""))


def _whole_text(store: Snapshot, arguments: Any) -> Response:
    detail = _span(_holder(store, arguments.get("id")), arguments)
    return text(span_payloads.whole(detail, arguments.get("part", "")))
