"""`ma.experiment`: runs a suite with memory on, off and under controls, or with its tools changed."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path

from mechtrace._interface import content_hash, store_path
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments import arms as design
from mechtrace_attribution._experiments import folders, measures, workers
from mechtrace_attribution._experiments import suite as suites
from mechtrace_attribution._experiments.assessment import Assessment
from mechtrace_attribution._experiments.ledger import Ledger
from mechtrace_attribution._experiments.reach import Reach
from mechtrace_attribution._experiments.runner import Conditions, Progress, run_units
from mechtrace_attribution._experiments.tool_assessment import ToolAssessment
from mechtrace_attribution._experiments.traces import Traces
from mechtrace_attribution._experiments.workers import Command, UserFunction, Worker
from mechtrace_attribution._results import Experiment
from mechtrace_attribution._store import reruns

_BUILTIN = {"builtin": "suite.yaml", "builtin-tools": "tool_suite.yaml"}
_NOTHING_TRACED = (
    "No read was reached, so the arms differ only in their lessons and state folder. Memory that the agent "
    "keeps anywhere else, such as behind a server, was never withheld."
)


def experiment(
    suite: str | os.PathLike[str],
    agent: UserFunction | None = None,
    *,
    command: Command | None = None,
    grader: UserFunction | None = None,
    store: str | os.PathLike[str] | None = None,
    families: Iterable[str] | None = None,
    arms: str | Iterable[str] | None = None,
    switches: Iterable[str] = (),
    trials: int = 2,
    seed: int = 0,
    jobs: int = 4,
    timeout: float = 300,
    state_dir: str | Path | None = None,
    copy_scope: UserFunction | None = None,
    channel_paths: Mapping[str, str] | None = None,
    resume: bool = True,
    progress: Progress | None = None,
) -> Experiment:
    """Runs the agent, in processes of its own, through each family of a suite in each arm.

    Args:
        suite: A YAML or JSON file, "builtin" or "builtin-tools".
        agent: `agent(task) -> str`, or "module:function". Or give `command`, a program to run.
        grader: `grader(task, output) -> float`, in place of `expect` and `reject`.
        families: Only those with these names or capabilities.
        arms: Some of the six, or "skills", "drift" or "ladder" for that set of arms.
        switches: Runs an ablation: with none of these in `task.switches`, each alone, and all.
        timeout: Seconds for one episode.
        state_dir: State that every arm but `off` starts with. It is copied, never changed.
        copy_scope: `copy_scope(old, new)`, for memory that is not kept in the state folder.
        channel_paths: Channel: a glob in the state folder, emptied where that channel is withheld.
        resume: Go on with the same experiment, if it was interrupted.
        progress: Called with the episodes done and their total, first before any is run.
    """
    _check_numbers(trials, jobs, timeout)
    spec = workers.spec_of(agent, command, grader, copy_scope)
    chosen_arms = design.chosen_arms(arms or ("drift" if suite == "builtin-tools" else None))
    chosen_switches, kind = design.chosen_switches(switches), design.kind_of(chosen_arms)
    for_tools = kind in design.TOOL_ARMS
    whole = suites.load(_suite_path(suite), has_grader=grader is not None, for_tools=for_tools)
    units = design.units(suites.chosen(whole, families), whole, chosen_arms, trials, chosen_switches)
    paths = (folders.DEFAULT_PATHS if command is not None else {}) | folders.checked_paths(
        channel_paths or {}
    )
    conditions = Conditions(seed, folders.checked_folder(state_dir), paths, copy_scope is not None, for_tools)
    settings = {
        "suite": str(suite),
        "agent": workers.name_of(agent or command),
        "grader": workers.name_of(grader),
        "kind": kind,
        "arms": list(chosen_arms),
        "trials": trials,
        "seed": seed,
    }
    home = store_path(store)
    crew = [Worker(spec, home, timeout) for _ in range(min(jobs, len(units)))]
    with contextlib.ExitStack() as stack:
        for worker in crew:
            stack.callback(worker.close)
        same = (crew[0].start(), settings["agent"], settings["grader"], conditions, units)
        ledger = stack.enter_context(
            contextlib.closing(Ledger(home, content_hash(repr(same))[:8], resume=resume))
        )
        for worker in crew:
            worker.write_to(ledger.folder / "agent.log")
        prompts = (step.prompt for unit in units for step in unit.steps)
        reach = Reach(home, ledger, prompts, needs_reads=not for_tools)
        stack.enter_context(reach.watching())
        run_units(units, crew, ledger, conditions, reach, progress or (lambda done, total: None))
        if for_tools:
            judged = ToolAssessment(units, ledger.entries, chosen_arms, chosen_switches, seed).result()
        else:
            reach.check_store()
            traces = Traces(ledger.folder)
            records = [measures.record_of(unit, ledger.entries, traces) for unit in units]
            assessment = Assessment(records, chosen_arms, chosen_switches, traces.any or command is None)
            judged = assessment.result(conditions.copies_scopes)
            if not traces.any:
                reach.check_scores(judged["overall"])
                judged["notes"].append(_NOTHING_TRACED)
        result = {"settings": settings, **judged}
        reruns.save_result(ledger.folder, result)
    return Experiment._from_saved(ledger.folder, result)


def _suite_path(suite: str | os.PathLike[str]) -> Path:
    if isinstance(suite, str) and suite in _BUILTIN:
        return Path(str(resources.files("mechtrace_fixtures") / _BUILTIN[suite]))
    return Path(suite).expanduser()


def _check_numbers(trials: int, jobs: int, timeout: float) -> None:
    workers.check_timeout(timeout)
    for name, number, most in (("trials", trials, 1000), ("jobs", jobs, 256)):
        if not 1 <= number <= most:
            raise MechtraceError(f"{name} is a number from 1 to {most:,}, not {number}")
