"""Every finding: filter, search, and decide in bulk."""

import json
from typing import Any

from dash import dcc, html

from mechtrace_attribution._interface import Snapshot, plural
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._pages import triage
from mechtrace_dashboards._parts import (
    Query,
    View,
    badge,
    capital,
    finding_url,
    notice,
    short_scope,
    state_badge,
    state_name,
    url,
)

_PAGE = 25
_VALUES_SHOWN = {"scope": 8, "channel": 8}
_VALUES_FOLDED = 200
_STATES = ("regressed", "resolved", "ignored", data.FIXED)


def render(store: Snapshot, query: Query) -> View:
    filters = {name: query[name] for name in data.FILTERS if name in query}
    every = data.searchable(store, filters)
    found = data.matching(every, filters)
    last = max(len(found) - 1, 0) // _PAGE + 1
    asked = query.get("page", "")
    page = min(max(int(asked), 1), last) if asked.isdecimal() and len(asked) < 10 else 1
    rows = [_row(row) for row in found.slice((page - 1) * _PAGE, _PAGE).iter_rows(named=True)]
    everything = html.A(f"See all {len(every):,}.", href=url("/findings", state="all"))
    unknown = None if rows else store.unknown_scope(filters.get("scope"))
    why = f"{capital(unknown)} " if unknown else "No finding matches. "
    nothing = html.P([why, everything] if len(every) else "No findings.", className="notice")
    marks: dict[str, Any] = {"data-query": json.dumps(filters), "data-count": len(found)}
    listing = html.Section(
        [_toolbar(len(found)), *rows, _pager(filters, page, last, len(found))] if rows else nothing,
        className="card triage listing",
        **marks,
    )
    return html.Div(
        [
            html.Div(_facets(data.facets(every, filters), filters), className="facets"),
            html.Div([_search(filters, len(found)), listing], className="results"),
        ],
        className="column wide faceted",
    )


def link(finding: dict[str, Any], followers: list[dict[str, Any]]) -> View:
    """A finding in one row of the overview, with the others of its incident."""
    titles = dict.fromkeys(one["title"] for one in followers)
    also = [html.Small(f"Same incident: {title}", className="also") for title in titles]
    return html.A(
        [
            html.Span(
                [html.B(html.Bdi(short_scope(finding["scope"], 18))), html.Code(finding["key"])],
                className="where",
            ),
            html.Span([state_badge(finding), finding["message"], *also], className="message"),
            html.Small(_touched(finding)),
        ],
        href=finding_url(finding["id"]),
        title=f"{finding['scope']}: {finding['key'] or ''}",
        className="finding",
    )


def _touched(finding: dict[str, Any]) -> str:
    failed = f", {finding['failed_runs']:,} failed" if finding["failed_runs"] else ""
    return plural(len(finding["run_ids"]), "run") + failed


def _box(label: str, **data_marks: str) -> View:
    marks: dict[str, Any] = {"aria-label": label, "aria-checked": "false"}
    marks |= {f"data-{name}": value for name, value in data_marks.items()}
    return html.Button(role="checkbox", className="box", **marks)


def _toolbar(total: int) -> View:
    return html.Div(
        [
            _box("Select this page", page="all"),
            html.Small(className="selected", role="status"),
            html.Button(f"Select all {total:,}", className="select-all", hidden=True)
            if total > _PAGE
            else None,
            *triage.controls(list(triage.ACTIONS), disabled=True),
        ],
        className="toolbar",
    )


def _row(finding: dict[str, Any]) -> View:
    about = [
        badge(finding["severity"], finding["severity"]),
        state_badge(finding),
        html.B(html.Bdi(short_scope(finding["scope"], 40)), title=finding["scope"]),
        html.Code(finding["kind"]),
        html.Small(finding["evidence"]),
        html.Small(f"{_touched(finding)} · last {finding['last_seen']:%Y-%m-%d %H:%M}", className="last"),
    ]
    body = [
        html.A(finding["message"], href=finding_url(finding["id"])),
        html.Div(about, className="about"),
        html.P(finding["note"], className="note") if finding["note"] else None,
    ]
    box = _box(f"Select {finding['kind']} {finding['key'] or ''}", id=finding["id"])
    return html.Div([box, html.Div(body)], className="entry", key=finding["id"])


def _search(filters: Query, total: int) -> View:
    def without(name: str) -> str:
        return url("/findings", filters | {name: ""})

    chips = [
        html.A(f"{name}: {value}", href=without(name), className="chip", title="Remove this filter")
        for name, value in filters.items()
    ]
    marks: dict[str, Any] = {"data-others": without("q")}
    box = dcc.Input(name="q", type="search", value=filters.get("q", ""), placeholder="Search, then Enter")
    form = html.Form(
        html.Label([html.Span("Search the findings", className="unseen"), box]), role="search", **marks
    )
    return html.Div([html.H1(plural(total, "finding")), *chips, form], className="title search")


def _facets(counts: dict[str, dict[str, int]], filters: Query) -> list[View]:
    states = counts["state"]
    counts["state"] = {
        "unresolved": sum(states.get(state, 0) for state in data.UNRESOLVED),
        **{state: states.get(state, 0) for state in _STATES},
        "all": sum(states.values()),
    }
    parts = []
    for name, values in counts.items():
        limit = _VALUES_SHOWN.get(name, len(values))
        ordered = sorted(values, key=lambda value: name == "scope" and value != filters.get(name))
        shown, rest = ordered[:limit], sorted(ordered[limit : limit + _VALUES_FOLDED])
        links = [[_facet(name, value, values[value], filters) for value in part] for part in (shown, rest)]
        unlisted = [notice("Search for any other by its whole name.")] * (
            len(values) > limit + _VALUES_FOLDED
        )
        more = (
            html.Details([html.Summary(f"{len(values) - limit:,} more"), *links[1], *unlisted])
            if rest
            else None
        )
        parts += [html.Div([html.H3(name), *links[0], more])] * bool(values)
    return parts


def _facet(name: str, value: str, count: int, filters: Query) -> View:
    chosen = filters.get(name, "unresolved" if name == "state" else None) == value
    freed = (name, "cause") if name == "kind" else (name,)
    target = {other: given for other, given in filters.items() if other not in freed}
    if not chosen and (name, value) != ("state", "unresolved"):
        target[name] = value
    marks: dict[str, Any] = {"aria-current": "true"} if chosen else {}
    shown = state_name(value) if name == "state" else value
    return html.A(
        [html.Span(short_scope(shown)), html.Small(f"{count:,}")],
        href=url("/findings", target),
        title=shown,
        **marks,
    )


def _pager(filters: Query, page: int, last: int, total: int) -> View:
    if last == 1:
        return None
    return html.Div(
        [
            html.Small(f"{(page - 1) * _PAGE + 1:,} to {min(page * _PAGE, total):,} of {total:,}"),
            html.A("Previous", href=url("/findings", filters, page=page - 1)) if page > 1 else None,
            html.A("Next", href=url("/findings", filters, page=page + 1)) if page < last else None,
        ],
        className="pager",
    )
