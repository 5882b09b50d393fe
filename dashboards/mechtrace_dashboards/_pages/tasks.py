"""An experiment's tasks in two arms, and the episodes that did not finish."""

from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import Experiment
from mechtrace_attribution._interface import OUTCOMES, Contrast
from mechtrace_dashboards._pages.figures import (
    Paging,
    choices,
    figure,
    run_link,
    section,
    table,
)
from mechtrace_dashboards._parts import Query, View, badge, capital, notice, url

_PATH = "/experiment"
_UNFINISHED = OUTCOMES[0]
TONES = {"better": "good", "gained": "good", "worse": "error", "regressed": "error", _UNFINISHED: "error"}
_ALWAYS_LISTED = ("gained", "regressed")


def render(contrast: Contrast, query: Query) -> View:
    if contrast.arm is None:
        return None
    tasks, chosen, family = contrast.tasks(), query.get("show", ""), query.get("family")
    tasks = tasks if family is None else tasks.filter(family=family)
    every_family = (
        {family: "", "All": url(_PATH, query, at="tasks", family=None, tasks=None)} if family else {}
    )
    counts = dict(tasks["outcome"].value_counts().iter_rows())
    titles = {"": f"All {len(tasks):,}"} | {
        name: f"{capital(name)} {counts.get(name, 0):,}"
        for name in OUTCOMES
        if name in counts or name in _ALWAYS_LISTED
    }
    if chosen in OUTCOMES:
        tasks = tasks.filter(outcome=chosen)
    paging = Paging(_PATH, query, "tasks", len(tasks), 25)
    arms = {
        arm: url(_PATH, query, at="tasks", arm=arm, tasks=None)
        for arm in contrast.arms
        if arm in contrast.rows
    }
    outcomes = {title: url(_PATH, query, at="tasks", show=name, tasks=None) for name, title in titles.items()}
    rows = [_task(task, query) for task in tasks[paging.part].iter_rows(named=True)]
    return section(
        f"Tasks: {contrast.arm} against {contrast.baseline}",
        choices("Arm", arms, contrast.arm),
        choices("Family", every_family, family),
        choices("Show", outcomes, titles.get(chosen)),
        table(["Task", f"{contrast.baseline}#", f"{contrast.arm}#", "Outcome"], rows)
        if rows
        else notice("None."),
        paging.footer("tasks"),
        name="tasks",
        about="A task opens its two runs side by side. Scores are means over trials.",
    )


def unfinished(one: Experiment, query: Query) -> View:
    """An episode that was skipped, since a lesson before it did not finish, has no run."""
    lost = one.episodes.filter(pl.col("status").is_in(["crashed", "timed_out"]))
    paging = Paging(_PATH, query, "unfinished", len(lost), 25)
    rows = [
        [
            row["task"],
            " + ".join(filter(None, [row["arm"], row["switches"]])),
            row["status"].replace("_", " "),
            row["error"],
            row["run_id"] and run_link(row["run_id"]),
        ]
        for row in lost[paging.part].iter_rows(named=True)
    ]
    listed = table(["Task", "Arm", "Status", "Error", "Run"], rows)
    about = "They are left out of every score."
    return (
        section(
            "Episodes that did not finish", listed, paging.footer("episodes"), name="unfinished", about=about
        )
        if rows
        else None
    )


def _task(task: dict[str, Any], query: Query) -> list[View]:
    href = None
    if task["a"] and task["b"]:
        href = url("/pair", query, id=None, a=task["a"], b=task["b"], experiment=query["id"])
    elif task["outcome"] == _UNFINISHED:
        href = url(_PATH, query, at="unfinished")
    outcome = [badge(task["outcome"], TONES.get(task["outcome"], "plain"))]
    if task["mechanism"] not in (None, "unexplained"):
        outcome += [
            badge(f"{task['mechanism']}, {task['evidence']}"),
            html.Small(task["message"]),
        ]
    return [
        html.A(task["task"], href=href) if href else task["task"],
        figure(task["before"]),
        figure(task["after"]),
        outcome,
    ]
