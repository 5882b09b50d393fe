"""Plain routes beside Dash's, for downloads and for data too large to pass through its serialiser."""

from collections.abc import Callable
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output
from flask import Response, jsonify, request

from mechtrace_attribution import MechtraceError
from mechtrace_attribution._interface import Snapshot
from mechtrace_dashboards._parts import sentence

Current = Callable[[], Snapshot]


def add_route(app: Dash, current: Current, path: str, answer: Callable[[Snapshot, Any], Response]) -> None:
    """`answer` takes the query's arguments. A page's script gets a problem as JSON, to show in place."""

    def view() -> Response:
        try:
            response = answer(current(), request.args)
        except MechtraceError as error:
            problem = sentence(error)
            response = jsonify(problem=problem) if path.endswith(".json") else text(problem, 400)
        response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
        return response

    app.server.add_url_rule(path, path, view)


def text(body: str, status: int = 200) -> Response:
    return Response(body.encode(errors="replace"), status, mimetype="text/plain")


def hand_to_script(app: Dash, element: str) -> None:
    """Calls the function of this name in assets/ when the element and its "-drawn" store reach the page."""
    script = ClientsideFunction("mechtrace", element)
    app.clientside_callback(script, Output(f"{element}-drawn", "data"), Input(element, "id"))  # type: ignore[no-untyped-call]
