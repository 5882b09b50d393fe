"""`ma.blame_run`: reruns a stored run, with its recorded hits, in a process of its own."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mechtrace import Task
from mechtrace._interface import (
    HASH_PREFIX,
    Episode,
    Outcome,
    ReadRule,
    Rerun,
    WriteRefused,
    store_path,
    tool_gate,
)
from mechtrace_attribution._audit.results import unmapped
from mechtrace_attribution._blame import recording, tools
from mechtrace_attribution._blame.agent_inquiry import AgentInquiry
from mechtrace_attribution._blame.expectations import Expectation
from mechtrace_attribution._blame.inquiry import MAX_BUDGET
from mechtrace_attribution._blame.of_call import blame_call
from mechtrace_attribution._blame.reach import Reach
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments import folders, workers
from mechtrace_attribution._experiments.workers import Command, UserFunction, Worker
from mechtrace_attribution._queries import run_detail
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._store import reruns
from mechtrace_attribution._wording import plural

_CANNOT_SKIP = (
    "in a `with` block, which a rerun cannot skip. Make that write a decorated function; or give "
    "--state-dir, if the agent keeps its state in task.state_dir; or --allow-writes"
)


def blame_run(
    run_id: str,
    agent: UserFunction | None = None,
    *,
    command: Command | None = None,
    model: str | None = None,
    span: str | None = None,
    expect: str | Iterable[str] = (),
    reject: str | Iterable[str] = (),
    grader: UserFunction | None = None,
    credit: bool = False,
    store: str | os.PathLike[str] | None = None,
    prompt: str | None = None,
    state_dir: str | Path | None = None,
    allow_writes: bool = False,
    replay_tools: bool = False,
    allow_tools: str | Iterable[str] = (),
    budget: int | None = None,
    pass_at: float = 0.5,
    timeout: float = 300,
    announce: Callable[[str], None] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Verdict:
    """Finds which of the items that a stored run read made it fail; with `credit`, which it needed to pass.

    Args:
        agent: `agent(task) -> str`, or "module:function". Or give `command`, a program to run.
        model: In place of an agent, send one of the run's recorded model calls to this model again.
        span: That call's id; by default the first in which the outcome shows.
        expect: Words that a passing output has. `reject` are those it has not. Or give a `grader`.
            By default an output fails if it has an old value that the run's findings name.
        prompt: By default the run's input.
        state_dir: Each rerun gets a copy of this folder as `task.state_dir`; by default an empty one.
        allow_writes: Rerun although the run wrote in a `with` block, which cannot be skipped.
        replay_tools: A decorated tool that is called as it was in the run gives its recorded result. Any
            other call raises MechtraceError before it is made.
        allow_tools: Names or globs of the tools that a replay may really call. "untraced" stands for those
            that mechtrace cannot see.
        announce: Called with a warning about real tools, or where text is sent, before the first rerun.
        progress: Called with the number of reruns after each.
    """
    workers.check_timeout(timeout)
    home = reruns.holding(store_path(store), run_id) or store_path(store)
    if model is not None:
        if agent or command or prompt or state_dir:
            raise MechtraceError("--model replays a recorded call, so it takes no agent, prompt or state")
        wanted = Expectation(home, run_id, expect, reject, has_grader=grader is not None, credit=credit)
        limits: dict[str, Any] = {"budget": budget, "pass_at": pass_at, "timeout": timeout}
        return blame_call(wanted, model, span, grader, **limits, announce=announce, progress=progress)
    if span is not None:
        raise MechtraceError("--span names the call that --model replays")
    if agent is None and command is None:
        raise MechtraceError("give the agent once: --agent module:function, or --command; or else --model")
    spec, state = workers.spec_of(agent, command, grader), folders.checked_folder(state_dir)
    analysis = unmapped(home)
    run = run_detail.run(analysis, run_id)
    recorded = recording.of_run(analysis, run["run_id"])
    if recorded.block_writes and state is None and not allow_writes:
        raise MechtraceError(f"the run wrote {recorded.block_writes[0]!r} {_CANNOT_SKIP}")
    wanted = Expectation(home, run_id, expect, reject, has_grader=grader is not None, credit=credit)
    prompt = _prompt(run) if prompt is None else prompt
    its_tools = tools.Tools(recorded, replay_tools, allow_tools)
    with tempfile.TemporaryDirectory(prefix="mechtrace-") as scratch, contextlib.ExitStack() as stack:
        replay = Path(scratch, "recording.json")
        replay.write_text(json.dumps({"reads": recorded.reads, **its_tools.for_reruns()}))
        worker = Worker(spec, home, timeout, **{tool_gate.VARIABLE: str(replay) if replay_tools else ""})
        stack.callback(worker.close)
        guard = _StateGuard(state, Path(scratch), allow_writes)

        def play(rules: tuple[ReadRule, ...], rerun: Rerun, number: int) -> Outcome:
            if not number and rerun.store:
                worker.write_to(Path(rerun.store, "agent.log"))
            folder = guard.copy(number)
            task = Task(prompt, folder, run["scope"], number, name=run["run_id"], **wanted.words)
            outcome = worker.play(Episode(task, run["name"] or "rerun", run["scope"], rerun, rules))
            tools.raise_if_stopped(replay)
            refused = (outcome.error or "").startswith(WriteRefused.__name__)
            if outcome.grader_failed or (outcome.error and not (number or refused or _raised(run))):
                raise MechtraceError(f"a rerun did not finish as the run did: {outcome.error}")
            return outcome

        inquiry = AgentInquiry(
            question="credit" if credit else "blame",
            play=play,
            budget=budget,
            pass_at=pass_at,
            store=home,
            reach=Reach(
                store_path(store),
                run["scope"],
                (prompt, run["input"] or prompt),
                recorded.channels(),
                recorded.channels(with_hits=True),
            ),
            run_id=run["run_id"],
            scope=run["scope"],
            recording=replay,
            progress=progress,
            on_block_write=guard.after_block_write,
            refuses_writes=state is None and not allow_writes,
        )
        try:
            worker.start()
        finally:
            tools.raise_if_stopped(replay)
        if announce is not None:
            announce(f"This reruns your agent {_times(budget)}. {its_tools.warning()}{wanted.assumed}")
        return inquiry.verdict()


class _StateGuard:
    """Gives each rerun a copy of the state, and stops the reruns if their writes go anywhere else."""

    def __init__(self, state: Path | None, scratch: Path, allow_writes: bool) -> None:
        self._state, self._scratch, self._allow_writes = state, scratch, allow_writes
        self._copy = scratch / "state"
        self._before: tuple[object, object] = (None, None)

    def copy(self, number: int) -> Path:
        folders.remove(self._copy)
        self._copy = folders.fresh_copy(self._state, self._scratch / f"state-{number}")
        self._before = folders.stamp(self._copy), self._state and folders.stamp(self._state)
        return self._copy

    def after_block_write(self) -> None:
        if self._allow_writes:
            return
        if self._state is None:
            raise MechtraceError(f"a rerun was stopped as it was about to write {_CANNOT_SKIP}")
        if folders.stamp(self._copy) == self._before[0] and folders.stamp(self._state) != self._before[1]:
            kept = folders.fresh_copy(self._copy, Path(tempfile.mkdtemp(prefix="mechtrace-state-")))
            raise MechtraceError(
                f"a rerun changed {self._state} itself, and not its copy in task.state_dir, so no more were "
                f"run. The folder as it was before is in {kept}"
            )


def _raised(run: dict[str, Any]) -> bool:
    return bool(run["failed"] and run["errors"] and run["output"] is None)


def _prompt(run: dict[str, Any]) -> str:
    if run["input"] is None or run["input"].startswith(HASH_PREFIX):
        raise MechtraceError("the run's input was not recorded as text: give it with --prompt")
    return str(run["input"])


def _times(budget: int | None) -> str:
    if budget:
        return f"no more than {plural(budget, 'time')}"
    return f"about 10 to 40 times, and at most {MAX_BUDGET}"
