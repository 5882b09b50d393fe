"""The overview's latest failed runs, each with its likeliest cause."""

from typing import Any

from dash import html

from mechtrace_attribution._interface import Snapshot, evidence, overview, suspicion
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._parts import (
    View,
    finding_url,
    notice,
    run_url,
    short_scope,
    shortened,
    state_badge,
    url,
)

_SHOWN = 5


def render(store: Snapshot) -> View:
    failures = _failures(store)
    if not failures:
        none = (
            "No run is known to have failed. Give runs a score, and problems are ranked by those they touch."
        )
        return html.Div([html.H2("Failed runs"), notice(none), html.A("Browse the runs", href="/runs")])
    total = failures[0][0]["total"]
    everyone = html.A(f"All {total:,}", href=url("/runs", status="failed"), className="aside-link")
    return html.Div(
        [
            html.Div([html.H2("Latest failed runs"), everyone], className="title"),
            html.Section([_failure(store, *pair) for pair in failures], className="card failures"),
        ]
    )


def _failures(store: Snapshot) -> list[tuple[dict[str, Any], dict[str, Any] | None]]:
    """The latest failed runs, each with the finding that best explains it."""
    runs = overview.failed_runs(store, _SHOWN).to_dicts()
    return store.once("failures", lambda: [(run, suspicion.suspect(store, run)) for run in runs])


def _failure(store: Snapshot, run: dict[str, Any], finding: dict[str, Any] | None) -> View:
    # Triage changes within a snapshot, so the finding is looked up again.
    finding = finding and data.board(store).finding(finding["id"])
    why = _why(store, run["run_id"], finding) if finding else [html.Small("No finding bears on it.")]
    return html.Div(
        [
            html.Small(
                [
                    html.Bdi(short_scope(run["scope"]), title=run["scope"]),
                    f" · {run['start_time']:%Y-%m-%d %H:%M} UTC",
                ]
            ),
            html.A(run["input"] or run["name"], href=run_url(run["run_id"]), className="asked"),
            html.Span(run["output"], className="answered") if run["output"] else None,
            *why,
        ],
        className="failure",
    )


def _why(store: Snapshot, run_id: str, finding: dict[str, Any]) -> list[View]:
    confirmed = finding["evidence"] == "confirmed"
    item = shortened(finding["key"] or finding["channel"], 60)
    named = f"{'Confirmed' if confirmed else 'Suspect'}: {item}, {finding['kind'].replace('_', ' ')}"
    link = html.A(named, href=finding_url(finding["id"], run_id), title=finding["message"])
    culprits = [
        html.A(
            f"Culprit: {one['channel']} {shortened(one['key'], 60)}",
            href=run_url(run_id, one["span_id"]),
            className="why",
            title=one["content"],
        )
        for one in (evidence.culprits(store, finding["id"]) if confirmed else [])
        if one["run_id"] == run_id and (one["channel"], one["key"]) != (finding["channel"], finding["key"])
    ]
    return [html.Div([link, " ", state_badge(finding)], className="why"), *culprits]
