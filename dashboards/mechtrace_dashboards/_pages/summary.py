"""Scores over time, the funnel and what was checked, for the overview and the report."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Audit
from mechtrace_attribution._interface import Trend, by_step, freshness_caveat
from mechtrace_dashboards._pages.figures import attributes
from mechtrace_dashboards._parts import View

_SCORES = {
    "pathway": "over {total:,} runs with something to recall",
    "read_rate": "{good:,.0f} of {total:,} versions were read later",
    "use_rate": "{good:,.0f} of {total:,} runs used what they read",
    "freshness": "{good:,.0f} of {total:,} runs stayed current",
}
_STAGES = {
    "written": "Written",
    "read": "Read by a later run",
    "delivered": "Delivered to a prompt",
    "used": "Used",
}


def tiles(audit: Audit, trend: Trend) -> View:
    return html.Div([_tile(name, audit, trend) for name in _SCORES], className="tiles")


def funnel(channels: pl.DataFrame) -> View:
    if channels.is_empty():
        return None
    head = html.Tr([html.Th("Versions"), *(html.Th(heading) for heading in _STAGES.values())])
    rows = [
        html.Tr([html.Th(row["channel"], scope="row"), *(_stage(row, stage) for stage in _STAGES)])
        for row in channels.iter_rows(named=True)
    ]
    return html.Section(html.Table([html.Thead(head), html.Tbody(rows)]), className="card funnel")


def coverage(audit: Audit) -> View:
    rows = [html.Li([html.Span(kinds), html.Small(step)]) for step, kinds in by_step(audit.coverage).items()]
    return html.Section(
        [html.H2("Coverage"), html.Ul(rows)],
        className="card coverage",
        id="coverage",
        **attributes({"data-section": "coverage"}),
    )


def _tile(name: str, audit: Audit, trend: Trend) -> View:
    heading = html.H2(name.replace("_", " ").capitalize())
    if name not in audit.score_counts:
        needs_text = audit.unavailable and name in ("pathway", "use_rate")
        why = "unavailable without text" if needs_text else "nothing to measure"
        return html.Div([heading, html.Strong("n/a"), html.Small(why)])
    (good, total), (low, high) = audit.score_counts[name], audit.score_intervals[name]
    said = _SCORES[name].format(good=good, total=total)
    said += freshness_caveat(audit.coverage) if name == "freshness" else ""
    interval = html.Small(f"95%: {low:.2f} to {high:.2f}")
    return html.Div(
        [
            heading,
            html.Div([html.Strong(f"{good / total:.2f}"), interval], className="value"),
            html.Small(said),
            _chart(name, trend),
        ]
    )


def _chart(name: str, trend: Trend) -> View:
    """A period with nothing to measure has no column; a score of zero has a thin one."""
    form = "%H:%M" if trend.period == "minute" else "%b %d %H:%M" if trend.period == "hour" else "%Y-%m-%d"
    columns, said = [], []
    for number, start in enumerate(trend.starts):
        if (counted := trend.counts.get((name, number))) is None:
            columns.append(html.Span(title=f"{start:{form}}: nothing to measure"))
            continue
        value = counted[0] / counted[1]
        said.append(f"{start:{form}}: {value:.2f} over {counted[1]:,}")
        columns.append(html.Span(html.I(style={"height": f"{value:.0%}"}), title=said[-1]))
    label: dict[str, Any] = {"aria-label": "; ".join(said)}
    ends = (f"{trend.starts[0]:{form}}", f"by {trend.period}", f"{trend.starts[-1]:{form}}")
    return html.Div(
        [
            html.Div(columns, className="columns", role="img", **label),
            html.Div([html.Small(text) for text in ends], className="ends"),
        ],
        className="trend",
    )


def _stage(row: dict[str, Any], stage: str) -> View:
    count, unknown, total = row[stage], row.get(f"{stage}_unknown", 0), row["written"]
    if stage == "written":
        note = f"of which {row['untraced']:,} by no traced write" if row["untraced"] else ""
    else:
        parts = [f"{count / total:.0%}"] * bool(count or not unknown)
        note = ", ".join(parts + [f"{unknown:,} unknown"] * bool(unknown))
    bars = [
        html.I(className=kind, style={"width": f"{number / total:.1%}"})
        for kind, number in (("known", count), ("unknown", unknown))
    ]
    figure = html.B("n/a" if unknown and not count else f"{count:,}")
    return html.Td([figure, html.Small(note), html.Div(bars, className="meter")])
