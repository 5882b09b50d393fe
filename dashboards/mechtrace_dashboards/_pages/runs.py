"""The list of runs. assets/runs.js draws it from a page of rows, which is filtered and sorted here."""

import csv
import io
from typing import Any

from dash import Dash, dcc, html
from flask import Response, jsonify

from mechtrace_attribution._interface import LABEL, STATUSES, Snapshot, run_list
from mechtrace_dashboards._pages.routes import Current, add_route, hand_to_script
from mechtrace_dashboards._parts import (
    Query,
    View,
    capital,
    duration,
    run_url,
    short_run,
    short_scope,
    url,
    when,
)

_PAGE = 100
_TEXT_SHOWN = 200
_LABEL_COLUMNS = 8
_SCOPES_SUGGESTED = 200
_CSV_COLUMNS = (
    *("run_id", "name", "scope", "start_time", "duration_ms", "status", "score", "spans"),
    *("findings", "kinds", "errors", "error", "input", "output"),
)

prepare = run_list


def register(app: Dash, current: Current) -> None:
    add_route(app, current, "/_runs.json", _page)
    add_route(app, current, "/_runs.csv", _download)
    hand_to_script(app, "runs")


def render(store: Snapshot, query: Query) -> View:
    return [html.Div(id="runs", className="screen"), dcc.Store(id="runs-drawn")]


def _page(store: Snapshot, arguments: Any) -> Response:
    """A page begins at the run named by `from`, so that runs which arrive do not move it."""
    listed = run_list(store)
    rows = listed.matching(arguments.to_dict(flat=False))
    first = listed.place_of(arguments.get("from", ""), rows) or 0
    shown = rows.slice(first, _PAGE)
    labels, ids = listed.label_names_in(shown), listed.runs["run_id"]
    return jsonify(
        runs=[_row(run, arguments.get("q")) for run in listed.at(shown)],
        first=first,
        matching=len(rows),
        total=len(ids),
        previous=None if first == 0 else "" if first <= _PAGE else ids[rows[first - _PAGE]],
        next=ids[rows[first + _PAGE]] if first + _PAGE < len(rows) else None,
        labels=labels[:_LABEL_COLUMNS],
        more_labels=len(labels[_LABEL_COLUMNS:]),
        scopes=listed.scopes[:_SCOPES_SUGGESTED],
        statuses=STATUSES,
        kinds=listed.kinds,
        outside=listed.spans_outside,
        why_none=None if len(rows) else _unknown(store, arguments.get("scope")),
    )


def _unknown(store: Snapshot, scope: str | None) -> str | None:
    return capital(store.unknown_scope(scope or None) or "") or None


def _row(run: dict[str, Any], words: str | None) -> dict[str, Any]:
    return run | {
        **{name: _short(run[name]) for name in ("input", "output", "error")},
        "short_id": short_run(run["run_id"]),
        "short_scope": short_scope(run["scope"]),
        "url": url("/run", id=run["run_id"], q=words),
        "error_url": run_url(run["run_id"], run["error_span_id"]),
        "start_time": when(run["start_time"]),
        "took": duration(run["duration_ms"]),
    }


def _short(text: str | None) -> str | None:
    return f"{text[:_TEXT_SHOWN]}…" if text and len(text) > _TEXT_SHOWN else text


def _download(store: Snapshot, arguments: Any) -> Response:
    listed = run_list(store)
    rows = listed.matching(arguments.to_dict(flat=False))
    labels = listed.label_names_in(rows)
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow([*_CSV_COLUMNS, *(LABEL + name for name in labels)])
    for run in listed.at(rows):
        run |= {"kinds": " ".join(run["kinds"]), "start_time": run["start_time"].isoformat()}
        writer.writerow(map(_inert, [*map(run.get, _CSV_COLUMNS), *map(run["labels"].get, labels)]))
    headers = {"Content-Disposition": 'attachment; filename="runs.csv"'}
    return Response(table.getvalue().encode("utf-8-sig"), headers=headers, mimetype="text/csv")


def _inert(value: object) -> object:
    """A spreadsheet would take such text for a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
