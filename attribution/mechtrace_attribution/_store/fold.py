"""Folds the inbox into segments, under the store's lock.

Segments are written first, then the manifest with the inbox offsets they cover, and only then are
files deleted. A kill at any point leaves either the old state or the new one.
"""

import contextlib
import logging
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from filelock import FileLock
from google.protobuf.message import DecodeError

from mechtrace._inbox import FORMAT_FILE, INBOX, SUFFIX, check_format, create_store, writer_is_gone
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.frames import read_frames
from mechtrace_attribution._store.manifest import MANIFEST, SEGMENTS, Manifest
from mechtrace_attribution._store.rows import Row, rows_of
from mechtrace_attribution._store.schema import SCHEMA
from mechtrace_attribution._store.segments import add_spans, merge_small

SET_ASIDE = "set-aside"
_SEGMENT_SPANS = 100_000
_SEGMENT_BYTES = 128 * 2**20
_READER_GRACE_SECONDS = 600

_log = logging.getLogger("mechtrace")


def ensure_store(store: Path) -> None:
    try:
        create_store(store)
    except OSError as error:
        raise MechtraceError(f"cannot use the store: {error}") from None


def up_to_date(store: Path) -> Manifest:
    """The manifest, with all that the inbox held folded in. A store with nothing new is not written to."""
    with _usable(store):
        # In this order: a file that another reader folds meanwhile is then in the manifest.
        sizes = {path.name: _size(path) for path in _inbox_files(store)}
        manifest = Manifest.load(store)
        if any(size > manifest.folded.get(name, 0) for name, size in sizes.items()):
            with FileLock(store / "lock"):
                manifest = _Fold(store).run()
    return manifest


@contextlib.contextmanager
def locked(store: Path) -> Iterator[Manifest]:
    """Holds the store's lock, with the inbox folded in. Changes count once the caller saves the manifest."""
    with _usable(store), FileLock(store / "lock"):
        yield _Fold(store).run()


@contextlib.contextmanager
def _usable(store: Path) -> Iterator[None]:
    try:
        if not (store / FORMAT_FILE).is_file():
            raise MechtraceError(
                f"there is no store at {store}. Trace an agent with mt.init(), run `mechtrace import` "
                "or `mechtrace demo`, or name another folder with --store"
            )
        check_format(store)
        yield
    except OSError as error:
        raise MechtraceError(f"cannot use the store: {error}") from None


class _Fold:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._manifest = Manifest.load(store)
        self._rows: list[Row] = []
        self._bytes = 0

    def run(self) -> Manifest:
        if not (self._store / MANIFEST).exists():
            self._manifest.save(self._store)
        self._sweep()
        finished = [path for path in _inbox_files(self._store) if self._read(path)]
        self._commit()
        for path in finished:
            if _size(path) > self._manifest.folded.get(path.name, 0):
                self._set_aside(path, "ends in a torn frame")
            path.unlink()
        return self._manifest

    def _read(self, path: Path) -> bool:
        """Takes in the file's new frames. True if its writer had finished with it before that."""
        finished = _size(path) > 0 and writer_is_gone(path)
        damaged = False
        for payload, offset in read_frames(path, self._manifest.folded.get(path.name, 0)):
            try:
                self._rows += rows_of(payload, self._store)
                damaged |= not payload
            except DecodeError:
                damaged = True
            self._bytes += len(payload)
            self._manifest.folded[path.name] = offset
            if len(self._rows) >= _SEGMENT_SPANS or self._bytes >= _SEGMENT_BYTES:
                self._commit()
        if damaged:
            self._set_aside(path, "has a damaged frame")
        return finished

    def _commit(self) -> None:
        table = pa.Table.from_struct_array(pa.array(self._rows, pa.struct(SCHEMA)))
        if self._manifest.forgotten:
            from mechtrace_attribution._store import forgotten

            table = forgotten.without_forgotten(self._store, self._manifest, table)
        add_spans(self._store, self._manifest, table)
        merge_small(self._store, self._manifest)
        self._manifest.save(self._store)
        self._rows, self._bytes = [], 0

    def _sweep(self) -> None:
        """Removes what an interrupted fold left, and replaced segments that no reader can still want."""
        manifest, now = self._manifest, time.time()
        manifest.retired = {n: at for n, at in manifest.retired.items() if now - at < _READER_GRACE_SECONDS}
        for path in (self._store / SEGMENTS).glob("*.parquet"):
            if path.name not in manifest.segments and path.name not in manifest.retired:
                path.unlink()
        present = {path.name for path in _inbox_files(self._store)}
        manifest.folded = {name: offset for name, offset in manifest.folded.items() if name in present}

    def _set_aside(self, path: Path, why: str) -> None:
        folder = self._store / SET_ASIDE
        folder.mkdir(exist_ok=True)
        shutil.copyfile(path, folder / path.name)
        _log.warning("An inbox file %s. Its whole frames were read, and a copy is in %s.", why, folder)


def _inbox_files(store: Path) -> list[Path]:
    return sorted((store / INBOX).glob(f"*{SUFFIX}"))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # another reader has just folded it
        return 0
