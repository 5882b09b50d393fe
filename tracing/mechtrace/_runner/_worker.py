"""A process that runs the user's agent, one episode at a time, so that a hung one can be killed.

It reads pickles from stdin and answers on stdout: first a `AgentSpec`, then `Episode`s, or the
path of a file to print to.
"""

import asyncio
import dataclasses
import inspect
import os
import pickle
import re
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mechtrace as mt
from mechtrace._api import _setup, _toolbox
from mechtrace._api._interventions import Intervention
from mechtrace._capture._content import as_text, content_hash
from mechtrace._core import _recorder
from mechtrace._core._plan import ReadRule, WriteRefused
from mechtrace._core._rerun import Rerun
from mechtrace._export._modes import make_file
from mechtrace._reruns import _tool_gate
from mechtrace._reruns._tool_gate import ToolRefused
from mechtrace._runner import _callables
from mechtrace._runner._tool_log import Calls, ToolLog, includes
from mechtrace._task import Task

Function = str | bytes  # "module:function", or the function pickled
_BACKGROUND_SECONDS = 10
_UNWINDING_SECONDS = 3
_PLACEHOLDER = re.compile(r"\{(prompt|state_dir|scope|seed|switches)\}")


@dataclass(frozen=True)
class AgentSpec:
    agent: Function | list[str]  # a list is a command
    grader: Function | None = None
    copy_scope: Function | None = None


@dataclass(frozen=True)
class Episode:
    task: Task  # as the grader sees it
    name: str
    scope: str  # the run's; if the task's differs, it is first copied from this one
    rerun: Rerun
    rules: tuple[ReadRule, ...] = ()
    labels: dict[str, Any] = field(default_factory=dict)
    graded: bool = True
    calls: Calls = ()  # those that must run


@dataclass(frozen=True)
class Outcome:
    run_id: str | None = None
    score: float | None = None
    error: str | None = None
    timed_out: bool = False
    grader_failed: bool = False
    tools: dict[str, Any] | None = None  # what was offered and called, in counts
    output: str | None = None  # its start, masked


class _Player:
    def __init__(self, spec: AgentSpec) -> None:
        # One loop for every episode: an async client made at import is tied to the first that uses it.
        self._loop = asyncio.new_event_loop()
        self._staying: set[str] = set()
        self._has_toolbox = False
        self._agent = _command(spec.agent) if isinstance(spec.agent, list) else _function(spec.agent)
        self._grader = None if spec.grader is None else _function(spec.grader)
        self._copy_scope = None if spec.copy_scope is None else _function(spec.copy_scope)
        _check_takes(self._agent, "the agent must take one argument, the task", 1)
        _check_takes(self._grader, "the grader must take (task, output) or (output)", 1, 2)
        _check_takes(self._copy_scope, "the function that copies a scope must take (old, new)", 2)
        _setup.record_reruns()
        files = [*(spec.agent if isinstance(spec.agent, list) else ()), _source(self._agent), *_own_modules()]
        self.code = content_hash(repr([Path(file).read_bytes() for file in files if _is_script(file)]))

    def play(self, episode: Episode) -> Outcome:
        task, run_id, grading = episode.task, None, False
        try:
            if self._copy_scope is not None and task.scope != episode.scope:
                with Intervention((), Rerun()):
                    self._wait(self._copy_scope(episode.scope, task.scope))
            run = mt.run(episode.name, scope=episode.scope, input=task.prompt, labels=episode.labels)
            with Intervention(episode.rules, episode.rerun), run:
                run_id = run.id
                answer, refused = self._answer(episode)
                self._let_tasks_finish()
                run.output = output = "" if answer is None else as_text(answer) or ""
                grading, log = True, ToolLog(episode.rerun.tools)
                if episode.graded:
                    run.score = 0.0 if refused else self._score(episode, output, log)
            return Outcome(
                run_id, run.score, tools=log.summary(), output=_recorder.capture().name(output[:1000])
            )
        except (Exception, SystemExit, asyncio.CancelledError, WriteRefused, ToolRefused) as error:
            traceback.print_exc()
            said = _recorder.capture().name(_callables.describe(error)[-600:])
            return Outcome(run_id, error=f"the grader: {said}" if grading else said, grader_failed=grading)

    def _answer(self, episode: Episode) -> tuple[Any, bool]:
        """And whether the error of an invalid call ended it. Left out as a crash, that would hide a drift."""
        task = dataclasses.replace(episode.task, name="", expect=(), reject=())
        try:
            return self._wait(self._agent(task)), False
        except Exception as error:
            if not ToolLog(episode.rerun.tools).refused(error):
                raise
            traceback.print_exc()
            return _callables.describe(error), True

    def _score(self, episode: Episode, output: str, log: ToolLog) -> float:
        task = dataclasses.replace(episode.task, calls=log.ran())
        if self._grader is not None:
            with Intervention((), Rerun()):  # a judge's own model calls are not the agent's
                return _callables.grade(self._grader, task, output, self._wait)
        self._has_toolbox |= log.has_toolbox or _toolbox.made
        if episode.calls and not self._has_toolbox:
            raise LookupError("`call` can be checked only for an agent that calls through mt.Toolbox")
        return float(
            _callables.meets(output, task.expect, task.reject) and includes(task.calls, episode.calls)
        )

    def _let_tasks_finish(self) -> None:
        """Such as a save in the background. A kind of task that once stayed on is not waited for again."""
        kinds = {task: getattr(task.get_coro(), "__qualname__", "") for task in asyncio.all_tasks(self._loop)}
        if tasks := [task for task, kind in kinds.items() if kind not in self._staying]:
            _, pending = self._loop.run_until_complete(asyncio.wait(tasks, timeout=_BACKGROUND_SECONDS))
            self._staying |= {kinds[task] for task in pending}

    def _wait(self, result: Any) -> Any:
        return self._loop.run_until_complete(result) if inspect.isawaitable(result) else result


def _function(given: Function) -> Callable[..., Any]:
    return _callables.load(given) if isinstance(given, str) else pickle.loads(given)


def _check_takes(function: Callable[..., Any] | None, rule: str, *counts: int) -> None:
    for count in counts:
        try:
            if function is not None:
                inspect.signature(function).bind(*[None] * count)
            return
        except TypeError:
            continue
        except ValueError:  # it has no signature to check
            return
    raise LookupError(rule)


def _source(function: object) -> str:
    return getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None) or ""


def _own_modules() -> list[str]:
    files = {str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())}
    return sorted(file for file in files if file.startswith(str(Path.cwd())) and "site-packages" not in file)


def _is_script(word: str) -> bool:
    return os.path.isfile(word) and Path(word).stat().st_size < 2**20  # noqa: PTH113 - a word may be too long


def _command(words: list[str]) -> Callable[[Task], str]:
    def agent(task: Task) -> str:
        fields = {
            "prompt": task.prompt,
            "state_dir": str(task.state_dir),
            "scope": task.scope,
            "seed": str(task.seed),
            "switches": ",".join(sorted(task.switches)),
        }
        done = subprocess.run(
            [_PLACEHOLDER.sub(lambda match: fields[match[1]], word) for word in words],
            input=task.prompt,
            env=os.environ | {f"MECHTRACE_{name.upper()}": value for name, value in fields.items()},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        sys.stderr.write(done.stderr)
        if done.returncode:
            last = done.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(f"the command exited with {done.returncode}: {last}".removesuffix(": "))
        return done.stdout.strip()

    return agent


def _exit_with_parent(parent: int) -> None:
    """Or soon after a tool was stopped: the agent may be waiting for the thread that this ended."""
    while os.getppid() == parent and not _tool_gate.stopped():
        time.sleep(0.5)
    if os.getppid() == parent:
        time.sleep(_UNWINDING_SECONDS)
    if sys.platform != "win32":
        os.killpg(0, 9)


def _print_to(log: Path) -> bool:
    with make_file(log.parent, log).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    return True


def main() -> None:
    # The pipes move aside, so that the agent can print, or read stdin, without harm.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()

    def answer(value: object) -> None:
        try:
            pickle.dump(value, answers)
            answers.flush()
        except BrokenPipeError:  # the parent was killed
            os._exit(1)

    try:
        player = _Player(pickle.load(orders))
    except (Exception, ToolRefused) as error:
        answer(LookupError(str(error) if type(error) is LookupError else _callables.describe(error)))
        return
    answer(player.code)
    while orders.peek(1):
        order = pickle.load(orders)
        answer(_print_to(order) if isinstance(order, Path) else player.play(order))
        sys.stdout.flush()
