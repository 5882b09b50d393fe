"""One artifact's life across runs: a time line, its versions, and every event."""

from dataclasses import asdict
from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution._interface import LANES, Life, Name, Snapshot, board, plural
from mechtrace_attribution._interface import artifact as view
from mechtrace_dashboards._pages import entries, marking, next_steps, time_line, word_diff
from mechtrace_dashboards._pages.figures import (
    UNKNOWN,
    Paging,
    choices,
    run_link,
    section,
    table,
    when_ns,
)
from mechtrace_dashboards._parts import (
    Query,
    View,
    badge,
    facts,
    finding_url,
    notice,
    payload,
    short_scope,
    shortened,
    state_badge,
    url,
)

_PATH = "/artifact"


def prepare(store: Snapshot) -> None:
    view.all_events(store)


def render(store: Snapshot, query: Query) -> View:
    outer, store = store, store.holding(query["run"]) if "run" in query else store
    name = Name(*(query.get(part, "") for part in ("scope", "channel", "source", "key")))
    life = view.life(store, name)
    if life.events.is_empty():
        others = view.namesakes(store, name.key)
        if len(others) != 1:
            return _others(others, query)
        name, life = others[0], view.life(store, others[0])
    totals = life.events.select(**{lane: belongs.sum() for lane, belongs in LANES.items()}).row(0, named=True)
    return html.Div(
        [
            html.Div([badge(name.channel, name.channel), _heading(name.key)], className="title"),
            _about(name, life, totals, query),
            _findings(store, life.findings, query),
            next_steps.quarantined(
                store, name.scope, lambda one: (one["source"], one["key"]) == (name.source, name.key)
            ),
            time_line.render(life, totals, query),
            entries.render(store, name, query, is_own=store is outer),
            html.Div(
                [_versions(store, life, query), _events(store, name, life, totals, query)],
                className="abreast",
            ),
        ],
        className="column broad",
    )


def _heading(key: str) -> View:
    return html.H1(shortened(key, 80), title=key)


def _others(names: list[Name], query: Query) -> View:
    if not names:
        return notice("No artifact has this key.")
    paging = Paging(_PATH, query, "others", len(names), 50)
    rows = [
        [html.A(name.scope, href=url(_PATH, asdict(name), run=query.get("run"))), name.channel, name.source]
        for name in names[paging.part]
    ]
    listed = table(["Scope", "Channel", "Source"], rows)
    title = section("Several artifacts have this key", listed, paging.footer("artifacts"), name="others")
    return html.Div([_heading(names[0].key), title], className="column")


def _about(name: Name, life: Life, totals: dict[str, int], query: Query) -> View:
    newest = next(life.versions.iter_rows(named=True), None)
    state = (
        "never stored"
        if newest is None
        else "held"
        if life.versions["is_current"].any()
        else newest["ended_by"]
    )
    judged = life.events["used"].count() or not totals["reads"]
    misled = life.events["misled_run"].drop_nulls().n_unique()
    return facts(
        {
            "Scope": html.A(name.scope, href=url("/memory", scope=name.scope, run=query.get("run"))),
            "Source": name.source,
            "Now": state,
            "Versions": f"{len(life.versions):,}",
            "Reads": f"{totals['reads']:,}",
            "Stale reads": f"{totals['stale']:,}",
            "Reads that were used": f"{totals['uses']:,}" if judged else UNKNOWN,
            "Used an old value": badge(plural(misled, "run"), "error") if misled else None,
        }
    )


def _findings(store: Snapshot, findings: pl.Series, query: Query) -> View:
    paging = Paging(_PATH, query, "findings", len(findings), 5)
    rows = [
        html.A(
            [
                badge(one["severity"], one["severity"]),
                state_badge(one),
                html.Span(one["message"], className="message"),
                badge(one["evidence"]),
            ],
            href=finding_url(one["id"], query.get("run")),
            className="finding",
        )
        for one in filter(None, map(board(store).finding, findings[paging.part]))
    ]
    return section("Findings", *rows, paging.footer("findings"), name="findings") if rows else None


def _versions(store: Snapshot, life: Life, query: Query) -> View:
    paging = Paging(_PATH, query, "versions", len(life.versions), 5)
    rows = view.with_texts(
        store, view.with_details(store, life.versions[paging.start : paging.end + 1])
    ).to_dicts()
    tally = life.tally()
    cards = [
        _version(row, older, tally.get(row["version"], {}), query)
        for row, older in zip(rows[: paging.end - paging.start], [*rows[1:], None], strict=False)
    ]
    nothing = None if cards else notice("No write of this key succeeded, and no read found it.")
    footer = paging.footer("versions", "Newer", "Older")
    return section("Versions", *cards, nothing, footer, name="versions", about="Newest first")


def _version(row: dict[str, Any], older: dict[str, Any] | None, counts: dict[str, int], query: Query) -> View:
    state = badge("current", "good") if row["is_current"] else badge(row["ended_by"])
    origin = "Written in " if row["traced"] else "No write was traced. First seen in "
    reads = [
        html.A(text, href=url(_PATH, query, at="events", show=lane, version=row["number"], events=None))
        for lane, text in (
            ("reads", plural(counts.get("reads", 0), "read")),
            ("stale", f"{counts.get('stale', 0):,} stale"),
            ("uses", f"{counts.get('uses', 0):,} used"),
        )
        if counts.get(lane)
    ]
    head = [html.B(f"Version {row['number']:,}"), state, *reads, html.Small(when_ns(row["since_ns"]))]
    written = html.Small([origin, run_link(row["run_id"], row["span_id"])])
    return html.Article(
        [html.Div(head, className="life-head"), written, *_text(row, older)], className="life-version"
    )


def _text(row: dict[str, Any], older: dict[str, Any] | None) -> list[View]:
    if row["text"] is None:
        return [notice("Its text was not kept.")]
    cut = f"The first {len(row['text']):,} of {row['length']:,} characters. The run has the rest."
    rest = html.Small(cut, className="life-cut") if row["length"] > len(row["text"]) else None
    if older is None or older["text"] is None:
        return [payload(row["text"]), rest]
    if older["text"] == row["text"]:
        return [payload(row["text"]), rest, html.Small(f"No change from version {older['number']:,} shows.")]
    before, after = marking.diff(older["text"], row["text"])
    removed = any(isinstance(piece, html.Del) for piece in before)
    said = (
        f"What went from version {older['number']:,}"
        if removed
        else f"It only adds to version {older['number']:,}."
    )
    return [
        html.Pre(after, className="worded"),
        rest,
        html.Small(said),
        word_diff.folded(before) if removed else None,
    ]


def _events(store: Snapshot, name: Name, life: Life, totals: dict[str, int], query: Query) -> View:
    events, lane = life.events, query.get("show", "")
    if lane in LANES:
        events = events.filter(LANES[lane])
    only = life.versions.filter(pl.col("number").cast(pl.String) == query.get("version", ""))
    if len(only):
        events = events.filter(version=only["version"][0])
    paging = Paging(_PATH, query, "events", len(events), 20)
    shown = view.with_details(store, events[paging.part]).join(
        life.versions.select("version", "number"), on="version", how="left", maintain_order="left"
    )
    titles = {"": "All"} | {one: title for one, (title, _) in time_line.LANE_NAMES.items() if totals[one]}
    links = {
        title: url(_PATH, query, at="events", show=one, version=None, events=None)
        for one, title in titles.items()
    }
    return section(
        "Events",
        choices("Show", links, titles.get(lane)),
        table(["Time (UTC)", "Event", "Run"], [_event(name, row) for row in shown.iter_rows(named=True)]),
        paging.footer("events", "Newer", "Older"),
        name="events",
        about=f"Of version {only['number'][0]:,} alone" if len(only) else "Newest first",
    )


def _event(name: Name, row: dict[str, Any]) -> list[View]:
    fate = "used" if row["used"] else "in a prompt" if row["delivered"] else None
    what = [row["number"] and f"v{row['number']}", fate]
    run = [
        None if row["event"] is None else run_link(row["run_id"], row["span_id"]),
        badge("failed", "error") if row["run_failed"] else None,
        badge(f"scope {short_scope(row['run_scope'], 30)}")
        if row["run_scope"] not in (None, name.scope)
        else None,
    ]
    event = [badge(*time_line.EVENT_NAMES[row["kind"]]), html.Small(", ".join(filter(None, what)))]
    if row["misled_run"] is not None:
        event.append(html.Div(badge("run used an old value", "error")))
    return [html.Small(when_ns(row["ns"])), event, run]
