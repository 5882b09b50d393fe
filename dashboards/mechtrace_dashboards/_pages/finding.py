"""One finding: where its item came from, what changed, which runs it reached, and each span that shows it."""

from typing import Any

from dash import html

from mechtrace_attribution._interface import Evidence, Snapshot, evidence
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._pages import marking, triage
from mechtrace_dashboards._parts import (
    Query,
    View,
    advice,
    badge,
    facts,
    finding_title,
    in_run,
    notice,
    payload,
    run_url,
    shortened,
    state_badge,
    url,
    when,
)

_MEANINGS = {
    "regressed": "Resolved on {} UTC, and it has shown again since.",
    "resolved": "Resolved on {} UTC. It comes back if it shows again.",
    "ignored": "Ignored since {} UTC, however often it shows.",
}


def prepare(store: Snapshot) -> None:
    evidence.prepare(store)


def render(store: Snapshot, query: Query) -> View:
    finding = data.board(store).finding(query.get("id", ""))
    if store.is_overruled(query.get("id", "")):
        undo = f"mechtrace overrule {query['id']} --undo"
        return notice(f"This judgement was marked as wrong: both entries hold. To take that back, run {undo}")
    if finding is None:
        return notice("No finding has this id. Spans that arrived since may have explained it.")
    shown = evidence.of(store, finding["id"])
    states = ["open"] if finding["triage"] in ("resolved", "ignored") else ["resolved", "ignored"]
    marks: dict[str, Any] = {"data-finding": finding["id"]}
    controls = triage.controls(states + [triage.OVERRULE] * bool(finding["judge"]), finding["note"])
    return html.Div(
        [
            html.A("All findings", href="/findings", className="back"),
            *heading(finding, shown, html.H1),
            html.Div(controls, className="triage toolbar", **marks),
            *proof(finding, shown, html.H2, query.get("run")),
        ],
        className="column",
    )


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


def proof(finding: dict[str, Any], shown: Evidence, level: Any, run_id: str | None = None) -> list[View]:
    steps, previous = [], None
    for span in shown.spans:
        steps.append(_step(span, repeats=(span["role"], span["content"]) == previous))
        previous = (span["role"], span["content"])
    total = shown.spans[0]["total"] if shown.spans else 0
    return [
        _chain(finding, shown, run_id),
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


def _chain(finding: dict[str, Any], shown: Evidence, run_id: str | None) -> View:
    """The write, the read and a run, side by side: the run asked for, or the latest, failed ones first."""
    if (origin := shown.origin()) is None:
        return None
    asked = [run for run in shown.runs if run["run_id"] == run_id]
    run = next((run for run in asked or shown.runs if run["run_id"] != origin["run_id"]), None)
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
    return html.Ol(
        [
            html.Li([html.Div(top), html.P(text), html.Small(foot)], className=name)
            for name, top, text, foot in links
        ],
        className="chain",
    )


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
