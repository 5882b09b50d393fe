"""A finding's write, read and outcome, side by side."""

import itertools
from typing import Any

from dash import html

from mechtrace_attribution._interface import Evidence, Snapshot, suspicion
from mechtrace_dashboards._parts import (
    View,
    in_run,
    notice,
    run_url,
    shortened,
    url,
    when,
)

_TRIED = 5  # failed runs


def runs_in_order(
    store: Snapshot, finding: dict[str, Any], shown: Evidence, run_id: str | None
) -> list[dict[str, Any]]:
    """The run that was asked for; or else the latest runs, led by one whose failure the finding bears on."""
    if asked := [run for run in shown.runs if run["run_id"] == run_id]:
        return asked
    failed = (run for run in shown.runs[:_TRIED] if run["failed"] and suspicion.bears_on(store, finding, run))
    return [*itertools.islice(failed, 1), *shown.runs]


def render(store: Snapshot, finding: dict[str, Any], shown: Evidence, run_id: str | None) -> View:
    """The write, the read and the run's outcome, side by side. A failure that is unrelated is not drawn."""
    if (origin := shown.origin()) is None:
        return None
    runs = runs_in_order(store, finding, shown, run_id)
    run = next((run for run in runs if run["run_id"] != origin["run_id"]), None)
    if run is None:
        return None
    wrote = html.A(in_run(origin["run_id"]), href=run_url(origin["run_id"], origin["span_id"]))
    reached = html.A(in_run(run["run_id"]), href=run_url(run["run_id"], run["span_id"]))
    outcome = (
        "Failed" if run["failed"] else "Unscored" if run["score"] is None else f"Scored {run['score']:g}"
    )
    links = (
        ("from", [html.B("Written "), wrote], origin["content"], f"{when(origin['time'])} UTC"),
        ("by", *_carrier(finding, shown, run)),
        (
            "to failed" if run["failed"] else "to",
            [html.B(f"{outcome} "), reached],
            run["output"] or run["input"],
            f"{when(run['start_time'])} UTC",
        ),
    )
    boxes = [
        html.Li([html.Div(top), html.P(text), html.Small(foot)], className=name)
        for name, top, text, foot in links
    ]
    if run["failed"] and not suspicion.bears_on(store, finding, run):
        apart = notice("That run failed, with no sign that this item had to do with it.")
        return html.Div([html.Ol(boxes[:2], className="chain"), apart])
    return html.Ol(boxes, className="chain")


def _carrier(finding: dict[str, Any], shown: Evidence, run: dict[str, Any]) -> tuple[View, View, View]:
    """What brought the item to this run: a heading, its text, and how sure that is."""
    own = {span["role"]: span for span in shown.spans if span["run_id"] == run["run_id"]}
    fault = next(span for span in reversed(shown.spans) if span["at_fault"])
    # The run's own span may be older than those that are kept.
    unkept = {"role": fault["role"], "name": "this span", "span_id": run["span_id"], "content": None}
    span = (
        own.get("old value recalled")
        or own.get("read")
        or own.get("lacked it")
        or own.get(fault["role"])
        or unkept
    )
    role = html.B(f"{span['role'].capitalize()} ")
    if culprits := [one for one in shown.culprits if one["run_id"] == run["run_id"]]:
        first, rest = culprits[0], len(culprits) - 1
        named = f"from {first['channel']} {shortened(first['key'], 40)}"
        read = html.A(named, href=run_url(run["run_id"], first["span_id"]))
        verdict = html.A("Confirmed by reruns", href=url("/blame", id=first["blame"]))
        place = {name: first[name] for name in ("scope", "channel", "source", "key")}
        life = html.A("The culprit's history", href=url("/artifact", place))
        return [role, read, f" and {rest:,} more" if rest else None], first["content"], [verdict, " · ", life]
    read = html.A(f"by {span['name'][:40]}", href=run_url(run["run_id"], span["span_id"]))
    sure: View = f"{finding['evidence'].capitalize()}. No rerun has confirmed it."
    if shown.blames:
        whose = "" if finding["kind"] == "harmful_memory" else " of another run"
        sure = html.A(f"Confirmed by reruns{whose}", href=url("/blame", id=shown.blames[-1]))
    elif finding["evidence"] == "confirmed":
        sure = "Confirmed by reruns that this store does not hold."
    return [role, read], span["content"], sure
