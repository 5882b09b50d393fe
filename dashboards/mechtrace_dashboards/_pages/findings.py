"""The first page: problems grouped by cause, worst first."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Audit, Store
from mechtrace_dashboards._parts import Query, View, advice, finding_title, finding_url, notice, plural

_SHOWN = 3
_SHOWN_ALONE = 500
_SCORES = {
    "pathway": "over {total:,} runs",
    "read_rate": "{good:,.0f} of {total:,} versions",
    "use_rate": "{good:,.0f} of {total:,} runs",
    "freshness": "{good:,.0f} of {total:,} runs",
}
_HOW_TO_START = """mechtrace import ~/.claude/projects   # or a Hermes home, or OTLP files
mechtrace demo --store .demo          # or try the reference agent

import mechtrace as mt                # or trace your own
mt.init()"""


def render(store: Store, query: Query) -> View:
    audit = store.audit()
    if not audit.spans:
        return html.Div([html.H1("This store is empty"), html.Pre(_HOW_TO_START)], className="column")
    if "group" in query:
        chosen = [group for group in audit.groups() if _group_name(group) == query["group"]]
        cards = [_card(group, _SHOWN_ALONE) for group in chosen] or [
            notice("No finding is in this group now.")
        ]
        return html.Div([html.A("All findings", href="/", className="back"), *cards], className="column")
    groups = audit.groups()
    urgent = [_card(g, _SHOWN) for g in groups if g["active"][0] and g["severity"][0] != "hint"]
    hints = [_card(g, _SHOWN) for g in groups if g["active"][0] and g["severity"][0] == "hint"]
    mended = [_card(g, _SHOWN) for g in groups if not g["active"][0]]
    nothing = (
        "No active findings." if audit.writes else "No memory or skill write was traced: little to check."
    )
    return html.Div(
        [
            _tiles(audit),
            notice(cost) if (cost := audit.cost_summary()) else None,
            *(
                urgent
                or [html.P([nothing, " ", html.A("Browse the runs.", href="/runs")], className="notice")]
            ),
            _folded(f"Hints: {audit.hint_rate()}", hints),
            _folded(f"Mended: {plural(len(audit.findings.filter(~pl.col('active'))), 'finding')}", mended),
            *map(notice, audit.limits()),
        ],
        className="column",
    )


def _tiles(audit: Audit) -> View:
    active = audit.findings.filter("active")["severity"].to_list()
    errors, warnings = active.count("error"), active.count("warning")
    tiles = [
        (
            "Active findings",
            f"{errors + warnings:,}",
            f"{plural(errors, 'error')}, {plural(warnings, 'warning')}",
        ),
        ("Runs", f"{audit.runs:,}", f"{plural(audit.writes, 'write')}, {plural(audit.reads, 'read')}"),
    ]
    for name, meaning in _SCORES.items():
        good, total = audit.score_counts.get(name, (0, 0))
        missing = (
            "needs text" if audit.unavailable and name in ("pathway", "use_rate") else "nothing to measure"
        )
        shown = (f"{good / total:.2f}", meaning.format(good=good, total=total)) if total else ("n/a", missing)
        tiles.append((name.replace("_", " ").capitalize(), *shown))
    return html.Div(
        [html.Div([html.Small(name), html.Strong(value), html.Small(note)]) for name, value, note in tiles],
        className="tiles",
    )


def _group_name(group: pl.DataFrame) -> str:
    return f"{group['kind'][0]}.{group['cause'][0]}{'' if group['active'][0] else '.mended'}"


def _card(group: pl.DataFrame, limit: int) -> View:
    first = group.row(0, named=True)
    more = None
    if len(group) > limit == _SHOWN:
        more = html.A(
            f"All {len(group):,} in this group", href=f"/?group={_group_name(group)}", className="more"
        )
    elif len(group) > limit:
        more = notice(
            f"These are the worst {limit:,} of {len(group):,}. mechtrace audit --all lists every one."
        )
    return html.Section(
        [
            finding_title(first, html.H2),
            *map(_row, group.head(limit).iter_rows(named=True)),
            more,
            advice(first),
        ],
        className="card",
    )


def _row(finding: dict[str, Any]) -> View:
    failed = f", {finding['failed_runs']:,} failed" if finding["failed_runs"] else ""
    return html.A(
        [
            html.Span(html.Bdi(finding["scope"]), title=finding["scope"], className="scope"),
            html.Span(finding["message"], className="message"),
            html.Small(plural(len(finding["run_ids"]), "run") + failed),
        ],
        href=finding_url(finding["id"]),
        className="finding",
    )


def _folded(summary: str, cards: list[View]) -> View:
    return html.Details([html.Summary(summary), *cards], className="folded") if cards else None
