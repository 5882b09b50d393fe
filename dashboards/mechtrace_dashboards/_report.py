"""An audit as one HTML file, made of the same parts as the pages. It has no script and loads nothing."""

from dataclasses import replace
from datetime import UTC, datetime
from importlib import resources
from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Audit, Culprit, Experiment, Verdict
from mechtrace_attribution._interface import UNRESOLVED, Snapshot, evidence, overview, plural
from mechtrace_dashboards._markup import markup
from mechtrace_dashboards._pages import finding, summary
from mechtrace_dashboards._pages.figures import figure
from mechtrace_dashboards._parts import View, badge, notice, shortened, state_name, when
from mechtrace_dashboards._pruned import unlinked

_WITH_EVIDENCE = 100
_LISTED = 2000
_SPANS_EACH = 20
_RUNS_EACH = 5
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_ON_LEAKED_SESSIONS = """
SELECT id FROM findings WHERE scope = $scope AND version_id IN (
    SELECT version_id FROM findings WHERE scope = $scope AND kind = 'scope_leak' AND channel = 'session'
)
UNION SELECT id FROM findings LEFT JOIN _owners USING (scope)
WHERE channel = 'session' AND $scope NOT IN (scope, coalesce(home, scope))
"""


def document(store: Snapshot, audit: Audit, scope: str | None, since: datetime | None) -> str:
    """`audit` is of that scope and time, and has its triage state."""
    about = [f"store {store.path.name}", f"made {when(datetime.now(UTC))} UTC"]
    about += [f"scope {scope}"] * (scope is not None) + ([f"since {when(since)} UTC"] if since else [])
    size = [plural(getattr(audit, f"{noun}s"), noun) for noun in ("run", "span", "write", "read")]
    foreign = _foreign_sessions(store, scope)
    body = [
        html.H1("mechtrace report"),
        notice(" · ".join([*about, ", ".join(size)])),
        summary.tiles(audit, overview.trend(store, scope, since)),
        summary.funnel(overview.funnel(store, scope, since)),
        summary.coverage(audit),
        *map(notice, filter(None, [audit.cost_summary(), *audit.limits(), audit.judge_note])),
        notice("The inputs and outputs of other scopes' runs are left out.") if scope is not None else None,
        *_findings(store, audit.findings, scope, foreign),
        *_verdicts(overview.verdicts(store, scope, since), scope, foreign),
        *(_experiment(store.experiments()[-1:]) if scope is None and since is None else []),
    ]
    column = html.Div(unlinked(store, body), className="column report")
    assets = resources.files(__package__) / "assets"
    style = "".join(
        (assets / name).read_text(encoding="utf-8") for name in ("style.css", "findings.css", "widths.css")
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>mechtrace report</title><style>{style}</style></head>\n"
        f"<body>{markup(html.Main(column), with_links=False)}</body></html>\n"
    )


def _foreign_sessions(store: Snapshot, scope: str | None) -> list[str]:
    """The findings on session history that leaked into this scope. It is what another scope's runs said."""
    return [] if scope is None else store.query(_ON_LEAKED_SESSIONS, {"scope": scope})["id"].to_list()


def _findings(store: Snapshot, found: pl.DataFrame, scope: str | None, foreign: list[str]) -> list[View]:
    unquoted = pl.format("{}. The text of another scope's session is left out.", "title")
    found = found.with_columns(
        message=pl.when(pl.col("id").is_in(foreign)).then(unquoted).otherwise("message")
    )
    found = found.sort(~pl.col("state").is_in(UNRESOLVED), maintain_order=True)
    listed = found.head(_LISTED).to_dicts()
    rows = [
        [
            badge(one["severity"], one["severity"]),
            state_name(one["state"]),
            html.Code(one["kind"]),
            html.Span(shortened(one["scope"] or "", 48), title=one["scope"], className="scope"),
            [
                html.A(one["message"], href=f"#{one['id']}" if number < _WITH_EVIDENCE else ""),
                html.P(one["note"], className="note") if one["note"] else None,
            ],
            "unscored"
            if 0 < len(one["run_ids"]) <= evidence.unscored(store, one["id"])
            else f"{one['failed_runs']:,}",
        ]
        for number, one in enumerate(listed)
    ]
    cut = f"The worst {len(listed):,} are listed, and the first {_WITH_EVIDENCE} have their evidence."
    return [
        html.H2(plural(len(found), "finding")),
        notice(f"{cut} --scope and --since narrow the report.") if len(found) > _WITH_EVIDENCE else None,
        _table(["Severity", "State", "Kind", "Scope", "Finding", "Failed runs"], rows) if rows else None,
        *(_finding(store, one, scope, foreign) for one in listed[:_WITH_EVIDENCE]),
    ]


def _finding(store: Snapshot, one: dict[str, Any], scope: str | None, foreign: list[str]) -> View:
    shown = evidence.of(store, one["id"])
    if scope is not None:
        shown = (shown.without_items() if one["id"] in foreign else shown).within(scope)
    short = replace(shown, spans=shown.latest_spans(_SPANS_EACH), runs=shown.runs[:_RUNS_EACH])
    note = html.P(one["note"], className="note") if one["note"] else None
    proof = html.Details(
        [html.Summary("Evidence"), *finding.proof(store, one, short, html.H3)],
        open=one["state"] in UNRESOLVED,
    )
    return html.Section(
        [*finding.heading(one, shown, html.H2), note, proof], id=one["id"], className="card whole"
    )


def _verdicts(verdicts: list[Verdict], scope: str | None, foreign: list[str]) -> list[View]:
    def excerpt(culprit: Culprit) -> str | None:
        named = scope is not None and culprit.scope not in ("", scope)
        leaked = named or not set(foreign).isdisjoint(culprit.findings)
        return None if culprit.channel == "session" and leaked else culprit.excerpt

    rows = [
        [
            f"{one.question} of run {one.blamed_run}" if one.blamed_run else one.question,
            one.outcome.replace("_", " "),
            [
                html.P(one.explanation),
                *(
                    html.P(
                        [
                            html.B(f"{culprit.channel} {culprit.key}"),
                            f" (effect {culprit.effect:+.2f}, {culprit.ci[0]:+.2f} to {culprit.ci[1]:+.2f}) ",
                            excerpt(culprit),
                        ]
                    )
                    for culprit in one.culprits
                ),
                *map(notice, one.notes),
            ],
            f"{one.reruns:,}",
        ]
        for one in reversed(verdicts)
    ]
    return [html.H2("Blame verdicts"), _table(["Question", "Outcome", "Why", "Reruns"], rows)] if rows else []


def _experiment(latest: list[Experiment]) -> list[View]:
    if not latest:
        return []
    [result] = latest
    arms = list(result.overall["arms"])
    judged = "verdict" in result.overall  # an experiment on tools has only the arms' scores
    rows = [
        [row["name"], *(_judgement(row) if judged else []), *(figure(row["arms"].get(arm)) for arm in arms)]
        for row in [*result.families.to_dicts(), {"name": "all", **result.overall}]
    ]
    headings = ["Family", *["Verdict", "Delta", "Noise", "Pathway"] * judged]
    return [
        html.H2("Latest experiment"),
        notice(
            f"{result.path.name}: {plural(len(result.episodes), 'episode')}. Each arm has its mean score."
        ),
        _table([*headings, *(arm.replace("_", " ") for arm in arms)], rows),
        *map(notice, result.notes),
    ]


def _judgement(row: dict[str, Any]) -> list[View]:
    verdict = [html.B((row["verdict"] or "no verdict").replace("_", " ")), html.P(html.Small(row["reason"]))]
    return [verdict, *(figure(row[name]) for name in ("delta", "noise", "pathway"))]


def _table(headings: list[str], rows: list[list[View]]) -> View:
    head = html.Thead(html.Tr([html.Th(heading) for heading in headings]))
    body = html.Tbody([html.Tr([html.Td(cell) for cell in row]) for row in rows])
    return html.Div(html.Table([head, body]), className="card sheet")
