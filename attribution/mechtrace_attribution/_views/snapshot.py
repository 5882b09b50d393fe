"""A store as it was at one moment, so that a page need not wait for an audit of spans that came since."""

import os
import threading
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from mechtrace_attribution._api import Store
from mechtrace_attribution._audit.analysis import Analysis
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import reruns
from mechtrace_attribution._store.manifest import Manifest

T = TypeVar("T")

# A span outside any run is known by its own id.
_PRUNED = """
SELECT run_id AS id FROM _runs WHERE pruned
UNION ALL SELECT span_id FROM _spans WHERE pruned AND run_id IS NULL
"""


class Snapshot(Store):
    def __init__(self, store: Store, earlier: "Snapshot | None" = None) -> None:
        """What is still good of an `earlier` snapshot of the same store is kept."""
        self.path, self._rules = store.path, store._rules
        self._removals = _removals(store.path)  # first, so that a forget from here on is noticed
        self._analysis = store._current()
        self._segments: list[Path] = store._segments
        self._withdrawn = False
        self._experiments = reruns.results(store.path, reruns.EXPERIMENTS)
        shared = earlier if earlier is not None and earlier._analysis is self._analysis else None
        self._lock = shared._lock if shared else threading.Lock()
        self._cache: dict[Hashable, Any] = {}
        self._computing: dict[Hashable, threading.Lock] = {}

    def query(
        self, sql: str, parameters: dict[str, Any] | None = None, *, audit: bool = True
    ) -> pl.DataFrame:
        with self._lock:
            return self._analysis.query(sql, parameters, audit=audit)

    def once(self, name: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` gives, worked out once for this snapshot."""
        with self._computing.setdefault(name, threading.Lock()):
            if name not in self._cache:
                self._cache[name] = compute()
            return self._cache[name]  # type: ignore[no-any-return]

    def pruned(self, ids: Iterable[str | None]) -> set[str]:
        """Those of these runs, or spans outside any, that lineage still names and that cannot be opened."""
        wanted = pl.Series(list(ids), dtype=pl.String)
        return set(self._pruned().filter(self._pruned().is_in(wanted.implode())))

    def holding(self, run_id: str) -> "Snapshot":
        folder = reruns.holding(self.path, run_id)
        return self if folder is None else self.inner(folder)

    def inner(self, folder: Path) -> "Snapshot":
        """The store of one experiment or blame."""
        return self.once(("inner", folder), lambda: Snapshot(Store(folder, self._rules)))

    def is_withdrawn(self) -> bool:
        """Whether a forget or prune has run since it was taken, or a segment that it reads is deleted."""
        if not self._withdrawn:
            inner = [one for one in list(self._cache.values()) if isinstance(one, Snapshot)]
            if self._has_lost_spans() or any(one.is_withdrawn() for one in inner):
                self._withdrawn = True
        return self._withdrawn

    def same_as(self, other: "Snapshot") -> bool:
        return self._analysis is other._analysis and self._experiments == other._experiments

    def interrupt(self) -> None:
        """Makes the query that another thread is running fail."""
        self._analysis.db.interrupt()

    def _has_lost_spans(self) -> bool:
        if not all(map(os.path.exists, self._segments)):
            return True
        try:
            return _removals(self.path) != self._removals
        except MechtraceError:  # nothing can be removed from a store in that state
            return False

    def _pruned(self) -> pl.Series:
        return self.once("pruned", lambda: self.query(_PRUNED, audit=False)["id"])

    def _current(self) -> Analysis:
        return self._analysis

    def _summarise(self, question: Callable[[Analysis], T]) -> T:
        return self._ask(question)


def _removals(store: Path) -> object:
    try:
        manifest = Manifest.load(store)
    except OSError as error:
        raise MechtraceError(f"cannot use the store: {error}") from None
    return manifest.forgotten, manifest.pruned
