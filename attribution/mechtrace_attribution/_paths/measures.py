"""The figures for one group of runs in one catalogue version."""

from collections import defaultdict
from typing import Any

from mechtrace_attribution._paths.runs import Run
from mechtrace_attribution._paths.version import STEPS, Version
from mechtrace_attribution._statistics import mean

Tasks = dict[str, list[Run]]


def measure(version: Version, group: str | None) -> dict[str, Any]:
    """What cannot be told is left out, or None."""
    tokens = [run.upkeep_tokens for run in version.groups[group]]
    runs = [run for run in version.groups[group] if not run.is_upkeep]
    outcomes = [run.solved for run in runs if run.solved is not None]
    sources = {r.source for run in runs if run.task is not None and (r := version.route(run.task, STEPS))}
    row = {
        "agent": version.agent,
        "catalogue": version.name,
        "group": group,
        "reference": "both" if len(sources) > 1 else next(iter(sources), None),
        "runs": len(runs),
        "judged": len(outcomes),
        "success": mean(outcomes),
        "upkeep_tokens": None if None in tokens else sum(filter(None, tokens)),
        **_retrieval(version, runs),
    }
    tasks = _judged_tasks(runs)
    for unit in version.units:
        row[f"spe_{unit}"] = mean(_efficiency(version, t, run, unit) for t in tasks for run in tasks[t])
        for name, shares in zip(("idr", "dar"), _adaptation(version, group, tasks, unit), strict=True):
            row |= {f"{name}_{unit}": mean(shares), f"{name}_{unit}_tasks": len(shares)}
    return row


def _retrieval(version: Version, runs: list[Run]) -> dict[str, float | None]:
    scores = []
    for run in runs:
        if run.task is None or run.offered is None or not (needed := version.needed(run.task, run.offered)):
            continue
        hits, offered = len(needed & run.offered), len(run.offered)
        scores.append((hits / max(offered, 1), hits / len(needed), 2 * hits / (offered + len(needed))))
    return {name: mean(one[n] for one in scores) for n, name in enumerate(("precision", "recall", "f1"))}


def _efficiency(version: Version, task: str, run: Run, unit: str) -> float:
    route = version.route(task, unit)
    if not run.solved or route is None:
        return 0.0
    actual = version.weight(run.steps, unit)
    return 1.0 if actual <= route.weight else float(route.weight / actual)


def _adaptation(
    version: Version, group: str | None, tasks: Tasks, unit: str
) -> tuple[list[float], list[float]]:
    """For each task that got lighter, and each that got heavier, the share of its runs that kept up."""
    lighter: list[float] = []
    heavier: list[float] = []
    if (previous := version.previous) is None:
        return lighter, heavier
    solved_before = {run.task for run in previous.groups.get(group, ()) if run.solved and not run.is_upkeep}
    for task, runs in tasks.items():
        old, new = previous.route(task, unit), version.route(task, unit)
        if old is None or new is None or old.source != new.source:
            continue
        weights = [version.weight(run.steps, unit) for run in runs if run.solved]
        if new.weight < old.weight:
            lighter.append(sum(weight < old.weight for weight in weights) / len(runs))
        elif new.weight > old.weight and task in solved_before:
            heavier.append(sum(weight <= new.weight for weight in weights) / len(runs))
    return lighter, heavier


def _judged_tasks(runs: list[Run]) -> Tasks:
    tasks: Tasks = defaultdict(list)
    for run in runs:
        if run.task is not None and run.solved is not None:
            tasks[run.task].append(run)
    return tasks
