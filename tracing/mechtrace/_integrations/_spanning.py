"""Spans that outlast the call that began them: an open file, a stream, a session, the process."""

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import mechtrace as mt
from mechtrace._core import _context, _plan, _recorder
from mechtrace._integrations._shared import joining_run, within_run
from mechtrace._spans._block import Block
from mechtrace._spans._calls import Run


def begin_aside(block: Block) -> None:
    """Opens the span without putting the calling code inside it."""
    here = _context.save()
    block._begin(None)
    _context.restore(here)


def end_aside(block: Block, error: BaseException | None = None) -> None:
    here = _context.save()
    block._end(error)
    _context.restore(here)


class StandingRun:
    """The run of the calls that have no other, one for each scope.

    It begins with the first such call, and is current only during them. An application that opens its own
    runs therefore gets no empty one around them, which would count as a run that read nothing.
    """

    def __init__(self, name: str) -> None:
        self._name, self._process = name, os.getpid()
        self._runs: list[Run] = []
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def joined(self, scope: object = None) -> Iterator[None]:
        with joining_run(scope) as joined:
            if joined or _recorder.active is None or _plan.rerun() is not None:
                with within_run(self._name, scope=scope):
                    yield
                return
        here, opened = _context.save(), self._run_of(_recorder.active, scope)._open
        if opened is not None:
            _context.restore(_context.Position(opened[2], here.context))
        try:
            yield
        finally:
            _context.restore(here)

    def end(self, error: BaseException | None = None) -> None:
        runs, self._runs = self._runs, []
        for run in runs if os.getpid() == self._process else ():  # a forked child only borrows them
            if run._open is not None and run._open[0] is _recorder.active:
                end_aside(run, error)

    def _run_of(self, recorder: _recorder.Recorder, scope: object) -> Run:
        name = None if scope is None else recorder.capture.name(scope)
        with self._lock:
            self._runs = [run for run in self._runs if run._open and run._open[0] is recorder]
            for run in reversed(self._runs):
                if (state := run._state) is not None:
                    if name is not None and state.scope_pending:
                        state.scope, state.scope_pending = name, False
                    if name in (None, state.scope):
                        return run
            run = mt.run(self._name, scope=scope)
            begin_aside(run)
            if run._state is not None:
                run._state.scope_pending = scope is None
            self._runs.append(run)
            return run


process = StandingRun(Path(sys.argv[0] if sys.argv else "").stem.lstrip("-") or "python")


@atexit.register
def _at_exit() -> None:
    process.end(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))
    mt.flush()
