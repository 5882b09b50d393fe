"""An experiment's families: their verdicts, and a plot of delta against pathway."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Experiment
from mechtrace_attribution._interface import some
from mechtrace_dashboards._pages.figures import (
    Paging,
    attributes,
    figure,
    remarks,
    section,
    table,
)
from mechtrace_dashboards._parts import Query, View, badge, capital

_VERDICTS = {
    "supported": ("\u25cf", "good"),
    "unsupported": ("\u25b2", "warning"),
    "no_gain": ("\u25cb", "plain"),
    "harmful": ("\u2715", "error"),
}


def verdict_badge(verdict: str | None) -> View:
    if verdict is None:
        return badge("no verdict")
    sign, tone = _VERDICTS[verdict]
    return badge(f"{sign} {verdict.replace('_', ' ')}", tone)


def render(one: Experiment, query: Query) -> View:
    return html.Div([_plot(one.families), _table(one, query)], className="plotted")


def _plot(families: pl.DataFrame) -> View:
    placed = families.drop_nulls(["delta", "pathway"])
    spots: dict[tuple[float, float], list[dict[str, Any]]] = {}
    for family in placed.iter_rows(named=True):
        spots.setdefault((round(family["pathway"] * 10) / 10, round(family["delta"] * 10) / 10), []).append(
            family
        )
    low = -1 if any(delta < 0 for _, delta in spots) else 0
    ticks = [
        html.Small(
            f"{y:+g}" if y else "0", className="plot-y", style={"bottom": f"{100 * (y - low) / (1 - low)}%"}
        )
        for y in (-1, -0.5, 0, 0.5, 1)
        if y >= low
    ] + [html.Small(f"{x:g}", className="plot-x", style={"left": f"{100 * x}%"}) for x in (0, 0.5, 1)]
    area = html.Div([*ticks, *(_spot(group, low) for group in spots.values())], className="plot-area")
    missing = len(families) - len(placed)
    notes = [
        "A gain counts only on the right, where the trace shows the path.",
        "Families that lie close share a mark.",
    ]
    notes += [f"Not drawn, for want of a delta or a pathway: {missing:,} of {len(families):,}."] * bool(
        missing
    )
    axes = [
        html.Small("delta", className="plot-y-name"),
        area,
        html.Small("pathway", className="plot-x-name"),
    ]
    return section("Delta against pathway", html.Div(axes, className="plot"), remarks(notes))


def _spot(families: list[dict[str, Any]], low: int) -> View:
    pathway, delta = (
        sum(family[name] for family in families) / len(families) for name in ("pathway", "delta")
    )
    verdicts = [family["verdict"] for family in families]
    marks = [
        html.Span([sign, html.Sub(count) if count > 1 else None], className=tone)
        for verdict, (sign, tone) in _VERDICTS.items()
        if (count := verdicts.count(verdict))
    ]
    names = some((family["name"] for family in families), 10)
    label = f"{names}: delta {delta:+.2f}, pathway {pathway:.2f}"
    style = {"left": f"{100 * pathway:.1f}%", "bottom": f"{100 * (delta - low) / (1 - low):.1f}%"}
    return html.Span(
        marks,
        className="plot-spot",
        style=style,
        title=label,
        role="img",
        **attributes({"aria-label": label}),
    )


def _table(one: Experiment, query: Query) -> View:
    families, about = one.families, "With every switch on" if len(one.ablation) else None
    paging, rows = Paging("/experiment", query, "families", len(families), 30), []
    for family in families[paging.part].iter_rows(named=True):
        flags = [badge(f"took {family['wrong_channel']}", "warning")] if family["wrong_channel"] else []
        flags += [badge(f"{arm} leaked", "error") for arm in family["leaked"]]
        why = None if family["verdict"] == "supported" else html.Small(capital(family["reason"]))
        rows.append(
            [
                [
                    html.Div(family["name"]),
                    html.Small(f"{family['capability']}, by {family['channel']}", className="unbroken"),
                ],
                [html.Div([verdict_badge(family["verdict"]), *flags]), why],
                figure(family["delta"], "+.2f"),
                *(figure(family[name]) for name in ("noise", "pathway", "mech")),
            ]
        )
    listed = table(["Family", "Verdict", "Delta#", "Noise#", "Pathway#", "Mech#"], rows)
    return section("Families", listed, paging.footer("families"), name="families", about=about)
