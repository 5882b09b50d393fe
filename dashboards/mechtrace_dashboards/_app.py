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

from dash import ClientsideFunction, Dash, Input, Output, dcc, html

from mechtrace_attribution import MechtraceError, Store
from mechtrace_dashboards._live import Live
from mechtrace_dashboards._pages import (
    actions,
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
from mechtrace_dashboards._pages.figures import attributes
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
            dcc.Store(id="address"),
            _header(store),
            html.Div(html.P("Loading", className="loading"), id="page"),
            html.Div(id="toast", role="status"),
        ]
    )
    app.server.add_url_rule("/_status", "status", live.status)
    # Every route and callback passes through here, so none can answer with what was removed meanwhile.
    app.server.dispatch_request = functools.partial(live.answer, app.server.dispatch_request)
    app.clientside_callback(
        ClientsideFunction("mechtrace", "address"), Output("address", "data"), Input("page", "id")
    )  # type: ignore[no-untyped-call]

    @app.callback(Output("page", "children"), Input("address", "data"))
    def show_page(address: dict[str, Any]) -> View:
        """assets/frame.js gives the address whenever the user moves, or the page is to be drawn anew."""
        page, generation = _PAGES.get(address["path"]), 0
        follows = address.get("moved") or getattr(page, "FOLLOWS", False)
        if page and hasattr(page, "prepare"):
            live.note_use(page.prepare)
        try:
            generation, snapshot = live.numbered()
            query = dict(parse_qsl(address["search"].removeprefix("?")))
            body = (
                unlinked(snapshot, page.render(snapshot, query)) if page else notice("There is no such page.")
            )
        except MechtraceError as error:
            body, follows = notice(sentence(error)), True
        marks: dict[str, Any] = {"data-generation": generation, "data-follows": str(follows).lower()}
        return html.Main(body, key=uuid4().hex, **marks)  # a new key drops what scripts did to the last

    actions.register(app, live.current)
    for page in pages:
        if hasattr(page, "register"):
            page.register(app, live.current)
    return app


def _header(store: Store) -> View:
    tabs = [
        html.A(name, href=paths[0], **attributes({"data-paths": " ".join(paths)}))
        for name, paths in _TABS.items()
    ]
    return html.Header(
        [
            html.A("mechtrace", href="/", className="brand"),
            html.Nav(tabs, id="tabs"),
            html.Span(id="status", role="status"),
            html.Button("Show newer results", id="newer", hidden=True),
            html.Span(store.path.name, title=str(store.path), className="store"),
        ]
    )
