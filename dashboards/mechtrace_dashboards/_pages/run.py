"""One run: its conversation, its call tree and the selected span, which assets/run.js fills in."""

import json
from typing import Any

import polars as pl
from dash import Dash, dcc, html
from flask import Response, jsonify

from mechtrace_attribution import SpanDetail, Verdict
from mechtrace_attribution._interface import Snapshot, case_text, plural, search
from mechtrace_attribution._interface import conversation as chat
from mechtrace_attribution._interface import run as view
from mechtrace_dashboards._markup import markup
from mechtrace_dashboards._pages import conversation, next_steps, run_markdown, span_pane, span_payloads
from mechtrace_dashboards._pages.figures import attributes, figure
from mechtrace_dashboards._pages.routes import Current, add_route, hand_to_script, text
from mechtrace_dashboards._parts import Query, View, badge, duration, facts, notice, url, when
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
    add_route(app, current, "/_span.json", _pane)
    add_route(app, current, "/_chat.json", _chat)
    add_route(app, current, "/_search.json", _search)
    add_route(app, current, "/_case.yaml", _case)
    hand_to_script(app, "tree")


def render(store: Snapshot, query: Query) -> View:
    holder = _holder(store, query.get("id"))
    run = _run(holder, query["id"]) if "id" in query else None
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


def _run(store: Snapshot, run_id: str) -> dict[str, Any]:
    run = store.run(run_id)
    return run | {"incomplete": view.is_incomplete(store, run)}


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
    run = _run(holder, arguments.get("id", ""))
    run_id = run["run_id"]
    spans, faults = view.tree(holder, run_id).spans, view.faults(holder, run_id)
    return text(run_markdown.render(run, spans, faults, view.verdicts(store, run_id)))


def _span(store: Snapshot, chosen: Query) -> SpanDetail:
    return store.span(chosen.get("trace", ""), chosen.get("span", ""))


def _pane(store: Snapshot, arguments: Any) -> Response:
    holder = _holder(store, arguments.get("id"))
    if arguments.get("kind") == "missing":
        return jsonify(html=markup(span_pane.missing(arguments.get("span", ""))))
    return jsonify(html=markup(unlinked(holder, span_pane.render(holder, _span(holder, arguments)))))


def _chat(store: Snapshot, arguments: Any) -> Response:
    holder = store.holding(run_id := arguments.get("id", ""))
    page = chat.page(holder, holder.run(run_id), arguments.get("row", 0, int))
    return jsonify(html=markup(unlinked(holder, conversation.render(page))), rows=page.rows)


def _search(store: Snapshot, arguments: Any) -> Response:
    """For each word, the spans whose text has it."""
    run_id, words = arguments.get("id") or None, search.words_in(arguments.get("q", ""))
    found = search.spans_with(_holder(store, run_id), run_id, words)
    return jsonify(spans={word: ids.to_list() for word, ids in zip(words, found, strict=True)})


def _case(store: Snapshot, arguments: Any) -> Response:
    run_id = arguments.get("id", "")
    response = text(case_text(store.holding(run_id).path, run_id, arguments.get("expect", "")))
    response.headers["Content-Disposition"] = 'attachment; filename="case.yaml"'
    return response


def _whole_text(store: Snapshot, arguments: Any) -> Response:
    detail = _span(_holder(store, arguments.get("id")), arguments)
    return text(span_payloads.whole(detail, arguments.get("part", "")))
