"""Starts, feeds and kills the processes that run the user's agent."""

import contextlib
import os
import pickle
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from mechtrace._interface import AgentSpec, Episode, Function, Outcome
from mechtrace_attribution._errors import MechtraceError

UserFunction = str | Callable[..., Any]
Command = str | Sequence[str]

_START = (
    "import sys; sys.path[:0] = sys.argv[1:]; del sys.argv[1:]; "
    "from mechtrace._runner._worker import main; main()"
)
_IMPORT_SECONDS = 300
_INSIDE = "MECHTRACE_WORKER"


def spec_of(
    agent: UserFunction | None,
    command: Command | None,
    grader: UserFunction | None,
    copy_scope: UserFunction | None = None,
) -> AgentSpec:
    if os.environ.get(_INSIDE):
        raise MechtraceError('importing the agent starts reruns: put that under if __name__ == "__main__"')
    if (agent is None) == (command is None):
        raise MechtraceError("give the agent once: --agent module:function, or --command")
    return AgentSpec(_portable(agent) or _words(command or ""), _portable(grader), _portable(copy_scope))


def name_of(function: UserFunction | Command | None) -> str | None:
    if function is None or isinstance(function, str):
        return function
    if isinstance(function, Sequence):
        return shlex.join(function)
    return f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"


def check_timeout(timeout: float) -> None:
    if not 0 < timeout <= 1e6:
        raise MechtraceError(f"timeout is a number of seconds above 0, up to 1,000,000, not {timeout}")


class Worker:
    """One process at a time. After a timeout or a crash the next episode starts another."""

    def __init__(self, spec: AgentSpec, store: Path, timeout: float, **variables: str) -> None:
        self._spec, self._store, self._timeout, self._variables = spec, store, timeout, variables
        self._process: subprocess.Popen[bytes] | None = None
        self._expired = self._stopped = False
        self._log: Path | None = None
        self.lives = 0  # how many processes it has lost, and with them what the agent kept in RAM

    def start(self) -> str:
        """Loads the agent, and gives a hash of its code."""
        environment = os.environ | self._variables | {_INSIDE: "1", "MECHTRACE_STORE": str(self._store)}
        environment["MECHTRACE_ALWAYS_ON"] = "true"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        answer = self._ask(self._spec, _IMPORT_SECONDS)
        if not isinstance(answer, str):
            self.close()
            raise MechtraceError(str(answer or "the agent's process ended, or hung, while it was imported"))
        if self._log is not None:
            self.write_to(self._log)
        return answer

    def write_to(self, log: Path) -> None:
        """From now on, what the agent prints goes to this file, and not to our stderr."""
        self._log = log
        if self._process is not None:
            self._ask(log, _IMPORT_SECONDS)

    def play(self, episode: Episode) -> Outcome:
        if self._process is None:
            self.start()
        answer = self._ask(episode, self._timeout)
        if isinstance(answer, Outcome) and not self._expired:
            return answer
        status = self.close()
        if self._expired:
            return Outcome(error=f"no answer within {self._timeout:g} s", timed_out=True)
        return Outcome(error=f"the agent's process ended with status {status}")

    def stop(self) -> None:
        """From another thread: ends the episode in hand, and any that would follow."""
        self._stopped = True
        self._kill()

    def close(self) -> int | None:
        self._kill()
        process, self._process = self._process, None
        if process is None:
            return None
        self.lives += 1
        with contextlib.suppress(OSError), process:
            pass
        return process.wait()

    def _ask(self, message: object, seconds: float) -> object:
        process, self._expired = self._process, False
        assert process is not None and process.stdin is not None and process.stdout is not None  # noqa: PT018
        timer = threading.Timer(seconds, self._expire)
        timer.start()
        try:
            if self._stopped:
                return None
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
            return None
        finally:
            timer.cancel()

    def _expire(self) -> None:
        self._expired = True
        self._kill()

    def _kill(self) -> None:
        if (process := self._process) is not None:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)


def _portable(function: UserFunction | None) -> Function | None:
    if function is None or isinstance(function, str):
        return function
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise MechtraceError(
            f'{name_of(function)} cannot be sent to another process ({error}). Name it as "module:function"'
        ) from None


def _words(command: Command) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise MechtraceError(f"cannot read the command: {error}") from None
    if not words or shutil.which(words[0]) is None:
        raise MechtraceError(f"there is no program {' '.join(words[:1])!r} to run")
    return words
