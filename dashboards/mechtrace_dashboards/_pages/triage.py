"""The buttons that resolve, ignore, reopen and annotate findings."""

from typing import Any

from dash import html

from mechtrace_attribution._interface import MAX_NOTE
from mechtrace_dashboards._parts import View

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
        *(button(ACTIONS.get(state, "Wrong: both hold"), state) for state in states),
        html.Textarea(note or "", placeholder="Note", rows=1, maxLength=MAX_NOTE, **marks),
        button("Save note", ""),
        html.Span(role="alert", className="refusal"),
    ]
