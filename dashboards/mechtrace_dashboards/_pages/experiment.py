"""One experiment: its arms against a control, its families, its ablation and its tasks."""

from typing import Any

from dash import html

from mechtrace_attribution import Experiment
from mechtrace_attribution._interface import NO_SWITCH, UNFINISHED, Contrast, Snapshot, plural
from mechtrace_attribution._interface import experiments as view
from mechtrace_dashboards._pages import families, tasks
from mechtrace_dashboards._pages.figures import (
    choices,
    estimate,
    figure,
    interval,
    remarks,
    section,
    table,
)
from mechtrace_dashboards._parts import Query, View, badge, capital, facts, sentence, url, when

_PATH = "/experiment"
_TWO_MEASURES = (
    "An interval is of the mean difference, and is not corrected. The test (McNemar's) counts only the tasks "
    "that changed, and its p is corrected for the number of arms. So an interval can exclude zero while the "
    "test is unclear."
)


def render(store: Snapshot, query: Query) -> View:
    one = view.experiment(store, query.get("id", ""))
    contrast = Contrast(one, query.get("against"), query.get("arm"), query.get("switches"))
    overall, began, measured = one.overall, view.began(query["id"]), contrast.measures()
    about = {
        "Agent": html.Span(one.settings["agent"], title=one.settings["agent"]),
        "Began": began and f"{when(began)} UTC",
        "Trials": one.settings["trials"],
        "Episodes": f"{len(one.episodes):,}",
        **{
            name.capitalize().replace("_", " "): html.A(
                f"{overall[name]:,}", href=url(_PATH, query, at="unfinished")
            )
            for name in UNFINISHED
            if overall[name]
        },
        "Switches": contrast.switches if len(contrast.variants) > 1 else None,
        **{
            name.capitalize(): figure(measured[name])
            for name in ("delta", "noise", "pathway", "mech")
            if name in measured
        },
    }
    judged = not contrast.of_tools
    notes = [*one.notes, *(finding["message"] for finding in one.findings.head(5).iter_rows(named=True))]
    if len(one.findings) > 5:
        notes.append(f"{len(one.findings) - 5:,} more families took another channel; the table marks them.")
    title = [
        html.H1(f"Experiment on {one.settings['suite']}"),
        families.verdict_badge(overall["verdict"]) if judged and contrast.is_usual else None,
    ]
    return html.Div(
        [
            html.A("All experiments", href="/experiments", className="back"),
            html.Div(title, className="title"),
            html.P(capital(overall["reason"]) + ".", className="lead")
            if judged and contrast.is_usual
            else None,
            facts(about),
            remarks(notes),
            _arms(contrast, query, one.notes),
            families.render(one, contrast, query) if judged else None,
            families.capabilities(one) if judged and contrast.is_usual else None,
            _calls(one, contrast),
            _tool_ablation(one) if contrast.of_tools else _ablation(one),
            tasks.render(contrast, query),
            tasks.unfinished(one, query),
        ],
        className="column broad",
    )


def _arms(contrast: Contrast, query: Query, said: list[str]) -> View:
    rows = [_arm(contrast, arm, query) for arm in contrast.arms]
    headers = [
        "Arm",
        "Mean score",
        "",
        f"Against {contrast.baseline}",
        "",
        "Test",
        "Gains#",
        "Regressions#",
        "Tasks#",
    ]
    baselines = {arm: url(_PATH, query, against=arm, tasks=None) for arm in contrast.arms}
    variants = {variant: url(_PATH, query, switches=variant, tasks=None) for variant in contrast.variants}
    notes = [f"The arm {arm} is left out: {reason}." for arm, reason in contrast.left_out.items()]
    notes += contrast.comparison.notes if contrast.comparison else []
    return section(
        "Arms",
        choices("Against", baselines, contrast.baseline),
        choices("Switches", variants, contrast.switches),
        table(headers, rows),
        remarks([_TWO_MEASURES] if contrast.rows else []),
        remarks([f"The arms cannot be compared. {sentence(contrast.problem)}"] if contrast.problem else []),
        _footnotes([note for note in notes if note not in said]),
        about="Intervals are 95%, over tasks.",
    )


def _footnotes(notes: list[str]) -> View:
    if len(notes) < 4:
        return remarks(notes)
    return html.Details([html.Summary(plural(len(notes), "note")), remarks(notes)], className="footnotes")


def _arm(contrast: Contrast, arm: str, query: Query) -> list[View]:
    score, ci, tasks = contrast.score(arm)
    own = [interval(score, ci), _unbroken(estimate(score, ci, ".2f"))]
    if (row := contrast.rows.get(arm)) is None:
        why = "the baseline" if arm == contrast.baseline else "not compared"
        return [html.B(arm), *own, html.Small(why), None, None, None, None, f"{tasks:,}"]
    name = html.A(
        html.B(arm), href=url(_PATH, query, at="tasks", arm=arm, tasks=None, show=None), title="Its tasks"
    )
    return [name, *own, *_difference(row), f"{tasks:,}"]


def _difference(row: dict[str, Any]) -> list[View]:
    """Of a row of a comparison: the interval, its figures, the test, the gains and the regressions."""
    if row["verdict"] is None:
        return [html.Small("not compared"), None, None, None, None]
    test = [
        badge(row["verdict"], tasks.TONES.get(row["verdict"], "plain")),
        html.Small(f"p = {row['p_adjusted']:.2g}"),
    ]
    delta = row["delta"], row["ci"]
    return [
        interval(*delta, -1, 1),
        _unbroken(estimate(*delta)),
        _unbroken(test),
        f"{row['gains']:,}",
        f"{row['regressions']:,}",
    ]


def _unbroken(parts: View) -> View:
    return html.Span(parts, className="unbroken")


def _calls(one: Experiment, contrast: Contrast) -> View:
    names = {
        "calls": "Calls",
        "invalid": "Invalid",
        "rescued": "Rescued",
        "neighbour_calls": "To a neighbour",
        "failed_though_valid": "Evals failed with valid calls",
    }
    rows = [
        [html.B(row["arm"]), *(figure(row[name], ",") for name in names)]
        for row in one.overall.get("comparisons", ())
        if (row["switches"] or NO_SWITCH) == contrast.switches and row["calls"] is not None
    ]
    return (
        section("Tool calls", table(["Arm", *(f"{name}#" for name in names.values())], rows))
        if rows
        else None
    )


def _ablation(one: Experiment) -> View:
    rows = [
        [
            html.B(" + ".join(row["switches"]) or "no switch"),
            figure(row["score"]),
            *(
                [interval(row["gain"], row["ci"], -1, 1), estimate(row["gain"], row["ci"])]
                if row["switches"]
                else [None, None]
            ),
            figure(row["delta"], "+.2f"),
            figure(row["pathway"]),
            f"{row['supported']:,}",
        ]
        for row in one.ablation.iter_rows(named=True)
    ]
    if one.interaction:
        joint = one.interaction["value"], one.interaction["ci"]
        rows.append(
            [
                ["Interaction ", html.Small("(together, less the sum alone)")],
                None,
                interval(*joint, -1, 1),
                estimate(*joint),
                None,
                None,
                None,
            ]
        )
    headers = ["Switches", "Score#", "Gain over no switch", "", "Delta#", "Pathway#", "Families supported#"]
    about = "Intervals are 95%, over families, and need five of them."
    return section("Ablation", table(headers, rows), about=about) if rows else None


def _tool_ablation(one: Experiment) -> View:
    rows = [
        [html.B(row["switches"]), row["arm"], *_difference(row)] for row in one.ablation.iter_rows(named=True)
    ]
    headers = ["Switches", "Arm", "Against the same arm with no switch", "", "Test", "Gains#", "Regressions#"]
    return section("Ablation", table(headers, rows)) if rows else None
