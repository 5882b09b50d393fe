"""An artifact's versions and events, drawn in lanes."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution._interface import Life
from mechtrace_dashboards._pages.figures import (
    attributes,
    section,
    when_ns,
)
from mechtrace_dashboards._parts import (
    Query,
    View,
    url,
)

_PATH = "/artifact"
_SLOTS = 24
LANE_NAMES = {
    "changes": ("Changes", "\u25c6"),
    "offers": ("Offers", "\u25cb"),
    "reads": ("Reads", "\u25cf"),
    "stale": ("Stale reads", "\u25b2"),
    "uses": ("Uses", "\u2713"),
    "misses": ("No hit seen", "\u2205"),
}
EVENT_NAMES = {
    "write": ("written", "memory"),
    "delete": ("deleted", "warning"),
    "failed_write": ("write failed", "error"),
    "retired": ("retired", "warning"),
    "expired": ("expired", "plain"),
    "omitted": ("left out of a listing", "plain"),
    "offer": ("offered", "plain"),
    "read": ("read", "llm"),
    "stale_read": ("stale read", "error"),
    "miss": ("not found", "plain"),
    "unobserved_read": ("result not seen", "plain"),
}


def render(life: Life, totals: dict[str, int], query: Query) -> View:
    start, end = life.events["ns"][-1], life.events["ns"][0]
    width = (end - start) // _SLOTS + 1
    lanes = [_lane("Versions", _bands(life, start, width * _SLOTS, query))]
    folded = False
    for lane, (title, _) in LANE_NAMES.items():
        if totals[lane] or lane in ("changes", "reads"):
            marks = life.marks(lane, start, width)
            folded |= len(marks) < totals[lane]
            lanes.append(_lane(title, [_mark(lane, mark, query) for mark in marks.iter_rows(named=True)]))
    axis = html.Div([html.Small(f"{when_ns(ns)} UTC") for ns in (start, end)], className="life-axis")
    about = "Events that are close in time share a mark, which counts them." if folded else None
    return section("Time line", html.Div([*lanes, axis], className="life"), about=about)


def _lane(title: str, marks: list[View]) -> View:
    return html.Div([html.Small(title), html.Div(marks, className="life-track")], className="life-lane")


def _bands(life: Life, start: int, length: int, query: Query) -> list[View]:
    """Versions that begin in one slot share a band, which runs until the last of them ends."""
    bands = (
        life.versions.group_by(
            slot=((pl.col("since_ns") - start) * 1.0 / length * _SLOTS).floor().clip(0, _SLOTS - 1)
        )
        .agg(
            first=pl.col("number").min(),
            last=pl.col("number").max(),
            end=((pl.col("until_ns").fill_null(start + length).max() - start) / length * _SLOTS),
        )
        .sort("slot")
        .with_columns(end=pl.min_horizontal("end", pl.col("slot").shift(-1), _SLOTS))
    )
    return [
        html.A(
            f"v{last}" if first == last else f"v{first}+",
            title=f"Version {last}" if first == last else f"Versions {first:,} to {last:,}",
            href=url(_PATH, query, at="versions", versions=len(life.versions) - last),
            className="life-band",
            style=_placed(slot, max(end - slot, 1)),
        )
        for slot, first, last, end in bands.iter_rows()
    ]


def _mark(lane: str, mark: dict[str, Any], query: Query) -> View:
    (title, sign), count = LANE_NAMES[lane], mark["count"]
    what = (
        EVENT_NAMES[mark["kind"]][0].capitalize() if count == 1 and lane != "uses" else f"{title}: {count:,}"
    )
    label = f"{what}, {'at' if count == 1 else 'up to'} {when_ns(mark['ns'])} UTC"
    tone = lane
    if lane == "uses" and mark["misled"]:
        sign, tone = "!", "misled"
        label += f"; {mark['misled']:,} in a run that used an old value"
    ended = lane == "changes" and count == 1 and mark["kind"] != "write"
    short = "" if count == 1 else str(count) if count < 1000 else f"{count // 1000}k"
    return html.A(
        ("\u2715" if ended else sign) + short,
        href=url(_PATH, query, at="events", show=lane, version=None, events=mark["newer"]),
        title=label,
        className=f"life-mark life-{tone}",
        style=_placed(mark["slot"], 1),
        **attributes({"aria-label": label}),
    )


def _placed(slot: float, slots: float) -> dict[str, str]:
    return {"left": f"{100 * slot / _SLOTS:.2f}%", "width": f"{100 * slots / _SLOTS:.2f}%"}
