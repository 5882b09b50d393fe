"""Runs an experiment's units on a few workers, and keeps each arm's state apart."""

import json
import logging
import os
import queue
import re
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path

from mechtrace import Task
from mechtrace._interface import Episode, Outcome, Rerun, content_hash, make_folder, mentions
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments import folders
from mechtrace_attribution._experiments.arms import Unit
from mechtrace_attribution._experiments.ledger import Entry, Ledger
from mechtrace_attribution._experiments.reach import Reach
from mechtrace_attribution._experiments.suite import SuiteStep
from mechtrace_attribution._experiments.workers import Worker

Progress = Callable[[int, int], None]
_GRACE_SECONDS = 3
_log = logging.getLogger("mechtrace")


@dataclass(frozen=True)
class Conditions:
    seed: int
    state_dir: Path | None
    channel_paths: Mapping[str, str]
    copies_scopes: bool
    for_tools: bool = False


class _Stopped(Exception):
    pass


def run_units(
    units: list[Unit],
    workers: list[Worker],
    ledger: Ledger,
    conditions: Conditions,
    reach: Reach,
    progress: Progress,
) -> None:
    total, stopping = sum(len(unit.steps) for unit in units), threading.Event()
    waiting: queue.SimpleQueue[Unit] = queue.SimpleQueue()
    for unit in units:
        waiting.put(unit)

    def work(worker: Worker) -> None:
        while not stopping.is_set():
            try:
                _UnitRun(waiting.get_nowait(), worker, ledger, conditions, reach, stopping).run()
            except (queue.Empty, _Stopped):
                return

    make_folder(ledger.folder, ledger.folder / "state")
    progress(len(ledger.entries), total)
    with futures.ThreadPoolExecutor(len(workers)) as pool:
        pending = {pool.submit(work, worker) for worker in workers}
        try:
            while pending:
                finished, pending = futures.wait(pending, 0.2, futures.FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                progress(len(ledger.entries), total)
        finally:
            stopping.set()
            try:
                futures.wait(pending, _GRACE_SECONDS)  # so that what is nearly done need not be repeated
            finally:
                for worker in workers:
                    worker.stop()
    folders.remove(ledger.folder / "state")


class _UnitRun:
    """Lessons go on in one folder, with a copy after each to resume from. Each eval has a copy of its own."""

    def __init__(
        self,
        unit: Unit,
        worker: Worker,
        ledger: Ledger,
        conditions: Conditions,
        reach: Reach,
        stopping: threading.Event,
    ) -> None:
        self._unit, self._worker, self._ledger = unit, worker, ledger
        self._conditions, self._reach, self._stopping = conditions, reach, stopping
        self._home = ledger.folder / "state" / content_hash(unit.key)
        self._state = self._home / "state"
        self._scope = ""
        self._life = -1

    def run(self) -> None:
        for position, step in enumerate(self._unit.steps):
            if self._entry(position) is None:
                if self._life != self._worker.lives and not self._lesson_was_lost(position):
                    self._take_up(position)
                if self._lesson_was_lost(position):
                    self._ledger.add(Entry(self._unit.key, position, self._scope, "skipped"))
                else:
                    self._play(position, step)
        folders.remove(self._home)

    def _entry(self, position: int) -> Entry | None:
        return self._ledger.entries.get((self._unit.key, position))

    def _lessons_before(self, position: int) -> list[Entry]:
        if self._unit.arm == "off":  # it keeps nothing, so its evals depend on no lesson
            return []
        lessons = [
            self._entry(n) for n, step in enumerate(self._unit.steps[:position]) if step.stage != "eval"
        ]
        return [entry for entry in lessons if entry is not None]

    def _lesson_was_lost(self, position: int) -> bool:
        return any(entry.status != "done" for entry in self._lessons_before(position))

    def _take_up(self, position: int) -> None:
        """Gets the state ready in a process that has not worked on this unit."""
        resuming, self._life, lessons = self._life < 0, self._worker.lives, self._lessons_before(position)
        saved = lessons and self._home / f"after-{lessons[-1].position}"
        if resuming and saved and lessons[-1].in_folder and saved.is_dir():
            self._scope = lessons[-1].scope
            folders.fresh_copy(saved, self._state)
            return
        # The agent may have kept its lessons in a process that is gone.
        name = re.sub("[^a-z0-9]+", "-", self._unit.family.name.lower())[:30].strip("-") or "family"
        self._scope = f"{name}-{os.urandom(5).hex()}"
        folders.fresh_copy(None if self._unit.arm == "off" else self._conditions.state_dir, self._state)
        for lesson in lessons:
            if not self._lesson_was_lost(lesson.position):
                self._play(lesson.position, self._unit.steps[lesson.position])

    def _play(self, position: int, step: SuiteStep) -> None:
        if self._stopping.is_set():
            raise _Stopped
        unit, is_eval = self._unit, step.stage == "eval"
        folder = self._state
        if is_eval or unit.arm == "off":
            folder = folders.fresh_copy(self._state, self._home / f"episode-{position}")
            folders.withhold(folder, unit.rules if is_eval else (), self._conditions.channel_paths)
        self._reach.scopes.append(self._scope)
        outcome = self._worker.play(self._episode(step, folder))
        if outcome.error is not None and self._stopping.is_set():
            raise _Stopped
        self._reach.after_episode(step.stage)
        if outcome.grader_failed and not self._ledger.has_scores:
            raise MechtraceError(f"{step.name} could not be scored by {outcome.error}")
        if outcome.error is not None and not self._ledger.has_errors:
            _log.warning("The first episode not to finish, %s: %r", step.name, outcome.error)
        in_folder = folder == self._state and folders.holds_any(folder, self._taught_words(position))
        if in_folder and outcome.error is None:
            folders.fresh_copy(folder, self._home / f"after-{position}")
        self._ledger.add(
            Entry(
                unit.key,
                position,
                self._scope,
                _status(outcome),
                outcome.run_id,
                outcome.score,
                outcome.error,
                in_folder,
                outcome.tools,
            )
        )
        if folder != self._state:
            folders.remove(folder)

    def _taught_words(self, position: int) -> set[str]:
        """The answers that the lessons so far have stated."""
        taught = "\n".join(step.prompt for step in self._unit.steps[: position + 1] if step.stage != "eval")
        phrases = [phrase for step in self._unit.family.evals for phrase in (*step.expect, *step.reject)]
        words = {word for phrase in phrases for word in ([phrase] if isinstance(phrase, str) else phrase)}
        return {word for word in words if mentions(taught, word)}

    def _episode(self, step: SuiteStep, folder: Path) -> Episode:
        unit, is_eval = self._unit, step.stage == "eval"
        own_scope = is_eval and self._conditions.copies_scopes
        task = Task(
            step.prompt,
            folder,
            f"{self._scope}-{os.urandom(3).hex()}" if own_scope else self._scope,
            self._conditions.seed + unit.trial,
            frozenset(unit.switches),
            step.name,
            step.expect,
            step.reject,
        )
        labels = {"family": unit.family.name, "stage": step.stage, "arm": unit.arm, "trial": unit.trial}
        if unit.switches or self._conditions.for_tools:
            labels["switches"] = "+".join(unit.switches) or "none"
        if is_eval:
            labels |= {
                "task": step.name,
                "expect": json.dumps(step.expect),
                "reject": json.dumps(step.reject),
            }
        log = self._home.absolute() / f"tools-{os.urandom(4).hex()}.jsonl"
        tools = unit.tool_arm(step, task.seed, log) if is_eval else None
        rerun = Rerun(str(self._ledger.folder), undone=is_eval, tools=tools)
        rules = unit.rules if is_eval else ()
        return Episode(task, step.name, self._scope, rerun, rules, labels, is_eval, step.calls)


def _status(outcome: Outcome) -> str:
    return "done" if outcome.error is None else "timed_out" if outcome.timed_out else "crashed"
