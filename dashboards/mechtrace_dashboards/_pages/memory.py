"""What a scope held when a run began, with steps to the runs before and after."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution._interface import Snapshot, artifact
from mechtrace_attribution._interface import memory as view
from mechtrace_dashboards._pages import next_steps
from mechtrace_dashboards._pages.figures import Paging, attributes, choices, run_link, section, table, when_ns
from mechtrace_dashboards._parts import Query, View, badge, facts, notice, short_run, short_scope, url

_PATH = "/memory"
_EXCERPT, _SCOPES_SHOWN = 300, 10
_PRUNED = "This run was pruned. Only the items whose lineage was kept are shown."
_EMPTY = "In the off arm, each episode starts with an empty folder, and every read is withheld."
_PARTS = {
    "outside": (
        "Read by this run, though not held",
        "Replaced or deleted before, of another scope, or changed meanwhile",
    ),
    "written": ("Written by this run", None),
    "held": ("Held when the run began", "What the run read or changed comes first"),
}


def prepare(store: Snapshot) -> None:
    view.scopes(store)


def render(store: Snapshot, query: Query) -> View:
    own = store.holding(query["run"]) if "run" in query else store
    moment = view.moment(own, query.get("scope"), query.get("run"), reach=3)
    run, scope = moment.run, moment.scope
    within = None if own is store else run["run_id"]
    here = query | {"scope": scope, "run": run["run_id"]}
    steps = [
        html.A(text, href=url(_PATH, scope=scope, run=near[0]["run_id"])) if near else html.Span(text)
        for text, near in (("\u2190 Run before", moment.before[-1:]), ("Run after \u2192", moment.after))
    ]
    stops = (*moment.before, run, *moment.after)
    pruned = own.pruned(one["run_id"] for one in stops)
    about = {
        "At run": [run_link(run["run_id"]), " ", badge("failed", "error") if run["failed"] else None],
        "Which began": f"{when_ns(run['start_ns'])} UTC",
        "Choose another": None
        if within
        else html.A("All runs of this scope", href=url("/runs", scope=scope)),
    }
    return html.Div(
        [
            html.Div(
                [html.H1(f"Memory of {scope}"), html.Div(steps, className="stepper")], className="title"
            ),
            None if within else _scopes(store, scope),
            facts(about),
            html.Div([_stop(one, moment, pruned) for one in stops], className="stops"),
            notice(_PRUNED) if run["run_id"] in pruned else None,
            notice(_EMPTY) if moment.starts_empty else None,
            next_steps.quarantined(own, scope, lambda _: True),
            *(_part(own, moment, standing, here, within) for standing in _PARTS),
            html.Small("An item that no traced write or read had touched by then cannot be shown."),
        ],
        className="column broad",
    )


def _scopes(store: Snapshot, chosen: str) -> View:
    scopes = view.scopes(store)
    shown = sorted({chosen, *scopes.head(_SCOPES_SHOWN)})
    short = [short_scope(scope, 32) for scope in shown]
    names = dict(zip(shown, short if len(set(short)) == len(short) else shown, strict=True))
    links = {names[scope]: url(_PATH, scope=scope) for scope in shown}
    if (rest := len(scopes) - len(links)) > 0:
        links[f"{rest:,} more, under Runs"] = "/runs"
    return choices("Scope", links, names[chosen])


def _stop(run: dict[str, Any], moment: view.Moment, pruned: set[str]) -> View:
    current = attributes({"aria-current": "true" if run is moment.run else None})
    label = [
        html.Span(short_run(run["run_id"]), className="mono", title=run["run_id"]),
        badge("pruned") if run["run_id"] in pruned else badge("failed", "error") if run["failed"] else None,
    ]
    href = url(_PATH, scope=moment.scope, run=run["run_id"])
    return html.A([html.Div(label), html.Small(when_ns(run["start_ns"]))], href=href, **current)


def _part(store: Snapshot, moment: view.Moment, standing: str, query: Query, within: str | None) -> View:
    items, (title, about) = moment.items.filter(pl.col("standing") == standing), _PARTS[standing]
    if items.is_empty():
        return (
            section(title, notice("Nothing that the traces show."), name=standing)
            if standing == "held"
            else None
        )
    paging = Paging(_PATH, query, standing, len(items), 25)
    shown = artifact.with_texts(store, artifact.with_details(store, items[paging.part]))
    rows = [_item(item, moment.scope, within) for item in shown.iter_rows(named=True)]
    listed = table(["Artifact", "Text", "Written", "In this run"], rows)
    return section(f"{title} ({len(items):,})", listed, paging.footer("items"), name=standing, about=about)


def _item(item: dict[str, Any], scope: str, within: str | None) -> list[View]:
    name = {part: item[part] for part in ("scope", "channel", "source", "key")}
    link = html.A(item["key"][:200], href=url("/artifact", name, run=within))
    text: View = html.Small("not kept")
    if item["text"] is not None:
        rest = item["length"] - _EXCERPT
        text = [item["text"][:_EXCERPT], html.Small(f" [{rest:,} more characters]") if rest > 0 else None]
    origin = [
        None if item["traced"] else html.Small("untraced; first seen in "),
        run_link(item["run_id"], item["span_id"]),
    ]
    marks = [
        badge(text, tone)
        for text, tone, holds in (
            (f"scope {short_scope(item['scope'], 30)}", "error", scope not in (item["scope"], item["home"])),
            (short_scope(item["scope"], 30), "plain", item["scope"] != scope == item["home"]),
            ("out of date", "error", item["gone"] and item["channel"] != "session"),
            ("withheld", "warning", item["withheld"]),
            ("offered", "plain", item["opened"] is False),
            ("read", "llm", item["opened"]),
            ("used", "good", item["used"]),
            (item["ended_here"], "warning", item["ended_here"]),
        )
        if holds
    ]
    source = html.Small(f" {item['source']}") if item["source"] else None
    return [[badge(item["channel"], item["channel"]), link, source], text, origin, marks]
