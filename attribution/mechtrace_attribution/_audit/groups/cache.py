"""Keeps each group's spans and results in the store's derived/ folder, and brings them up to date."""

import contextlib
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import polars as pl

from mechtrace._interface import ToolMap, follow, make_folder
from mechtrace_attribution._audit.database import FAILURES, Database, Rules, StepError
from mechtrace_attribution._audit.groups import dealing, gather, job
from mechtrace_attribution._audit.groups.changes import Changes
from mechtrace_attribution._audit.groups.index import Index
from mechtrace_attribution._audit.groups.job import Extent, Job
from mechtrace_attribution._audit.mapped import mapping_of
from mechtrace_attribution._store import reruns
from mechtrace_attribution._store.locks import lock
from mechtrace_attribution._store.manifest import Manifest

T = TypeVar("T")

DERIVED = "derived"
LARGE_SPANS = 300_000

_SLOW_SPANS = 1_000_000
_MOST_WORKERS = 8
# DuckDB spills to the temporary folder past this.
_MEMORY = "1500MB"

_log = logging.getLogger("mechtrace")


def is_large(manifest: Manifest) -> bool:
    return sum(manifest.segments.values()) >= LARGE_SPANS


def answer(store: Path, manifest: Manifest, rules: Rules, question: Callable[[Database], T]) -> T:
    """`question` may read the tables of the steps across scopes."""
    with _folder(store) as root:
        # While this waited for the lock, another process may have brought in newer segments.
        home = manifest.shadow or store
        cache = _Cache(home, Manifest.load(home), root, rules, mapping_of(store))
        return cache.answer(question, reruns.results(store, reruns.BLAME))


@contextlib.contextmanager
def _folder(store: Path) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock(store, f"{DERIVED}.lock"))
            root = make_folder(store, store / DERIVED)
            stack.callback(_follow_all, store, root)
        except OSError as error:
            _log.warning("This audit cannot be kept for the next: %s", error)
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mechtrace-")))
        yield root


def _follow_all(store: Path, root: Path) -> None:
    """DuckDB and Polars make their files by the umask."""
    for parent, folders, files in os.walk(root):
        for name in folders + files:
            follow(store, Path(parent, name))


class _Cache:
    def __init__(self, store: Path, manifest: Manifest, root: Path, rules: Rules, tools: ToolMap) -> None:
        self._store, self._root, self._rules, self._tools = store, root, rules, tools
        self._segments, self._spans = manifest.paths(store), sum(manifest.segments.values())
        self._dealer = dealing.Dealer(str(root), dealing.GROUP_SPANS)
        self._gaps = manifest.lost_times()
        inputs = (job.code_digest(), rules, tools, self._gaps, manifest.forgotten, manifest.pruned)
        self._key = hashlib.sha256(repr(inputs).encode()).hexdigest()

    def answer(self, question: Callable[[Database], T], blames: Sequence[Path]) -> T:
        def ask(index: Index) -> T:
            tables = self._database()
            with tables.db:
                gather.gather(tables, str(self._root), index.places, blames)
                return question(tables)

        index = Index.load(self._root, self._key)
        # It is only a cache: whatever is wrong with its files, they can be made again.
        with contextlib.suppress(*FAILURES, OSError):
            if index.spans and (updated := self._updated(index)):
                return ask(updated)
        try:
            return ask(self._rebuilt())
        except (*FAILURES, OSError) as error:
            with contextlib.suppress(OSError):
                self._clear()  # on a full disk, the writers need the room
            raise StepError(f"the audit stopped: {error}") from error

    def _rebuilt(self) -> Index:
        if self._spans >= _SLOW_SPANS:
            _log.warning("Auditing all %s spans. The next audit does only what changed.", f"{self._spans:,}")
        self._clear()
        places, extent = self._dealer.deal_all(self._database(), self._segments, self._tools)
        return self._commit(Index(self._key).places, places, extent)

    def _updated(self, index: Index) -> Index | None:
        if index.segments == [path.name for path in self._segments]:
            return index
        self._sweep(index)
        tables = self._database()
        with tables.db:
            changes = Changes(tables, self._dealer, index)
            if (extent := changes.find(self._segments, self._spans, self._tools)) is None:
                return None
            dirty, places = changes.deal(extent)
        live = pl.col("live") & ~pl.col("home").is_in(dirty.implode())
        kept = index.places.with_columns(live).filter(pl.col("live").any().over("part"))
        return self._commit(kept, places, extent)

    def _commit(self, kept: pl.DataFrame, places: pl.DataFrame, extent: Extent) -> Index:
        _run_all(job.jobs(str(self._root), places, self._rules, self._gaps, extent))
        names = [path.name for path in self._segments]
        index = Index(
            self._key, names, self._spans, extent, pl.concat([kept, places.with_columns(live=True)])
        )
        index.save(self._root)
        self._sweep(index)
        return index

    def _database(self) -> Database:
        return Database(self._rules, self._gaps, self._store, memory_limit=_MEMORY)

    def _clear(self) -> None:
        Index.drop(self._root)
        self._sweep(Index(self._key))

    def _sweep(self, index: Index) -> None:
        wanted = {Path(job.folder(str(self._root), part)) for part in index.places["part"].unique()}
        for path in set(self._root.glob("part-*")) - wanted:
            shutil.rmtree(path)


def _run_all(jobs: list[Job]) -> None:
    """DuckDB makes poor use of cores on one small group, so several are audited side by side."""
    ordinary = [one for one in jobs if one.spans <= 3 * dealing.GROUP_SPANS]
    for one in jobs:
        if one not in ordinary:
            one.run()
    cores = os.cpu_count() or 1
    workers = max(min(cores, len(ordinary), _MOST_WORKERS), 1)
    pool = ThreadPoolExecutor(workers)
    try:
        list(pool.map(lambda one: one.run(threads=cores // workers, memory_limit=_MEMORY), ordinary))
    finally:
        pool.shutdown(cancel_futures=True)
