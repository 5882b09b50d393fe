"""One run: its call tree with timing bars, beside a pane for the selected span."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Pathway, Store
from mechtrace_dashboards._pages.runs import status_of
from mechtrace_dashboards._parts import Query, View, badge, duration, facts, grid, notice, when

_COLUMNS = [
    {"field": "name", "headerName": "Span", "cellRenderer": "SpanName", "flex": 3, "sortable": False},
    {"field": "took", "headerName": "Time", "cellRenderer": "TimingBar", "flex": 2, "sortable": False},
]
_ROW_FIELDS = (
    *("trace_id", "span_id", "name", "kind", "depth", "descendants", "failed", "orphan", "unobservable"),
    *("hits", "preview", "findings", "errors_below", "findings_below"),
)


def render(store: Store, query: Query) -> View:
    run = store.run(query["id"]) if "id" in query else None
    spans = store.tree(run["run_id"] if run else None)
    if spans.is_empty():
        return notice("Every span is in a run.")
    wanted = spans["span_id"] == query.get("span", "")
    opens_at = next(iter([*wanted.arg_true(), *(spans["findings"].list.len() > 0).arg_true(), 0]))
    tree = grid(
        "tree",
        _rows(spans),
        _COLUMNS,
        opens_at,
        context={"opensAt": opens_at},
        rowSelection={"mode": "singleRow", "checkboxes": False, "enableClickSelection": True},
        isExternalFilterPresent={"function": "true"},
        doesExternalFilterPass={"function": "isUnfolded(params)"},
    )
    buttons = [html.Button("Expand all", id="expand-all"), html.Button("Collapse all", id="collapse-all")]
    return html.Div(
        [
            html.Div([*_title(run), html.Div(buttons, className="buttons")], className="title"),
            _about(run, store.pathway(run["run_id"]))
            if run
            else notice("No run was open when these began, so they belong to none."),
            html.Div([html.Div(tree, className="fill"), html.Aside(id="detail")], className="split"),
        ],
        className="screen",
    )


def _title(run: dict[str, Any] | None) -> list[View]:
    if run is None:
        return [html.H1("Spans outside any run")]
    status = status_of(run)
    tone = {"failed": "error", "finished": "plain"}.get(status, "warning")
    missing = badge("spans are missing", "warning") if run["incomplete"] else None
    return [html.H1(run["name"] or "Run"), html.Code(run["run_id"]), badge(status, tone), missing]


def _about(run: dict[str, Any], pathway: Pathway) -> View:
    labels = run["labels"] if isinstance(run["labels"], dict) else {}
    return facts(
        {
            "Scope": run["scope"],
            "Started": f"{when(run['start_time'])} UTC",
            "Took": duration(run["duration_ms"]),
            "Score": None if run["score"] is None else f"{run['score']:g}",
            "Pathway": html.Span(
                "n/a" if pathway.score is None else f"{pathway.score:g}", title=pathway.explanation
            ),
            "Input": run["input"] and run["input"][:200],
            "Output": run["output"] and run["output"][:200],
            "Labels": ", ".join(f"{name}={value}" for name, value in labels.items()),
        }
    )


def _rows(spans: pl.DataFrame) -> list[dict[str, Any]]:
    start = pl.col("start_ns").min()
    length = (pl.col("end_ns").max() - start).clip(1)
    placed = spans.select(
        *_ROW_FIELDS,
        "duration_ms",
        id=pl.col("trace_id") + pl.col("span_id"),
        left=((pl.col("start_ns") - start) / length).round(5),
        width=((pl.col("end_ns") - pl.col("start_ns")) / length).round(5),
    ).with_row_index("position")
    return [row | {"took": duration(row.pop("duration_ms"))} for row in placed.iter_rows(named=True)]
