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
    run_id = run["run_id"]
    default = _default_expectation(store.holding(run_id), run)
    usual = "" if default else " --expect TEXT"
    has_passed = not run["failed"] and run["score"] is not None
    verb, aim = ("credit", "it needed") if has_passed else ("blame", "made it fail")
    ways = {
        f"Prove which memory {aim}, from the recorded model call alone": ("--model", "NAME"),
        "Or by rerunning your agent, which calls its real tools": ("--agent", "MODULE:FUNCTION"),
    }
    parts = _case_form(run_id, default)
    for title, words in ways.items():
        code = html.Code(
            [command(store, verb, run_id, *words), html.Span(usual, **attributes({"data-usual": usual}))]
        )
        parts += [html.Small(title), html.Div([code, html.Button("Copy")], className="command")]
    return html.Div(parts, className="next-steps")


def _default_expectation(holder: Snapshot, run: dict[str, Any]) -> str | None:
    """What holds if the user does not say what a good answer is."""
    if holder.path.parent.name == "experiments":
        return "If this is empty, the task's own words count."
    old = view.rejected_by_default(holder, run["run_id"]) if run["failed"] else ()
    return f"If this is empty, it must not have {' or '.join(old)}." if old else None


def _case_form(run_id: str, default: str | None) -> list[View]:
    field = dcc.Input(name="expect", placeholder="Such as B-42", required=not default, pattern=r".*\S.*")
    button = html.Button("Download the case", type="submit", name="id", value=run_id)
    return [
        html.Form(
            [html.Label(["A good answer has", field]), button, html.Small(default)], action="/_case.yaml"
        ),
        html.Small("A case keeps this run as a test, for mechtrace replay. Its file holds private text."),
    ]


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
