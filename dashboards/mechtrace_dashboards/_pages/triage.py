"""The buttons that resolve, ignore, reopen and annotate findings, and the request that they send."""

from typing import Any

import flask
import polars as pl
from dash import Dash, html

from mechtrace_attribution import MechtraceError
from mechtrace_attribution._interface import MAX_NOTE
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._pages.routes import Current
from mechtrace_dashboards._parts import View, sentence

ACTIONS = {"resolved": "Resolve", "ignored": "Ignore", "open": "Reopen"}
# This one is no state of triage: it says that a judgement is wrong.
OVERRULE = "overruled"


def controls(states: list[str], note: str | None = None, *, disabled: bool = False) -> list[View]:
    """assets/triage.js sends what these ask for."""

    def button(text: str, state: str) -> View:
        marks: dict[str, Any] = {"data-decide": state, "aria-disabled": str(disabled).lower()}
        return html.Button(text, **marks)

    marks: dict[str, Any] = {"aria-label": "Note", "data-saved": note or ""}
    return [
        *(button(ACTIONS.get(state, "Both hold"), state) for state in states),
        html.Textarea(note or "", placeholder="Note", rows=1, maxLength=MAX_NOTE, **marks),
        button("Save note", ""),
        html.Span(role="alert", className="refusal"),
    ]


def add_route(app: Dash, current: Current) -> None:
    def decide() -> dict[str, Any]:
        asked = flask.request.get_json()
        try:
            store = current()
            chosen = _chosen(data.board(store).audit.findings, asked)
            if asked.get("state") == OVERRULE:
                store.overrule(chosen["id"].item())
            else:
                data.decide(store, chosen, asked.get("state"), asked.get("note"))
        except MechtraceError as error:
            return {"problem": sentence(error)}
        except (AttributeError, KeyError, TypeError, ValueError, pl.exceptions.PolarsError):
            flask.abort(400)
        return {"changed": len(chosen)}

    app.server.add_url_rule("/_triage", "triage", decide, methods=["POST"])


def _chosen(findings: pl.DataFrame, asked: dict[str, Any]) -> pl.DataFrame:
    if "ids" in asked:
        chosen, meant = findings.filter(pl.col("id").is_in(asked["ids"])), len(asked["ids"])
    else:
        chosen, meant = data.matching(findings, asked["query"]), asked["count"]
    if len(chosen) != meant:
        raise MechtraceError("the findings have changed since this page was drawn: reload it")
    return chosen
