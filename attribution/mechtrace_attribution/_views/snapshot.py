"""A store as it was at one moment, so that a page need not wait for an audit of spans that came since."""

import threading
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from mechtrace_attribution._api import Store
from mechtrace_attribution._audit.database import FAILURES
from mechtrace_attribution._audit.inputs import removals_of
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._judges import overruling
from mechtrace_attribution._queries import run_detail, scopes
from mechtrace_attribution._store import reruns
from mechtrace_attribution._store.manifest import Manifest

T = TypeVar("T")

# A span outside any run is known by its own id.
_PRUNED = """
SELECT run_id AS id FROM _runs WHERE pruned
UNION ALL SELECT span_id FROM _spans WHERE detail < 0 AND pruned AND run_id IS NULL
"""


class Snapshot(Store):
    def __init__(self, store: Store) -> None:
        self.path, self._rules = store.path, store._rules
        self._results: Results = store._current()
        self._withdrawn = False
        self._experiments = reruns.results(store.path, reruns.EXPERIMENTS)
        self._cache: dict[Hashable, Any] = {}
        self._computing: dict[Hashable, threading.Lock] = {}

    def query(self, sql: str, parameters: dict[str, Any] | None = None) -> pl.DataFrame:
        return self._ask(Results.query, sql, parameters)

    def analyse(self) -> None:
        self._ask(Results.analyse)

    def extent(self, run_id: str | None) -> dict[str, int]:
        return self._ask(run_detail.extent, run_id)

    def findings_in(self, run_id: str) -> pl.DataFrame:
        return self._ask(run_detail.findings, run_id)

    def unknown_scope(self, scope: str | None) -> str | None:
        return self._ask(scopes.unknown, scope)

    def is_overruled(self, finding_id: str) -> bool:
        return self._ask(overruling.is_overruled, finding_id)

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

    def removals(self) -> object:
        """Changes with each forget and prune."""
        return self._results.inputs.removals

    def is_withdrawn(self) -> bool:
        """Whether a forget or prune has run since it was taken, or one of its files is gone or damaged."""
        if not self._withdrawn:
            inner = [one for one in list(self._cache.values()) if isinstance(one, Snapshot)]
            if self._has_lost_spans() or any(one.is_withdrawn() for one in inner):
                self._withdrawn = True
        return self._withdrawn

    def same_as(self, other: "Snapshot") -> bool:
        return self._results is other._results and self._experiments == other._experiments

    def _has_lost_spans(self) -> bool:
        if self._results.is_unusable():
            return True
        try:
            return removals_of(Manifest.load(self.path)) != self._results.inputs.removals
        except (MechtraceError, OSError):  # nothing can be removed from a store in that state
            return False

    def _pruned(self) -> pl.Series:
        return self.once("pruned", lambda: self.query(_PRUNED)["id"])

    def _judge_for_audit(self, scope: str | None) -> None:
        """A page uses the judgements that are stored."""

    def _current(self) -> Results:
        return self._results

    def _ask(self, question: Callable[..., T], *arguments: Any) -> T:
        """A snapshot cannot move on to other files, so damage withdraws it."""
        return self._results.ask(question, *arguments)


def on_snapshot(store: Store, question: Callable[[Snapshot], T]) -> T:
    """What `question` makes of one snapshot, or of a second if the first is withdrawn and fails."""
    snapshot = Snapshot(store)
    try:
        return question(snapshot)
    except FAILURES:
        if not snapshot.is_withdrawn():
            raise
    return question(Snapshot(store))
