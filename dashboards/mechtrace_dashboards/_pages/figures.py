"""Tables, intervals and paging in plain HTML, styled by assets/figures.css."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from dash import html

from mechtrace_dashboards._parts import Query, View, run_url, shortened, url, when

UNKNOWN = "n/a"


def section(title: str, *body: View, name: str = "", about: View = None) -> View:
    head = html.Div([html.H2(title), about and html.Small(about)], className="board-head")
    return html.Section([head, *body], className="board", **attributes({"data-section": name or title}))


def attributes(pairs: dict[str, object]) -> dict[str, Any]:
    """Dash accepts data-* and aria-*, though its signatures do not list them."""
    return {name: value for name, value in pairs.items() if value is not None}


def table(headers: Sequence[str], rows: Iterable[Sequence[View]]) -> View:
    """A header that ends in # marks a column of numbers."""
    columns = [(header.removesuffix("#"), "figure" if header.endswith("#") else None) for header in headers]
    head = [html.Th(name, className=style) for name, style in columns]

    def cell(content: View, name: str, style: str | None) -> View:
        """On a narrow screen a row is a card, in which each cell shows its own label."""
        return html.Td(content, className=style, **attributes({"data-label": name or None}))

    body = [html.Tr([cell(one, *column) for one, column in zip(row, columns, strict=True)]) for row in rows]
    return html.Div(
        html.Table([html.Thead(html.Tr(head)), html.Tbody(body)], className="tabular"), className="scrolls"
    )


def choices(label: str, links: dict[str, str], chosen: str | None) -> View:
    options = [
        html.A(text, href=href, **attributes({"aria-current": "true" if text == chosen else None}))
        for text, href in links.items()
    ]
    return html.Div([html.Small(label), *options], className="choices") if len(options) > 1 else None


class Paging:
    """The part of a long list that the query parameter `name` asks for."""

    def __init__(self, path: str, query: Query, name: str, total: int, size: int, default: int = 0) -> None:
        self._path, self._query, self._name, self._total, self._size = path, query, name, total, size
        given = query.get(name, "")
        self.start = max(0, min(int(given) if given.isdecimal() and len(given) < 12 else default, total - 1))
        self.end = min(self.start + size, total)
        self.part = slice(self.start, self.end)

    def footer(self, noun: str, back: str = "Previous", on: str = "Next") -> View:
        if self.start == 0 and self.end == self._total:
            return None
        links = [
            html.A(text, href=url(self._path, self._query, at=self._name, **{self._name: start}))
            for text, start, exists in (
                (f"\u2190 {back}", max(0, self.start - self._size), self.start > 0),
                (f"{on} \u2192", self.end, self.end < self._total),
            )
            if exists
        ]
        shown = f"{self.start + 1:,} to {self.end:,} of {self._total:,} {noun}"
        return html.Div([html.Span(shown), *links], className="paging")


def interval(value: float | None, ci: Sequence[float] | None, low: float = 0, high: float = 1) -> View:
    """A dot and its whiskers, on a scale from `low` to `high`. The figures belong beside it."""
    if value is None:
        return None

    def place(number: float) -> float:
        return round(100 * min(max((number - low) / (high - low), 0), 1), 1)

    parts = [html.I(className="zero", style={"left": f"{place(0)}%"})] if low < 0 else []
    if ci is not None:
        parts += [
            html.I(
                className="reach", style={"left": f"{place(ci[0])}%", "right": f"{100 - place(ci[1]):.1f}%"}
            )
        ]
    return html.Span(
        [*parts, html.I(className="dot", style={"left": f"{place(value)}%"})], className="whiskers"
    )


def figure(value: float | None, form: str = ".2f") -> str:
    return UNKNOWN if value is None else format(value, form)


def estimate(value: float | None, ci: Sequence[float] | None, form: str = "+.2f") -> View:
    return [figure(value, form), html.Small(f" ({ci[0]:{form}} to {ci[1]:{form}})") if ci else None]


def remarks(notes: Iterable[str]) -> View:
    items = [html.Li(note) for note in notes]
    return html.Ul(items, className="remarks") if items else None


def run_link(run_id: str | None, span_id: str | None = None) -> View:
    text = "outside any run" if run_id is None else shortened(run_id, 22)
    return html.A(text, href=run_url(run_id, span_id), className=run_id and "mono", title=run_id)


def when_ns(ns: int) -> str:
    return when(datetime.fromtimestamp(ns // 10**9, UTC))
