"""An experiment's families: their verdicts, and a plot of delta against pathway."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Experiment
from mechtrace_attribution._interface import Contrast, some
from mechtrace_dashboards._pages.figures import (
    Paging,
    attributes,
    figure,
    remarks,
    section,
    table,
)
from mechtrace_dashboards._parts import Query, View, badge, capital, url

_MEASURES = ("Verdict", "Delta#", "Noise#", "Pathway#", "Mech#")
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


def render(one: Experiment, contrast: Contrast, query: Query) -> View:
    """Verdicts are saved only for the agent with every switch on."""
    listed = _table(one, contrast, query)
    return html.Div([_plot(one.families), listed], className="plotted") if contrast.is_usual else listed


def capabilities(one: Experiment) -> View:
    arms = list(one.overall["arms"])
    rows = [
        [
            row["name"],
            verdict_badge(row["verdict"]),
            *_measures(row),
            *(figure(row["arms"].get(arm)) for arm in arms),
        ]
        for row in [*one.capabilities.to_dicts(), {"name": "all", **one.overall}]
    ]
    listed = table(["Capability", *_MEASURES, *_headings(arms)], rows)
    return section("Capabilities", listed, name="capabilities") if len(one.families) > 1 else None


def _measures(row: dict[str, Any]) -> list[str]:
    return [figure(row["delta"], "+.2f"), *(figure(row[name]) for name in ("noise", "pathway", "mech"))]


def _headings(arms: list[str]) -> list[str]:
    return [f"{arm.replace('_', ' ')}#" for arm in arms]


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


def _table(one: Experiment, contrast: Contrast, query: Query) -> View:
    arms, scores = one.settings["arms"], contrast.family_scores()
    paging, rows = Paging("/experiment", query, "families", len(one.families), 30), []
    for family in one.families[paging.part].iter_rows(named=True):
        flags = [badge(f"took {family['wrong_channel']}", "warning")] if family["wrong_channel"] else []
        flags += [badge(f"{arm} leaked", "error") for arm in family["leaked"]]
        why = None if family["verdict"] == "supported" else html.Small(capital(family["reason"]))
        tasks = url("/experiment", query, at="tasks", family=family["name"], tasks=None, show=None)
        name = [
            html.Div(html.A(family["name"], href=tasks, title="Its tasks")),
            html.Small(f"{family['capability']}, by {family['channel']}", className="unbroken"),
        ]
        judged = [[html.Div([verdict_badge(family["verdict"]), *flags]), why], *_measures(family)]
        rows.append(
            [name, *judged * contrast.is_usual, *(figure(scores.get((family["name"], arm))) for arm in arms)]
        )
    listed = table(["Family", *_MEASURES * contrast.is_usual, *_headings(arms)], rows)
    about = (
        "With every switch on"
        if contrast.is_usual
        else f"Switches: {contrast.switches}. Verdicts are given only with every switch on."
    )
    return section(
        "Families",
        listed,
        paging.footer("families"),
        name="families",
        about=about if len(one.ablation) else None,
    )
