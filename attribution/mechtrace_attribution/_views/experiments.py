"""A store's experiments and blame verdicts."""

import functools
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._results import Experiment, Verdict
from mechtrace_attribution._store import reruns
from mechtrace_attribution._views.snapshot import Snapshot

T = TypeVar("T")


class Blame(NamedTuple):
    verdict: Verdict
    scope: str | None  # of the run


def experiment_ids(store: Snapshot) -> list[str]:
    """Newest first."""
    return [path.parent.name for path in reversed(reruns.results(store.path, reruns.EXPERIMENTS))]


def blame_ids(store: Snapshot) -> list[str]:
    return [path.parent.name for path in reversed(reruns.blames(store.path))]


def experiment(store: Snapshot, name: str) -> Experiment:
    if name not in experiment_ids(store):
        raise MechtraceError(f"no finished experiment has the id {name!r}")
    return _saved(_experiment, store.path / reruns.EXPERIMENTS / name)


def blame(store: Snapshot, name: str) -> Blame:
    folders = {path.parent.name: path.parent for path in reruns.blames(store.path)}
    if name not in folders:
        raise MechtraceError(f"no blame verdict has the id {name!r}")
    return _saved(_blame, folders[name])


def findings_of(store: Snapshot, name: str) -> list[str]:
    """The ids of those that a blame confirmed or gave rise to."""
    return store.query(
        "SELECT DISTINCT id FROM _confirmations WHERE blame = $name ORDER BY id", {"name": name}
    )["id"].to_list()


def began(name: str) -> datetime | None:
    """In UTC; unknown if the folder was renamed."""
    try:
        return datetime.strptime(name[:15], "%Y%m%d-%H%M%S")
    except ValueError:
        return None


def _saved(read: Callable[[Path, int], T], folder: Path) -> T:
    """A saved result outlives snapshots, so it is kept for as long as its file is unchanged."""
    return read(folder, (folder / reruns.RESULT).stat().st_mtime_ns)


@functools.lru_cache(64)
def _experiment(folder: Path, saved_ns: int) -> Experiment:
    return Experiment._from_saved(folder, reruns.load_result(folder / reruns.RESULT))


@functools.lru_cache(256)
def _blame(folder: Path, saved_ns: int) -> Blame:
    saved = reruns.load_result(folder / reruns.RESULT)
    return Blame(Verdict._from_saved(folder, saved), saved["scope"])
