"""The app's frame and routes.

A page is a module with `render(store, query)`. It may also have `register(app, current)` for its callbacks,
`prepare(store)` to fill a new snapshot's caches, and `FOLLOWS = True` to be drawn anew for each snapshot.
"""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl
from uuid import uuid4

from dash import Dash, Input, Output, ctx, dcc, html

from mechtrace_attribution import MechtraceError, Store
from mechtrace_dashboards._live import Live
from mechtrace_dashboards._pages import (
    artifact,
    blame,
    experiment,
    experiments,
    finding,
    findings,
    memory,
    overview,
    pair,
    run,
    runs,
    tools,
)
from mechtrace_dashboards._parts import View, notice, sentence
from mechtrace_dashboards._pruned import unlinked

_PAGES: dict[str, ModuleType] = {
    "/": overview,
    "/findings": findings,
    "/finding": finding,
    "/runs": runs,
    "/run": run,
    "/artifact": artifact,
    "/memory": memory,
    "/experiments": experiments,
    "/experiment": experiment,
    "/pair": pair,
    "/blame": blame,
    "/tools": tools,
}
_TABS = {
    "Overview": ("/",),
    "Findings": ("/findings", "/finding"),
    "Runs": ("/runs", "/run"),
    "Memory": ("/memory", "/artifact"),
    "Experiments": ("/experiments", "/experiment", "/pair", "/blame"),
    "Tools": ("/tools",),
}


def create_app(store: Store) -> Dash:
    app = Dash(
        __name__,
        title="mechtrace",
        update_title="",
        assets_folder=str(Path(__file__).parent / "assets"),
        suppress_callback_exceptions=True,
    )
    pages = list(dict.fromkeys(_PAGES.values()))
    live = Live(store, [page.prepare for page in pages if hasattr(page, "prepare")])
    app.layout = html.Div(
        [
            dcc.Location(id="url"),
            dcc.Store(id="redraw"),
            _header(store),
            html.Div(html.P("Loading", className="loading"), id="page"),
        ]
    )
    app.server.add_url_rule("/_status", "status", live.status)
    # Every route and callback passes through here, so none can answer with what was removed meanwhile.
    app.server.dispatch_request = functools.partial(live.answer, app.server.dispatch_request)

    @app.callback(Output("tabs", "children"), Input("url", "pathname"))
    def show_tabs(path: str | None) -> View:
        return [
            html.A(name, href=paths[0], **({"aria-current": "page"} if path in paths else {}))  # type: ignore[arg-type]
            for name, paths in _TABS.items()
        ]

    @app.callback(
        Output("page", "children"), Input("url", "pathname"), Input("url", "search"), Input("redraw", "data")
    )
    def show_page(path: str | None, search: str | None, redraw: dict[str, str] | None) -> View:
        # A page may have changed its own address since it was drawn, so a redraw brings the address along.
        search = redraw["search"] if redraw and ctx.triggered_id == "redraw" else search
        page, generation = _PAGES.get(path or "/"), 0
        follows = redraw is None or getattr(page, "FOLLOWS", False)
        if page and hasattr(page, "prepare"):
            live.note_use(page.prepare)
        try:
            generation, snapshot = live.numbered()
            query = dict(parse_qsl((search or "").removeprefix("?")))
            body = (
                unlinked(snapshot, page.render(snapshot, query)) if page else notice("There is no such page.")
            )
        except MechtraceError as error:
            body, follows = notice(sentence(error)), True
        marks: dict[str, Any] = {"data-generation": generation, "data-follows": str(follows).lower()}
        return html.Main(body, key=uuid4().hex, **marks)  # a new key drops what scripts did to the last

    for page in pages:
        if hasattr(page, "register"):
            page.register(app, live.current)
    return app


def _header(store: Store) -> View:
    return html.Header(
        [
            html.A("mechtrace", href="/", className="brand"),
            html.Nav(id="tabs"),
            html.Span(id="status", role="status"),
            html.Button("Show newer results", id="newer", hidden=True),
            html.Span(store.path.name, title=str(store.path), className="store"),
        ]
    )
