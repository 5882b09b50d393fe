"""Explains regressions, and places residual failures, from the traces of runs that had skills.

A failure is held against every passing run of its task, and all its trials must tell one story.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from mechtrace_attribution._api import Store
from mechtrace_attribution._compare.conduct import Conduct, LoggedCall, conduct_of
from mechtrace_attribution._compare.paired import task_scores
from mechtrace_attribution._compare.result import MECHANISMS, STAGES
from mechtrace_attribution._compare.rows import passes
from mechtrace_attribution._frames import frame
from mechtrace_attribution._wording import some

Trials = dict[str, list[Conduct]]  # one task's runs, by arm


class Reading(NamedTuple):
    name: str
    evidence: str
    message: str


def explain(
    store: Store, rows: pl.DataFrame, baseline: str, pass_at: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The mechanisms and the stages."""
    rows = rows.drop_nulls("score").with_columns(passed=passes("score", pass_at))
    runs = conduct_of(store, rows)
    tasks: dict[str, Trials] = defaultdict(lambda: defaultdict(list))
    for task, arm, run_id in rows.sort("trial", "run_id").select("task", "arm", "run_id").iter_rows():
        tasks[task][arm].append(runs[run_id])
    by_arm = {arm: part for (arm,), part in sorted(rows.partition_by("arm", as_dict=True).items())}
    probes = _description_arms({arm: [runs[i] for i in part["run_id"]] for arm, part in by_arm.items()})
    before = dict(task_scores(by_arm.pop(baseline), pass_at).select("task", "passed").iter_rows())
    mechanisms, stages = [], []
    for arm, part in by_arm.items():
        for task in task_scores(part, pass_at).filter(~pl.col("passed"))["task"]:
            trials, row = tasks[task], {"arm": arm, "task": task}
            failing = [run for run in trials[arm] if not run.passed]
            if before.get(task):
                twins = [run for run in trials[baseline] if run.passed]
                readings = [_mechanism(run, trials, baseline, probes) for run in failing]
                mechanisms.append(row | _agreed("mechanism", readings, failing[0], twins))
            elif task in before:
                twins = [run for others in trials.values() for run in others if run.passed]
                stages.append(
                    row | _agreed("stage", [_stage(run, twins) for run in failing], failing[0], twins)
                )
    return frame(mechanisms, MECHANISMS), frame(stages, STAGES)


def _description_arms(arms: dict[str, list[Conduct]]) -> list[str]:
    """The arms that had descriptions and, by design, no bodies."""
    bodies_exist = any(run.opened or run.denied for runs in arms.values() for run in runs)
    return [
        arm
        for arm, runs in arms.items()
        if (bodies_exist or arm == "descriptions")
        and any(run.offered for run in runs)
        and not any(run.opened or run.unseen for run in runs)
    ]


def _agreed(what: str, readings: list[Reading], run: Conduct, twins: list[Conduct]) -> dict[str, str | None]:
    reading = readings[0]
    if len(names := sorted({each.name for each in readings})) > 1:
        reading = _unexplained(f"Its failing trials point different ways: {', '.join(names)}.")
    twin = min(twins, key=lambda other: other.trial != run.trial, default=None)
    ids = {"run_id": run.run_id, "twin_run_id": twin.run_id if twin else None}
    return {what: reading.name, "evidence": reading.evidence, "message": reading.message} | ids


def _unexplained(message: str) -> Reading:
    return Reading("unexplained", "observed", message)


def _unreadable(run: Conduct, twins: list[Conduct]) -> Reading | None:
    if run.incomplete or any(twin.incomplete for twin in twins):
        return _unexplained("A run lost spans, so what is absent from it shows nothing.")
    return _unexplained("The run raised before it finished.") if run.raised else None


def _mechanism(run: Conduct, trials: Trials, baseline: str, probes: list[str]) -> Reading:
    twins = trials[baseline]
    if failed := sum(not twin.passed for twin in twins):
        return _unexplained(
            f"The baseline fails it too, in {failed} of {len(twins)} trials: it may be noise."
        )
    if reading := _unreadable(run, twins):
        return reading
    if run.unseen or any(twin.unseen for twin in twins):
        return _unexplained("The trace does not show which skills were loaded.")
    new_offers = run.offered.difference(*(twin.offered for twin in twins))
    new_bodies = run.opened.difference(*(twin.opened for twin in twins))
    if new_offers and not run.opened and not any(twin.opened for twin in twins):
        alone = [other for arm in probes for other in trials.get(arm, ()) if other.offered == run.offered]
        return _osmosis(run, _keys(new_offers), alone)
    lead = f"After reading {_keys(new_bodies)}, the run" if new_bodies else "The run"
    swapped = _swapped_input(run, twins, lead, after_skill=True) if new_bodies else None
    skipped = _skipped_input(run, twins, lead) if new_bodies else None
    reading = swapped or _skipped_check(run, twins, lead) or skipped
    if reading:
        return reading
    if new_bodies:
        return _unexplained(f"{lead} shows no other input than its twin, and no missing check.")
    return _unexplained("The run read no skill that its twin did not, and skipped no check.")


def _osmosis(run: Conduct, skills: str, alone: list[Conduct]) -> Reading:
    """`alone` are the task's runs that had the same descriptions and could have no bodies."""
    facts = f"The run was offered {skills} and " + ("was denied the body" if run.denied else "read no body")
    if alone and all(other.passed for other in alone):
        return _unexplained(f"{facts}, yet the task passes with descriptions alone: it may be noise.")
    if alone and not any(other.passed or other.raised or other.incomplete for other in alone):
        times = "its one trial" if len(alone) == 1 else f"all {len(alone)} trials"
        return Reading("osmosis", "confirmed", f"{facts}; descriptions alone break the task in {times}.")
    return Reading("osmosis", "inferred", f"{facts}; its twin passed without that offer.")


def _stage(run: Conduct, twins: list[Conduct]) -> Reading:
    if reading := _unreadable(run, twins):
        return reading
    if twins:
        differs = (
            _swapped_input(run, twins, "The run", after_skill=False)
            or _skipped_check(run, twins, "The run")
            or _skipped_input(run, twins, "The run")
        )
        if differs:
            return differs
    if run.inputs and all(call.failed for call in run.inputs):
        return Reading(
            "grounding", "observed", f"Every attempt to get an input failed, first {run.inputs[0]}."
        )
    if run.checks and run.checks[-1].failed:
        return Reading(
            "verification", "observed", f"Its last check, {run.checks[-1].name}, failed; it went on."
        )
    if any(_alike(run, twin) for twin in twins):
        return Reading(
            "method", "inferred", "It had the inputs and checks of a passing run, and still failed."
        )
    tail = "its trace shows no stage at fault" if twins else "no run of the task passed to hold it against"
    return _unexplained(f"The run failed, and {tail}.")


def _alike(run: Conduct, twin: Conduct) -> bool:
    shown = bool(twin.inputs) and all(call.arguments for call in twin.inputs)
    return shown and not _lacking(twin.inputs, [run]) and not _lacking(run.inputs, [twin])


def _lacking(calls: list[LoggedCall], runs: list[Conduct]) -> list[LoggedCall]:
    """The successful ones among these inputs that none of the runs took."""
    taken = [call for run in runs for call in run.inputs if not call.failed]
    return [call for call in calls if not call.failed and not any(map(call.same_input, taken))]


def _missed_inputs(run: Conduct, twins: list[Conduct]) -> list[LoggedCall]:
    """Inputs that every twin took, and this run did not."""
    missed = _lacking(twins[0].inputs, [run])
    return [call for call in missed if not any(_lacking([call], [twin]) for twin in twins)]


def _swapped_input(run: Conduct, twins: list[Conduct], lead: str, *, after_skill: bool) -> Reading | None:
    others = [call for call in _lacking(run.inputs, twins) if call.after_skill or not after_skill]
    if others and (missed := _missed_inputs(run, twins)):
        return Reading("grounding", "observed", f"{lead} took {others[0]} where its twin took {missed[0]}.")
    return None


def _skipped_input(run: Conduct, twins: list[Conduct], lead: str) -> Reading | None:
    if (missed := _missed_inputs(run, twins)) and not _lacking(run.inputs, twins):
        return Reading("grounding", "inferred", f"{lead} went without {missed[0]}, which its twin took.")
    return None


def _skipped_check(run: Conduct, twins: list[Conduct], lead: str) -> Reading | None:
    usual = set.intersection(*({call.name for call in twin.checks} for twin in twins))
    if missing := sorted(usual - {call.name for call in run.checks}):
        return Reading(
            "verification", "inferred", f"{lead} skipped the check {missing[0]}, which its twin ran."
        )
    return None


def _keys(skills: Iterable[tuple[str, str | None]]) -> str:
    return some(sorted({key for key, _ in skills}))
