"""Keeps a prepared snapshot of the store, and replaces it in the background when the store changes."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mechtrace_attribution import MechtraceError, Store
from mechtrace_attribution._interface import Snapshot, interrupt_until_ended

T = TypeVar("T")

_LOOK_SECONDS = 0.3
_IDLE_SECONDS = 120  # with no page open for this long, a server only receives spans
_STOP_SECONDS = 2
_PAGES_IN_USE = 2

Preparation = Callable[[Snapshot], object]

_log = logging.getLogger("mechtrace")


class Live:
    def __init__(self, store: Store, preparations: Sequence[Preparation]) -> None:
        """A snapshot is ready once the pages in use are prepared. The others are, while nothing changes."""
        self._store, self._preparations = store, preparations
        self._in_use: list[Preparation] = []
        self._unprepared: list[Preparation] = []
        self._changed = threading.Condition()
        self._ready: Snapshot | None = None
        self._tried: Snapshot | None = None  # the newest: ready, being audited, or failed
        self._generation = 0
        self._behind_since: float | None = None
        self._unreadable: str | None = None
        self._failure: str | None = None
        self._asked = 0.0
        self._request = threading.local()  # has the `snapshot` that this thread last got
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def current(self) -> Snapshot:
        return self.numbered()[1]

    def numbered(self) -> tuple[int, Snapshot]:
        """The last ready snapshot, and its generation. With none, or a withdrawn one, this waits."""
        with self._changed:
            while True:
                self._wake()
                if self._ready is not None and not self._ready.is_withdrawn():
                    self._request.snapshot = self._ready
                    return self._generation, self._ready
                self._ready = None
                if self._tried is not None and self._tried.is_withdrawn():
                    self._failure = None
                if problem := self._unreadable or self._failure:
                    raise MechtraceError(problem)
                self._changed.wait()

    def note_use(self, preparation: Preparation) -> None:
        others = [one for one in self._in_use if one is not preparation]
        self._in_use = [preparation, *others][:_PAGES_IN_USE]

    def answer(self, respond: Callable[[], T]) -> T:
        """What `respond` gives. It is called again if the snapshot that it used was withdrawn meanwhile."""
        while True:
            self._request.snapshot = None
            try:
                response = respond()
            except Exception:
                if not self._was_overtaken():
                    raise
            else:
                if not self._was_overtaken():
                    return response

    def status(self) -> dict[str, Any]:
        with self._changed:
            self._wake()
            behind = None if self._behind_since is None else round(time.monotonic() - self._behind_since)
            problem = self._unreadable or self._failure
            return {"generation": self._generation, "behind_seconds": behind, "problem": problem}

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            interrupt_until_ended(self._thread, _STOP_SECONDS)

    def _was_overtaken(self) -> bool:
        used, self._request.snapshot = self._request.snapshot, None
        return used is not None and used.is_withdrawn()

    def _wake(self) -> None:
        self._asked = time.monotonic()
        if self._thread is None:
            self._thread = threading.Thread(target=self._watch, name="mechtrace-audit", daemon=True)
            self._thread.start()
            atexit.register(self.stop)

    def _watch(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            began = time.monotonic()
            if began - self._asked < _IDLE_SECONDS and (snapshot := self._look()):
                self._make_ready(snapshot)
            elif self._unprepared and (ready := self._ready):
                self._prepare(ready, self._unprepared.pop(0))
            # Under a steady flow of spans, this leaves the pages and the receiver a share of the time.
            pause = max(_LOOK_SECONDS, (time.monotonic() - began) / 4)

    def _look(self) -> Snapshot | None:
        """A snapshot, if the store has changed since the last."""
        try:
            snapshot, problem = Snapshot(self._store), None
        except Exception as error:
            snapshot, problem = None, str(error)
        with self._changed:
            self._unreadable = problem
            self._changed.notify_all()
            tried = self._tried
            if snapshot is None or (tried and snapshot.same_as(tried) and not tried.is_withdrawn()):
                return None
            self._tried, self._behind_since, self._failure = snapshot, time.monotonic(), None
            return snapshot

    def _make_ready(self, snapshot: Snapshot) -> None:
        failure = None
        try:
            snapshot.analyse()
        except Exception as error:
            failure = str(error)
        in_use = self._in_use
        for preparation in () if failure else in_use:
            self._prepare(snapshot, preparation)
        self._unprepared = [one for one in self._preparations if one not in in_use]
        with self._changed:
            if not snapshot.is_withdrawn():
                self._failure, self._behind_since = failure, None
                if failure is None:
                    self._ready, self._generation = snapshot, self._generation + 1
            self._changed.notify_all()

    def _prepare(self, snapshot: Snapshot, preparation: Preparation) -> None:
        def is_wanted() -> bool:
            return not (self._stopping.is_set() or snapshot.is_withdrawn())

        try:
            if is_wanted():
                preparation(snapshot)
        except Exception as error:  # that page meets it again and shows it; the others still work
            if is_wanted():
                _log.warning("%s could not be prepared: %s", preparation.__module__, error)
