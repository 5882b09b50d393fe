"""Lineage outlives pruned runs, so any page may name one. Its link then becomes text that says so."""

from collections.abc import Iterator
from urllib.parse import parse_qsl, urlsplit

from dash import html

from mechtrace_attribution._interface import Snapshot
from mechtrace_dashboards._parts import View


def unlinked(store: Snapshot, view: View) -> View:
    links = [(link, _opens(link.href)) for link in _links(view)]
    gone = store.pruned(name for _, names in links for name in names)
    for link, names in links:
        if gone.intersection(names):
            text = link.children if isinstance(link.children, list) else [link.children]
            link.href, link.children = None, [*text, " (pruned)"]
    return view


def _links(view: View) -> Iterator[View]:
    if isinstance(view, list | tuple):
        for part in view:
            yield from _links(part)
    elif isinstance(view, html.A):
        yield from [view] * bool(getattr(view, "href", None))
    elif hasattr(view, "children"):
        yield from _links(view.children)


def _opens(href: str) -> list[str | None]:
    address = urlsplit(href)
    query = dict(parse_qsl(address.query))
    opened = {"/run": [query.get("id") or query.get("span")], "/pair": [query.get("a"), query.get("b")]}
    return opened.get(address.path, [])
