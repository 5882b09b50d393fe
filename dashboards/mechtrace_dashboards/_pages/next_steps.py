"""What to do next about a run or a finding: the commands, the case file and quarantine."""

import json
from collections.abc import Callable
from typing import Any

from dash import dcc, html

from mechtrace_attribution._interface import Snapshot, quarantine
from mechtrace_attribution._interface import run as view
from mechtrace_dashboards._pages.figures import attributes, section, table
from mechtrace_dashboards._parts import View, command, shortened, url

_LISTED = 50


def of_run(store: Snapshot, run: dict[str, Any]) -> View:
    """`store` is the one that the user opened, where commands also find an experiment's runs."""
    run_id, holder = run["run_id"], store.holding(run["run_id"])
    old = view.rejected_by_default(holder, run_id) if run["failed"] else ()
    has_own = holder is not store and holder.path.parent.name == "experiments"
    usual = "" if old or has_own else " --expect TEXT"
    verb, aim = (
        ("blame", "made it fail") if run["failed"] or run["score"] is None else ("credit", "it needed")
    )
    steps = {
        f"Prove which memory {aim}, from the recorded model call alone": ("--model", "NAME"),
        "Or by rerunning your agent, which calls its real tools": ("--agent", "MODULE:FUNCTION"),
    }
    expected = html.Span(usual, **attributes({"data-usual": usual}))
    commands = [
        [html.Small(title), copyable([command(store, verb, run_id, *words), expected])]
        for title, words in steps.items()
    ]
    default = (
        f"If this is empty, it must not have {' or '.join(old)}."
        if old
        else ""
        if usual
        else "The task has its own."
    )
    form = html.Form(
        [
            html.Label(
                [
                    "A good answer has",
                    dcc.Input(
                        name="expect", placeholder="Such as B-42", required=bool(usual), pattern=r".*\S.*"
                    ),
                ]
            ),
            html.Button("Download the case", type="submit", name="id", value=run_id),
            html.Small(default),
        ],
        action="/_case.yaml",
    )
    private = html.Small(
        "A case keeps this run as a test, for mechtrace replay. Its file holds private text."
    )
    return html.Div([form, private, *(part for step in commands for part in step)], className="next-steps")


def copyable(text: View) -> View:
    return html.Div([html.Code(text), html.Button("Copy", type="button")], className="command")


def quarantine_button(text: str, **asked: str | None) -> View:
    return _button(text, "/_quarantine", asked)


def quarantined(store: Snapshot, scope: str | None, is_wanted: Callable[[dict[str, Any]], bool]) -> View:
    """Those of the list that a page is about, each with a button that lifts it."""
    items = [one for one in quarantine.listed(store, scope) if is_wanted(one)]
    rows = [
        [
            html.A(
                shortened(one["key"], 60),
                href=url("/artifact", {name: one[name] for name in ("scope", "channel", "source", "key")}),
            ),
            shortened(one["entry"], 200) if one["entry"] else "The whole version",
            _button("Lift", "/_lift", {"id": one["id"]}),
        ]
        for one in items[-_LISTED:]
    ]
    about = "Withheld from an agent that calls mt.init(quarantine=True)"
    about += f". These are the last {_LISTED}; mechtrace quarantine lists all" * (len(items) > _LISTED)
    return (
        section("In quarantine", table(["Item", "Withheld", ""], rows), name="quarantine", about=about)
        if rows
        else None
    )


def _button(text: str, path: str, body: dict[str, Any]) -> View:
    return html.Button(
        text, className="action", **attributes({"data-post": path, "data-body": json.dumps(body)})
    )
