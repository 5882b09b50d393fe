"""The requests that change the store: triage, quarantine, and taking either back."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import flask
import polars as pl
from dash import Dash

from mechtrace_attribution import MechtraceError
from mechtrace_attribution._interface import Snapshot, plural, quarantine
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._pages.routes import Current
from mechtrace_dashboards._pages.triage import OVERRULE
from mechtrace_dashboards._parts import sentence

Answer = dict[str, Any]  # as assets/frame_actions.js reads it; here `undo` is still a function

_UNDOS_KEPT = 20
_DONE = {"resolved": "Resolved", "ignored": "Ignored", "open": "Reopened", None: "Saved the note on"}


def register(app: Dash, current: Current) -> None:
    undos: OrderedDict[str, Callable[[], object]] = OrderedDict()

    def undo(store: Snapshot, asked: dict[str, Any]) -> Answer:
        if (take_back := undos.pop(asked["undo"], None)) is None:
            raise MechtraceError("this can no longer be undone")
        take_back()
        return {"did": "Undone."}

    def add(path: str, act: Callable[[Snapshot, dict[str, Any]], Answer]) -> None:
        def view() -> Answer:
            asked = flask.request.get_json()
            try:
                answer = act(current(), asked)
            except MechtraceError as error:
                return {"problem": sentence(error)}
            except (AttributeError, KeyError, TypeError, ValueError, pl.exceptions.PolarsError):
                flask.abort(400)
            if "undo" in answer:
                token = uuid4().hex
                undos[token], answer["undo"] = answer["undo"], token
                if len(undos) > _UNDOS_KEPT:
                    undos.popitem(last=False)
            return answer

        app.server.add_url_rule(path, path, view, methods=["POST"])

    for path, act in {
        "/_triage": _triage,
        "/_quarantine": _quarantine,
        "/_lift": _lift,
        "/_undo": undo,
    }.items():
        add(path, act)


def _triage(store: Snapshot, asked: dict[str, Any]) -> Answer:
    if "ids" in asked:
        chosen, meant = (
            data.board(store).audit.findings.filter(pl.col("id").is_in(asked["ids"])),
            len(asked["ids"]),
        )
    else:
        chosen, meant = data.matching(data.searchable(store, asked["query"]), asked["query"]), asked["count"]
    if len(chosen) != meant:
        raise MechtraceError("the findings have changed since this page was drawn: reload it")
    if (state := asked.get("state")) == OVERRULE:
        store.overrule(chosen["id"].item())
        return {
            "changed": 1,
            "did": "Marked the judgement as wrong.",
            "undo": data.reinstating(store, chosen["id"].item()),
        }
    undo = data.decide(store, chosen, state, asked.get("note"))
    return {"changed": meant, "did": f"{_DONE[state]} {plural(meant, 'finding')}.", "undo": undo}


def _quarantine(store: Snapshot, asked: dict[str, Any]) -> Answer:
    proposal = quarantine.propose(
        store, asked["name"], **{name: asked.get(name) for name in ("scope", "source", "entry")}
    )
    if proposal.warning and not asked.get("agreed"):
        return {"question": proposal.warning}
    quarantine.add(store.path, proposal)
    return {"did": "Quarantined. An agent that calls mt.init(quarantine=True) stops receiving it."}


def _lift(store: Snapshot, asked: dict[str, Any]) -> Answer:
    quarantine.lift(store, asked["id"])
    return {"did": "Lifted."}
