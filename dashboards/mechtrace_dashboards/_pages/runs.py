"""The list of runs."""

from typing import Any

from dash import html

from mechtrace_attribution import Store
from mechtrace_dashboards._parts import Query, View, grid, notice, plural, run_url, when

_SHOWN = 10_000
_COLUMNS: list[dict[str, Any]] = [
    {"field": "id", "headerName": "Run", "cellRenderer": "RunLink", "width": 180},
    {"field": "started", "headerName": "Started (UTC)", "width": 160},
    {"field": "scope", "cellRenderer": "Scope", "width": 150, "tooltipField": "scope"},
    {"field": "status", "cellRenderer": "RunStatus", "width": 100},
    {"field": "score", "width": 70, "type": "rightAligned"},
    {"field": "findings", "width": 85, "type": "rightAligned"},
    {"field": "spans", "width": 70, "type": "rightAligned"},
    {"field": "input", "flex": 1, "minWidth": 160, "tooltipField": "input"},
    {"field": "output", "flex": 1, "minWidth": 160, "tooltipField": "output"},
]


def render(store: Store, query: Query) -> View:
    runs, outside = store.runs(), store.audit().spans_outside_runs
    rows = [_row(run) for run in runs.head(_SHOWN).iter_rows(named=True)]
    bar = [
        html.H1(plural(len(runs), "run")),
        html.Div(id="run-filter"),
        html.A(f"{plural(outside, 'span')} outside any run", href=run_url(None)) if outside else None,
    ]
    return html.Div(
        [
            html.Div(bar, className="title"),
            notice(f"The newest {_SHOWN:,} are listed. Open any other at /run?id=")
            if len(runs) > _SHOWN
            else None,
            html.Div(grid("runs", rows, _COLUMNS), className="fill"),
        ],
        className="screen",
    )


def status_of(run: dict[str, Any]) -> str:
    if not run["finished"]:
        return "unfinished"
    return "failed" if run["failed"] else "incomplete" if run["incomplete"] else "finished"


def _row(run: dict[str, Any]) -> dict[str, Any]:
    shown = {name: run[name] for name in ("scope", "score", "findings", "spans", "input", "output")}
    return shown | {
        "id": run["run_id"],
        "url": run_url(run["run_id"]),
        "started": when(run["start_time"]),
        "status": status_of(run),
    }
