"""One finding: where its item came from, what changed, which runs it reached, and each span that shows it."""

from typing import Any

from dash import html

from mechtrace_attribution import MechtraceError
from mechtrace_attribution._interface import Evidence, Snapshot, evidence, quarantine, suspicion
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._pages import chain, marking, next_steps, triage
from mechtrace_dashboards._parts import (
    Query,
    View,
    advice,
    badge,
    command,
    facts,
    finding_title,
    finding_url,
    in_run,
    notice,
    payload,
    run_url,
    state_badge,
    url,
    when,
)

_RELATED = 5
_MEANINGS = {
    "regressed": "Resolved on {} UTC, and it has shown again since.",
    "resolved": "Resolved on {} UTC. It comes back if it shows again.",
    "ignored": "Ignored since {} UTC, however often it shows.",
}


def prepare(store: Snapshot) -> None:
    evidence.prepare(store)


def render(store: Snapshot, query: Query) -> View:
    finding_id, holder = query.get("id", ""), store.holding(query["run"]) if "run" in query else store
    finding = data.board(holder).finding(finding_id)
    if holder.is_overruled(finding_id):
        undo = command(store, "overrule", finding_id, "--undo")
        return notice(f"This judgement was marked as wrong: both entries hold. To take that back, run {undo}")
    if finding is None:  # as an error, the page is drawn again when the next audit is ready
        raise MechtraceError("no finding has this id. Spans that arrived since may have explained it")
    shown = evidence.of(holder, finding_id)
    states = ["open"] if finding["triage"] in ("resolved", "ignored") else ["resolved", "ignored"]
    marks: dict[str, Any] = {"data-finding": finding_id}
    controls = triage.controls(states + [triage.OVERRULE] * bool(finding["judge"]), finding["note"])
    others = [
        html.P(
            ["Same incident: ", html.A(one["title"], href=finding_url(one["id"], query.get("run")))],
            className="notice",
        )
        for one in data.board(holder).same_incident(finding_id)[:_RELATED]
    ]
    drawn, *rest = proof(holder, finding, shown, html.H2, query.get("run"))
    is_own = holder is store  # nothing is decided about the findings among reruns
    return html.Div(
        [
            html.A("All findings", href="/findings", className="back"),
            *heading(finding, shown, html.H1),
            *others,
            html.Div(controls, className="triage toolbar", **marks) if is_own else None,
            drawn,
            *(_next(store, finding, shown, query) if is_own else ()),
            *rest,
        ],
        className="column",
    )


def _next(store: Snapshot, finding: dict[str, Any], shown: Evidence, query: Query) -> list[View]:
    failed = [run for run in chain.runs_in_order(store, finding, shown, query.get("run")) if run["failed"]]
    steps = []
    if failed and not store.pruned([failed[0]["run_id"]]) and suspicion.bears_on(store, finding, failed[0]):
        steps.append(next_steps.of_run(store, failed[0]))
    if finding["active"] and quarantine.helps_with(finding):
        listed = next_steps.quarantined(store, None, lambda one: one["finding"] == finding["id"])
        about = html.Small(
            " An agent that calls mt.init(quarantine=True) stops receiving what this objects to."
        )
        steps.append(
            listed or html.Div([next_steps.quarantine_button("Quarantine", name=finding["id"]), about])
        )
    if shown.blames:
        steps.append(html.A("The blame that confirmed it", href=url("/blame", id=shown.blames[-1])))
    return [html.H2("Next steps"), *steps] if steps else []


def heading(finding: dict[str, Any], shown: Evidence, level: Any) -> list[View]:
    place = {name: finding[name] or "" for name in ("scope", "channel", "source", "key")}
    key: View = finding["key"]
    if finding["channel"] == "tool":
        key = html.A(key, href="/tools")
    elif shown.owner is not None:
        key = html.A(key, href=url("/artifact", place, scope=shown.owner))
    total = len(finding["run_ids"])
    counted, tally = "Failed runs", f"{finding['failed_runs']:,} of {total:,}"
    if shown.unscored >= total:
        counted, tally = "Runs", f"{total:,}, unscored"
    elif shown.unscored:
        tally += f", {shown.unscored:,} unscored"
    runs = html.A(tally, href=url("/runs", finding=finding["id"]))
    about = {name.capitalize(): value for name, value in place.items()} | {
        "Key": key,
        "Newer key": finding["other_key"] if finding["kind"] == "conflict" else None,
        "Judge": finding["judge"],
        counted: runs if total else None,
        "First seen (UTC)": when(finding["first_seen"]),
        "Last seen (UTC)": when(finding["last_seen"]),
        "Id": finding["id"],
    }
    return [
        finding_title(finding, level),
        html.P(finding["message"], className="lead"),
        facts(about),
        advice(finding),
        _decision(finding),
    ]


def proof(
    store: Snapshot, finding: dict[str, Any], shown: Evidence, level: Any, run_id: str | None = None
) -> list[View]:
    steps, previous = [], None
    for span in shown.spans:
        steps.append(_step(span, repeats=(span["role"], span["content"]) == previous))
        previous = (span["role"], span["content"])
    total = shown.spans[0]["total"] if shown.spans else 0
    return [
        chain.render(store, finding, shown, run_id),
        *_change(finding, shown, level),
        *_effects(finding, shown, level),
        level("What happened"),
        html.Ol(steps, className="story"),
        notice(f"These are {len(steps):,} of {total:,} spans: the latest of each kind.")
        if total > len(steps)
        else None,
    ]


def _decision(finding: dict[str, Any]) -> View:
    if finding["triage"] == "open" or finding["triaged_at"] is None:
        return None
    meaning = _MEANINGS[finding["triage"]].format(when(finding["triaged_at"]))
    if finding["state"] == "resolved" and finding["kind"] == "never_read":
        meaning = f"Resolved on {when(finding['triaged_at'])} UTC. No run has read the item yet."
    return html.P([state_badge(finding | {"state": finding["triage"]}), meaning], className="decision")


def _change(finding: dict[str, Any], shown: Evidence, level: Any) -> list[View]:
    if finding["cause"] in ("judged", "stored"):
        names, sides = ("Old", "New"), marking.diff(finding["entry"], finding["other_entry"])
    elif change := shown.change():
        names = ("Stored", "Read") if change[1]["role"] == "read cut short" else ("Old", "New")
        sides = marking.diff(change[0]["content"], change[1]["content"])
    else:
        return []
    panes = [html.Div([html.Small(name), html.Pre(side)]) for name, side in zip(names, sides, strict=True)]
    return [level("What changed"), html.Div(panes, className="text-diff")]


def _effects(finding: dict[str, Any], shown: Evidence, level: Any) -> list[View]:
    if not any(run["failed"] or run["act"] for run in shown.runs):
        return []
    rows = []
    for run in shown.runs:
        words = run["words"] or []
        line = [
            badge("failed", "error") if run["failed"] else None,
            html.A(
                run["input"] or run["name"], href=run_url(run["run_id"], run["act_span_id"] or run["span_id"])
            ),
            html.Small(f"run {run['run_id']} · {when(run['start_time'])} UTC"),
        ]
        texts = {"Output": run["output"]} | {
            (f"Call to {run['tool']}" if run["tool"] else "Output"): run["act"] or run["output"]
        }
        said = [
            html.Div([html.Small(name), html.Pre(marking.marked(text, words))], className="said")
            for name, text in texts.items()
            if text
        ]
        rows.append(html.Div([html.Div(line, className="line"), *said]))
    total = len(finding["run_ids"])
    more = (
        notice(f"These are {len(rows):,} of {total:,} runs, failed ones first.")
        if total > len(rows)
        else None
    )
    return [level("What the runs did"), html.Div(rows, className="card effects"), more]


def _step(span: dict[str, Any], *, repeats: bool) -> View:
    place = f"{span['name'][:60]} {in_run(span['run_id'])}"
    line = [
        html.B(span["role"].capitalize()),
        html.A(place, href=run_url(span["run_id"], span["span_id"])),
        html.Small(f"{when(span['time'])} UTC"),
    ]
    text = None if repeats or span["content"] is None else payload(span["content"])
    return html.Li([html.Div(line, className="line"), text], className="at-fault" if span["at_fault"] else "")
