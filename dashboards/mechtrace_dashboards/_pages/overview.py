"""The first page: scores, the funnel, the latest failed runs, and problems grouped by cause."""

import polars as pl
from dash import html

from mechtrace_attribution import Audit
from mechtrace_attribution._interface import Snapshot, overview, plural
from mechtrace_attribution._interface import findings as data
from mechtrace_dashboards._pages import failures, findings, summary
from mechtrace_dashboards._parts import (
    Query,
    View,
    advice,
    command,
    finding_title,
    notice,
    state_name,
    url,
)

FOLLOWS = True

_SHOWN = 3
_SNIPPET = """import mechtrace as mt

mt.init({store!r})

with mt.run(scope="alice"), mt.memory_write(key="form", content="Use form B-42"):
    pass  # save it here
with mt.run(scope="alice"), mt.memory_read(key="form") as read:
    form = read.returned("Use form B-42")  # what your store gave"""


def prepare(store: Snapshot) -> None:
    data.board(store), overview.funnel(store), overview.trend(store), failures.render(store)


def render(store: Snapshot, query: Query) -> View:
    board = data.board(store)
    audit = board.audit
    if not audit.spans:
        ways = [part for name, text in _ways_in(store).items() for part in (html.H2(name), html.Pre(text))]
        opening = [
            html.H1("Every run was pruned" if audit.pruned_writes else "This store is empty"),
            notice("Spans show here as they arrive."),
        ]
        return html.Div([*opening, *ways], className="column start")
    if "group" in query:
        kind, cause, fixed, *_ = [*query["group"].split("."), "", ""]
        return findings.render(
            store, {"kind": kind, "cause": cause} | ({"state": data.FIXED} if fixed else {})
        )
    urgent = [_card(board, group) for group in board.groups if group.findings["severity"][0] != "hint"]
    hints = [_card(board, group) for group in board.groups if group.findings["severity"][0] == "hint"]
    has_writes = audit.writes or audit.pruned_writes
    nothing = "No open findings." if has_writes else "No memory or skill write was traced: little to check."
    size = ", ".join(plural(getattr(audit, f"{noun}s"), noun) for noun in ("run", "span", "write", "read"))
    hinted = html.Summary(f"Hints: {audit.hint_rate() or plural(len(hints), 'group')}")
    return html.Div(
        [
            html.Div([html.H1(_headline(board)), html.Small(size), _unchecked(audit)], className="title"),
            summary.tiles(audit, overview.trend(store)),
            summary.funnel(overview.funnel(store)),
            html.Div(
                [
                    html.Div(
                        [
                            html.Div(
                                [html.H2("Problems by cause"), *_states(audit.findings)], className="title"
                            ),
                            *(urgent or [notice(nothing)]),
                            html.Details([hinted, *hints], className="folded") if hints else None,
                        ]
                    ),
                    failures.render(store),
                ],
                className="sides",
            ),
            summary.coverage(audit),
            *map(notice, filter(None, [audit.cost_summary(), *audit.limits(), audit.judge_note])),
        ],
        className="column wide",
    )


def _ways_in(store: Snapshot) -> dict[str, str]:
    logs = command(store, "import").replace(" import ", " import ~/.claude/projects ", 1)
    return {
        "Import an agent's logs": f"{logs}   # or Hermes, Codex, OTLP files",
        "Trace your own agent": _SNIPPET.format(store=str(store.path.absolute())),
        "Send OpenTelemetry spans": "Point any OTLP/HTTP exporter at this page's address, path /v1/traces.",
        "Or try the reference agent, in a store of its own": "mechtrace demo --store .demo",
    }


def _headline(board: data.Board) -> str:
    counts = {"error": 0, "warning": 0, "hint": 0}
    for group in board.groups:
        counts[group.findings["severity"][0]] += len(group.findings)
    return (
        ", ".join(plural(counts[s], s) for s in ("error", "warning") if counts[s]) or "No errors or warnings"
    )


def _unchecked(audit: Audit) -> View:
    count = sum(not one["checked"] for one in audit.coverage.values())
    said = f"{count} of {len(audit.coverage)} kinds not checked"
    return html.A(said, href=url("/", at="coverage"), className="aside-link") if count else None


def _states(found: pl.DataFrame) -> list[View]:
    counts = dict(found["state"].value_counts().iter_rows())
    return [
        html.A(
            f"{counts[state]:,} {state_name(state)}",
            href=url("/findings", state=state),
            className="aside-link",
        )
        for state in ("regressed", "resolved", "ignored", data.FIXED)
        if state in counts
    ]


def _card(board: data.Board, group: data.Group) -> View:
    first, size = group.findings.row(0, named=True), len(group.findings)
    if first["evidence"] == "confirmed":  # that is said of the group only if it holds for each
        first["evidence"] = group.findings["evidence"].max()
    everyone = url("/findings", kind=first["kind"], cause=first["cause"])
    touched = plural(group.failed_runs, "failed run") if group.failed_runs else plural(group.runs, "run")
    return html.Section(
        [
            html.Div(
                [finding_title(first, html.H2), html.Small(touched if group.runs else "")], className="top"
            ),
            *(
                findings.link(one, board.followers_of(one["id"]))
                for one in group.findings.head(_SHOWN).iter_rows(named=True)
            ),
            html.A(f"All {size:,} in this group", href=everyone, className="more") if size > _SHOWN else None,
            advice(first),
        ],
        className="card",
    )
