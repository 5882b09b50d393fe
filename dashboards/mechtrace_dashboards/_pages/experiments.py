"""The list of experiments and of blame verdicts."""

from collections.abc import Callable

from dash import html

from mechtrace_attribution import MechtraceError
from mechtrace_attribution._interface import Snapshot, plural, some
from mechtrace_attribution._interface import experiments as view
from mechtrace_dashboards._pages import blame, families
from mechtrace_dashboards._pages.figures import Paging, figure, run_link, section, table
from mechtrace_dashboards._parts import Query, View, badge, command, sentence, url, when

FOLLOWS = True

_PATH = "/experiments"


def render(store: Snapshot, query: Query) -> View:
    experiments = _list(
        "Experiments",
        ["Began (UTC)", "Suite and agent", "Arms", "Result", "Delta#", "Pathway#"],
        view.experiment_ids(store),
        lambda name: _experiment(store, name),
        query,
        (
            "An experiment tells whether memory helps, and how: ",
            command(store, "experiment", "suite.yaml", "--agent", "my_agent:agent"),
        ),
    )
    verdicts = _list(
        "Blame and credit",
        ["Began (UTC)", "Question", "Run", "Outcome", "Items found", "Reruns#"],
        view.blame_ids(store),
        lambda name: _verdict(store, name),
        query,
        (
            "Blame reruns a failure to find the items behind it: ",
            command(store, "blame", "RUN", "--agent", "my_agent:agent", "--expect", "TEXT"),
        ),
    )
    return html.Div([experiments, verdicts], className="column broad")


def _list(
    title: str,
    headers: list[str],
    names: list[str],
    row_of: Callable[[str], list[View]],
    query: Query,
    how: tuple[str, str],
) -> View:
    part = title.split()[0].lower()
    if not names:
        return section(
            title, html.P([f"None has finished yet. {how[0]}", html.Code(how[1])], className="notice")
        )
    paging, rows = Paging(_PATH, query, part, len(names), 20), []
    for name in names[paging.part]:
        try:
            rows.append(row_of(name))
        except MechtraceError as error:
            rows.append([name, [badge("unreadable", "error"), sentence(error)], *[None] * (len(headers) - 2)])
    return section(title, table(headers, rows), paging.footer("results", "Newer", "Older"), name=part)


def _link(path: str, name: str) -> View:
    began = view.began(name)
    return html.A(when(began) if began else name, href=url(path, id=name), className="unbroken")


def _experiment(store: Snapshot, name: str) -> list[View]:
    one = view.experiment(store, name)
    about = [html.Div(one.settings["suite"]), html.Code(one.settings["agent"])]
    row = [_link("/experiment", name), about, ", ".join(one.settings["arms"])]
    if "comparisons" in one.overall:
        compared = [arm for arm in one.overall["comparisons"] if arm["verdict"] and not arm["switches"]]
        worse = sum(arm["verdict"] == "worse" for arm in compared)
        return [
            *row,
            badge(f"{worse} of {plural(len(compared), 'arm')} worse", "error" if worse else "plain"),
            None,
            None,
        ]
    supported = one.families["verdict"].to_list().count("supported")
    result = [
        families.verdict_badge(one.overall["verdict"]),
        html.Small(f"{supported:,} of {len(one.families):,} families supported"),
    ]
    return [*row, result, figure(one.overall["delta"], "+.2f"), figure(one.overall["pathway"])]


def _verdict(store: Snapshot, name: str) -> list[View]:
    verdict = view.blame(store, name).verdict
    found = some(f"{one.channel} {one.key[:60]}" for one in verdict.culprits)
    run = run_link(verdict.blamed_run) if verdict.blamed_run else "a function"
    return [
        _link("/blame", name),
        verdict.question,
        run,
        blame.outcome_badge(verdict),
        found,
        f"{verdict.reruns:,}",
    ]
