"""What the page of a run loads or downloads once it is drawn."""

import json
from typing import Any

import polars as pl
from dash import Dash
from flask import Response, jsonify

from mechtrace_attribution import SpanDetail
from mechtrace_attribution._interface import Snapshot, case_text, search
from mechtrace_attribution._interface import conversation as chat
from mechtrace_attribution._interface import run as view
from mechtrace_dashboards._markup import markup
from mechtrace_dashboards._pages import conversation, run_markdown, span_pane, span_payloads
from mechtrace_dashboards._pages.routes import Current, add_route, hand_to_script, text
from mechtrace_dashboards._parts import Query
from mechtrace_dashboards._pruned import unlinked

_COLUMNS = (
    *("span_id", "name", "kind", "depth", "descendants", "failed", "orphan", "unobservable", "culprit"),
    *("hits", "errors_below", "findings_below"),
)


def register(app: Dash, current: Current) -> None:
    add_route(app, current, "/_run.json", _columns)
    add_route(app, current, "/_run.md", _markdown)
    add_route(app, current, "/_span.txt", _whole_text)
    add_route(app, current, "/_span.json", _pane)
    add_route(app, current, "/_chat.json", _chat)
    add_route(app, current, "/_search.json", _search)
    add_route(app, current, "/_case.yaml", _case)
    hand_to_script(app, "tree")


def run_in(store: Snapshot, run_id: str) -> dict[str, Any]:
    run = store.run(run_id)
    return run | {"incomplete": view.is_incomplete(store, run)}


def holder_of(store: Snapshot, run_id: str | None) -> Snapshot:
    return store.holding(run_id) if run_id else store


def _columns(store: Snapshot, arguments: Any) -> Response:
    """A list for each column. Times are microseconds from the first span's start."""
    run_id = arguments.get("id") or None
    tree = view.tree(holder_of(store, run_id), run_id)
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
    holder = holder_of(store, arguments.get("id"))
    run = run_in(holder, arguments.get("id", ""))
    run_id = run["run_id"]
    spans, faults = view.tree(holder, run_id).spans, view.faults(holder, run_id)
    return text(
        run_markdown.render(run, spans, faults, view.verdicts(store, run_id), chat.page(holder, run, 0))
    )


def _span(store: Snapshot, chosen: Query) -> SpanDetail:
    return store.span(chosen.get("trace", ""), chosen.get("span", ""))


def _pane(store: Snapshot, arguments: Any) -> Response:
    holder = holder_of(store, arguments.get("id"))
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
    found = search.spans_with(holder_of(store, run_id), run_id, words)
    return jsonify(spans={word: ids.to_list() for word, ids in zip(words, found, strict=True)})


def _case(store: Snapshot, arguments: Any) -> Response:
    run_id = arguments.get("id", "")
    response = text(case_text(store.holding(run_id).path, run_id, arguments.get("expect", "")))
    response.headers["Content-Disposition"] = 'attachment; filename="case.yaml"'
    return response


def _whole_text(store: Snapshot, arguments: Any) -> Response:
    detail = _span(holder_of(store, arguments.get("id")), arguments)
    return text(span_payloads.whole(detail, arguments.get("part", "")))
