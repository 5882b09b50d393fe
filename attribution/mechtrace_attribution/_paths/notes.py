"""Says what the figures assume, and what they leave out."""

from collections.abc import Collection, Iterator

from mechtrace_attribution._paths.reference import Reference
from mechtrace_attribution._paths.runs import Run
from mechtrace_attribution._paths.version import FILE, STEPS, Version
from mechtrace_attribution._wording import some

_BEST_RUN = (
    "the reference path is the lightest successful run of the same task in that version. "
    "A shortcut that no run found goes unseen, so the figures may flatter."
)


def notes_on(runs: list[Run], versions: list[Version], reference: Reference | None) -> list[str]:
    attempts = [run for run in runs if not run.is_upkeep]
    notes: list[str] = []
    if reference is not None:
        notes += _on_the_file(attempts, versions, reference)
    elif any(version.tasks for version in versions):
        notes.append(f"With no reference file, costs are unknown, and {_BEST_RUN}")
    gaps = {
        "Runs with no score, left out of success, SPE, IDR and DAR": [r.solved is None for r in attempts],
        "Runs with no `task` label, and so no reference path": [r.task is None for r in attempts],
        "Runs with no record of the tools offered": [r.offered is None for r in attempts],
        "Runs whose upkeep is unknown, for want of token counts or of a step around a skill write": [
            r.upkeep_tokens is None for r in runs
        ],
    }
    return notes + [f"{gap}: {sum(found):,} of {len(found):,}." for gap, found in gaps.items() if any(found)]


def _on_the_file(runs: list[Run], versions: list[Version], reference: Reference) -> Iterator[str]:
    if absent := {task for version in versions for task in version.tasks} - reference.tasks.keys():
        yield f"The reference file has no task {_some(absent)}. There, {_BEST_RUN}"
    for version in versions:
        routes = {task: version.route(task, STEPS) for task in version.tasks if task in reference.tasks}
        if uncovered := [task for task, route in routes.items() if route is None or route.source != FILE]:
            yield (
                f"The tools of {version.agent!r} in catalogue {version.name} cannot do all the steps of "
                f"{_some(uncovered)}. There, {_BEST_RUN}"
            )
    if unpriced := {tool for run in runs if run.task for tool in run.steps} - reference.tools.keys():
        yield f"The reference file has no tool {_some(unpriced)}. Each such call costs 1."
    if unused := reference.catalogues.keys() - {version.name for version in versions}:
        yield f"No run is in the reference file's catalogue {_some(unused)}."


def _some(names: Collection[str]) -> str:
    return some(map(repr, sorted(names)))
