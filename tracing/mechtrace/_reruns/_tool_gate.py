"""While tools are replayed, stops any call that would really be made, unless the user allowed it.

The recording has the patterns that are `allowed`. A stop is noted in a file beside the recording, since the
agent may catch the error, or be in another process.
"""

import contextlib
import fnmatch
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mechtrace._capture._capture import UNSET
from mechtrace._core import _plan
from mechtrace._core._rerun import Rerun
from mechtrace._reruns import _journal, _replay

# Names the recording to a whole process, and so to the threads and programs that no plan reaches.
VARIABLE = "MECHTRACE_REPLAY"
UNTRACED = "untraced"  # the name by which the user allows the tools that cannot be seen

_process = Rerun(recording=os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None
_plan.used |= _process is not None
_reading: ContextVar[str | None] = ContextVar("mechtrace_reading", default=None)


class ToolRefused(BaseException):
    """Not an Exception, so that an agent's own error handling does not go on past it."""


def replay() -> Rerun | None:
    """The rerun, if it replays tools."""
    rerun = _plan.rerun() or _process
    if rerun is None or rerun.recording is None or "allowed" not in _replay.load(rerun.recording):
        return None
    return rerun


def result(name: object, arguments: object, function: object = None) -> Any:
    """The recorded result, or UNSET if the call is to be made."""
    if (rerun := replay()) is None:
        return UNSET
    if (recorded := _replay.tool_result(rerun, name, arguments)) is UNSET and not is_guarded(function):
        check(str(name))
    return recorded


def check(name: str, framework: str | None = None) -> None:
    """Raises unless the tool may really be called. With a `framework`, the name is UNTRACED."""
    if (rerun := replay()) is None or rerun.recording is None or name == _reading.get():
        return
    if not allows(_replay.load(rerun.recording)["allowed"], name):
        _journal.event(Rerun(journal=str(_stops(rerun.recording))), name, framework=framework or "")
        raise ToolRefused(f"{framework or name} cannot be replayed")


def allows(patterns: Iterable[str], name: str) -> bool:
    """Of the patterns with a wildcard, only a lone `*` allows the tools that cannot be seen."""
    if name == UNTRACED:
        return any(pattern in (UNTRACED, "*") for pattern in patterns)
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def is_guarded(function: object) -> bool:
    """Whether it is decorated as a tool, a read or a write, and so does what a rerun needs by itself."""
    return getattr(function, "_mechtrace_guarded", False) is True


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """For a tool that a mapping calls a read. It has to run, or nothing could be withheld from it."""
    token = _reading.set(name)
    try:
        yield
    finally:
        _reading.reset(token)


def stopped(recording: str | None = os.environ.get(VARIABLE)) -> tuple[str, str] | None:
    """The name and framework of the first tool that was stopped."""
    stops = _journal.read(path) if recording and (path := _stops(recording)).exists() else []
    return (stops[0]["event"], stops[0]["framework"]) if stops else None


def _stops(recording: str) -> Path:
    return Path(f"{recording}.stops")
