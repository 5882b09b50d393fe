"""Tools: how each catalogue changed, the skills that it touched, and what it cost."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Drift
from mechtrace_attribution._interface import UNRESOLVED, Snapshot, board, plural, some
from mechtrace_attribution._interface import tools as view
from mechtrace_dashboards._pages import findings
from mechtrace_dashboards._pages.figures import Paging, choices, figure, remarks, run_link, section, table
from mechtrace_dashboards._parts import Query, View, badge, facts, notice, sentence, url, when

_PATH = "/tools"
_KINDS = ("invalid_call", "stale_skill", "tool_neighbour")
_SECTIONS = {"versions": "Success", "skills": "Skill health", "paths": "Path efficiency"}
_MEASURES = (
    "A version here is the runs' catalogue label, if they have one, and else the one detected above.",
    "SPE is success, weighted by how near the run came to the lightest path.",
    "IDR is the share of tasks with a new shortcut that took it; DAR, of tasks whose path got heavier, "
    "the share solved at the new lightest. In brackets is the number of such tasks.",
)


def prepare(store: Snapshot) -> None:
    view.drift(store)
    view.efficiency(store)


def render(store: Snapshot, query: Query) -> View:
    drift, efficiency = view.drift(store), view.efficiency(store)
    if drift.versions.is_empty() and efficiency.measured is None:
        how: list[View] = ["No run was offered tools. Trace them with ", html.Code("mt.tools_offered([...])")]
        how += [" or an integration, or try ", html.Code("mechtrace tool-world --store DIR"), "."]
        return html.Div(
            [html.H1("Tools"), html.P(how, className="notice"), remarks(drift.notes)],
            className="column broad",
        )
    calls = drift.calls
    about = {
        "Changes": f"{len(drift.changes):,}",
        "Breaking": f"{drift.changes['breaking'].sum():,}",
        "Inactive skills": f"{len(drift.skills.filter(active=False)):,} of {len(drift.skills):,}",
        "Invalid calls": f"{calls['invalid']:,} of {calls['checked']:,}"
        if calls["checked"]
        else "none could be checked",
        "Rescued by the guard": f"{calls['rescued']:,}" if calls["rescued"] else None,
        "Calls not checked": f"{calls['unchecked']:,}" if calls["unchecked"] else None,
    }
    if calls["checked"]:
        about["Failed runs with an invalid call"] = _runs(
            calls["failed_runs_with_invalid_calls"], calls="invalid", status="failed"
        )
        about["Failed runs with only valid calls"] = _runs(
            calls["failed_runs_with_valid_calls"], calls="valid", status="failed"
        )
    return html.Div(
        [
            html.H1("Tools"),
            facts(about),
            choices("Go to", {title: url(_PATH, query, at=name) for name, title in _SECTIONS.items()}, None),
            remarks(drift.notes),
            _findings(store, query),
            _changes(drift, query),
            html.Div([_versions(drift, query), _neighbours(drift, query)], className="abreast"),
            _skills(drift, query),
            _efficiency(efficiency, query),
        ],
        className="column broad",
    )


def _runs(count: int, **filters: str) -> View:
    return html.A(f"{count:,}", href=url("/runs", filters)) if count else "0"


def _catalogue(row: dict[str, Any]) -> str:
    return f"{row['agent']} v{row['version']}"


def _findings(store: Snapshot, query: Query) -> View:
    found = board(store).audit.findings.filter(
        pl.col("kind").is_in(_KINDS), pl.col("state").is_in(UNRESOLVED)
    )
    paging = Paging(_PATH, query, "findings", len(found), 5)
    rows = [findings.link(one, []) for one in found[paging.part].iter_rows(named=True)]
    return section("Findings", *rows, paging.footer("findings"), name="findings") if rows else None


def _version(row: dict[str, Any]) -> View:
    return html.Span(f"{row['agent'][:40]} v{row['version']}", title=row["agent"], className="unbroken")


def _share(value: float | None, text: str | None = None) -> View:
    bar = None if value is None else html.I(style={"width": f"{100 * value:.0f}%"})
    return html.Span([html.Span(bar, className="share-bar"), text or figure(value, ".0%")], className="share")


def _some(names: list[str], shown: int = 3) -> View:
    if len(names) <= shown:
        return ", ".join(names)
    return html.Details(
        [
            html.Summary(some(names, shown)),
            ", ".join(names[shown:]),
        ]
    )


def _changes(drift: Drift, query: Query) -> View:
    changes = drift.changes.sort("time", "breaking", descending=True, maintain_order=True)
    paging, rows, version = Paging(_PATH, query, "changes", len(changes), 15), [], None
    for one in changes[paging.part].iter_rows(named=True):
        new, version = version != (one["agent"], one["version"]), (one["agent"], one["version"])
        tool: list[View] = [
            html.Span(
                one["tool"] + (f" \u2192 {', '.join(one['to'])}" if one["to"] else ""), className="mono"
            )
        ]
        tool += [html.Div(html.Small(one["detail"]))] if one["detail"] and not one["to"] else []
        marks = [
            badge("breaking", "error") if one["breaking"] else None,
            badge("inferred") if one["evidence"] == "inferred" else None,
        ]
        success = " \u2192 ".join(figure(one[name], ".0%") for name in ("success_before", "success_after"))
        rows.append(
            [
                _version(one) if new else None,
                run_link(one["run_id"]) if new else None,
                html.Span([f"{one['change']} ", *marks], className="unbroken"),
                tool,
                _some(one["skills"], 2),
                html.A(
                    success,
                    href=url("/runs", catalogue=_catalogue(one), status="failed"),
                    title="The runs that failed with this version",
                )
                if new
                else None,
            ]
        )
    headers = ["Version", "First run", "Change", "Tool", "Skills touched", "Success#"]
    body = table(headers, rows) if rows else notice("No catalogue has changed.")
    about = (
        "Newest first. A fall in success after a change is no proof that the change caused it."
        if rows
        else None
    )
    return section(
        "Catalogue changes", body, paging.footer("changes", "Newer", "Older"), name="changes", about=about
    )


def _versions(drift: Drift, query: Query) -> View:
    paging = Paging(_PATH, query, "versions", len(drift.versions), 15)
    rows = [
        [
            _version(one),
            html.Small(when(one["since"])),
            f"{one['tools']:,}",
            _runs(one["runs"], catalogue=_catalogue(one)),
            _share(one["success"]),
        ]
        for one in drift.versions[paging.part].iter_rows(named=True)
    ]
    listed = table(["Version", "Since (UTC)", "Tools#", "Runs#", "Success"], rows)
    return section("Success by version", listed, paging.footer("versions"), name="versions")


def _neighbours(drift: Drift, query: Query) -> View:
    paging = Paging(_PATH, query, "neighbours", len(drift.neighbours), 15)
    rows = [
        [
            plural(one["neighbours"], "neighbour"),
            f"{one['calls']:,}",
            f"{one['scored_calls']:,}",
            _share(one["success"]),
        ]
        for one in drift.neighbours[paging.part].iter_rows(named=True)
    ]
    body = (
        table(["Visible at the call", "Calls#", "In scored runs#", "Success of their runs"], rows)
        if rows
        else notice("No call of an offered tool was traced.")
    )
    about = "A neighbour is a tool described much alike."
    return section("Success by neighbours", body, paging.footer("rows"), name="neighbours", about=about)


def _skills(drift: Drift, query: Query) -> View:
    paging = Paging(_PATH, query, "skills", len(drift.skills), 10)
    rows = [
        [
            html.A(
                one["key"],
                href=url(
                    "/artifact", scope=one["scope"], channel="skill", source=one["source"], key=one["key"]
                ),
            ),
            one["scope"],
            _health(one),
            _some(one["tools"]) or html.Small("none known"),
        ]
        for one in drift.skills[paging.part].iter_rows(named=True)
    ]
    body = table(["Skill", "Scope", "Health", "Depends on"], rows) if rows else notice("No skill was traced.")
    return section(
        "Skill health",
        body,
        paging.footer("skills"),
        name="skills",
        about="As of now, worst first" if rows else None,
    )


def _health(skill: dict[str, Any]) -> View:
    if skill["missing"]:
        return [badge("inactive", "error"), f"needs {', '.join(skill['missing'])}"]
    if skill["outdated"]:
        return [badge("outdated", "warning"), f"older than the schema of {', '.join(skill['outdated'])}"]
    if skill["revived"]:
        return [badge("revived", "good"), f"its tools came back at {when(skill['revived'])} UTC"]
    return badge("active", "good")


def _efficiency(efficiency: view.Efficiency, query: Query) -> View:
    title, measured = "Path efficiency", efficiency.measured
    if measured is None:
        why = (
            sentence(efficiency.problem)
            if efficiency.problem
            else "To see SPE, IDR and DAR, give each run a task label and a score."
        )
        return section(title, notice(why), name="paths")
    priced = measured.versions["spe_cost"].count() > 0
    unit = "cost" if priced and query.get("unit") == "cost" else "steps"
    units = {name: url(_PATH, query, at="paths", unit=name) for name in ("steps", "cost")}
    versions = measured.versions.filter(pl.col("catalogue").is_not_null())
    paging = Paging(_PATH, query, "paths", len(versions), 32)
    headers = [
        "Version",
        (measured.by or "").capitalize(),
        "Runs#",
        "Success#",
        "SPE",
        "IDR",
        "DAR",
        "Upkeep tokens#",
    ]
    rows, version = [], None
    for one in versions[paging.part].iter_rows(named=True):
        new, version = version != (one["agent"], one["catalogue"]), (one["agent"], one["catalogue"])
        name = f"{one['agent']}: {one['catalogue']}"
        rows.append([name if new else None, one["group"], *_measures(one, unit)])
    source = (
        f"Against the lightest paths that {efficiency.reference} allows."
        if efficiency.reference
        else f"Against each task's lightest successful run. "
        f"For exact paths, put a {view.REFERENCES[0]} in the store's folder."
    )
    return section(
        title,
        choices("Measured in", units, unit) if priced else None,
        table(headers, rows),
        paging.footer("rows"),
        remarks([*_MEASURES, *measured.notes]),
        name="paths",
        about=source,
    )


def _measures(row: dict[str, Any], unit: str) -> list[View]:
    shares = []
    for name in ("spe", "idr", "dar"):
        value, tasks = row[f"{name}_{unit}"], row.get(f"{name}_{unit}_tasks")
        text = figure(value) + (f" ({tasks:,})" if tasks else "")
        shares.append(html.Small(text) if value is None else _share(value, text))
    return [f"{row['runs']:,}", figure(row["success"], ".0%"), *shares, figure(row["upkeep_tokens"], ",")]
