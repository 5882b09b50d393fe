"""Ingests the inbox into segments, under the store's lock.

Segments are written first, then the manifest with the inbox offsets they cover, and only then are
files deleted. A kill at any point leaves either the old state or the new one.
"""

import contextlib
import errno
import logging
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import (
    FORMAT_FILE,
    INBOX,
    SUFFIX,
    check_format,
    create_store,
    make_file,
    make_folder,
    writer_is_gone,
)
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import damage, forgotten, ids, shadow, unfinished
from mechtrace_attribution._store.damage import SET_ASIDE
from mechtrace_attribution._store.frames import read_frames
from mechtrace_attribution._store.locks import lock
from mechtrace_attribution._store.manifest import MANIFEST, SEGMENTS, Manifest
from mechtrace_attribution._store.rows import table_of
from mechtrace_attribution._store.segments import add_spans, merge_small, read_segment

_BATCH_BYTES = 4 * 2**20
_SEGMENT_SPANS = 100_000
_SEGMENT_BYTES = 128 * 2**20
_READER_GRACE_SECONDS = 600
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_log = logging.getLogger("mechtrace")


def ensure_store(store: Path) -> None:
    try:
        create_store(store)
    except OSError as error:
        raise MechtraceError(f"cannot use the store: {error}") from None


def up_to_date(store: Path, *, quiet: bool = False) -> Manifest:
    """The manifest, with all that the inbox held ingested. A store with nothing new is not written to.

    It warns of each lost segment, or if `quiet` only of those that this call found.
    """
    return _current(store, thorough=False, quiet=quiet)


def verified(store: Path) -> Manifest:
    """For after a read error: `up_to_date`, with every byte of every segment checked."""
    return _current(store, thorough=True, quiet=True)


@contextlib.contextmanager
def locked(store: Path) -> Iterator[Manifest]:
    """Holds the store's lock, with the inbox ingested. Changes count once the caller saves the manifest."""
    with _usable(store), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(lock(store))
            manifest = _Ingest(store).run(thorough=True)
        except OSError as error:
            if error.errno in _READ_ONLY:
                raise MechtraceError(f"cannot use the store: {store} is read-only ({error})") from None
            raise
        for notice in damage.notices(manifest):
            _log.warning("%s", notice)
        yield manifest


def _current(store: Path, *, thorough: bool, quiet: bool) -> Manifest:
    with _usable(store):
        # In this order: a file that another reader ingests meanwhile is then in the manifest.
        sizes = {path.name: _size(path) for path in _inbox_files(store)}
        manifest = Manifest.load(store)
        told = set(damage.notices(manifest) if quiet else ())
        waiting = sum(max(size - manifest.folded.get(name, 0), 0) for name, size in sizes.items())
        broken = damage.damaged(store, manifest, thorough=thorough)
        if waiting or broken or any((store / SEGMENTS / name).exists() for name in manifest.lost):
            try:
                with lock(store):
                    manifest = _Ingest(store).run(thorough=thorough)
            except OSError as error:
                if error.errno not in _READ_ONLY:
                    raise
                manifest = _read_only(store, manifest, sizes, waiting, broken)
    for notice in damage.notices(manifest):
        if notice not in told:
            _log.warning("%s", notice)
    return manifest


def _read_only(
    store: Path, manifest: Manifest, sizes: dict[str, int], waiting: int, broken: list[str]
) -> Manifest:
    state = (list(manifest.segments), sizes, broken)
    try:
        return shadow.ingested(store, state, lambda folder: _Ingest(folder).run(thorough=bool(broken)))
    except OSError as error:
        _log.warning(
            "%s cannot be written to, and a temporary folder would not do (%s). "
            "%s bytes of new spans wait in its inbox, and are left out.",
            *(store, error, f"{waiting:,}"),
        )
    for name in broken:
        damage.lose(manifest, name)
    return manifest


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
        if error.errno in _NO_ROOM:
            raise MechtraceError(
                f"there is no room to write to {store} ({error.strerror}). "
                "Nothing was lost: make room, and try again"
            ) from None
        raise MechtraceError(f"cannot use the store: {error}") from None


class _Ingest:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._manifest = Manifest.load(store)
        # Read since the last commit: frames, the tables that earlier frames became, and damaged files.
        self._payloads: list[bytes] = []
        self._payload_bytes = 0
        self._tables: list[pa.Table] = []
        self._table_bytes = 0
        self._damaged: set[Path] = set()

    def run(self, *, thorough: bool) -> Manifest:
        if not (self._store / MANIFEST).exists():
            self._manifest.save(self._store)
        for name in damage.damaged(self._store, self._manifest, thorough=thorough):
            damage.lose(self._manifest, name)
        self._sweep()
        self._take_back()
        finished = [path for path in _inbox_files(self._store) if self._read(path)]
        self._commit()
        for path in finished:
            if _size(path) > self._manifest.folded.get(path.name, 0):
                self._set_aside(path, "ends in a torn frame")
            path.unlink()
        for name in self._manifest.lost:
            if (path := self._store / SEGMENTS / name).exists():
                path.replace(make_folder(self._store, self._store / SET_ASIDE) / name)
        return self._manifest

    def _read(self, path: Path) -> bool:
        """Takes in the file's new frames. True if its writer had finished with it before that."""
        if not _size(path):  # its writer may not yet have locked it, or given it the store's mode
            return False
        finished = writer_is_gone(path)
        name, folded = path.name, self._manifest.folded
        for payload, offset in read_frames(path, folded.get(name, 0)):
            folded[name] = offset
            if not _is_otlp(payload):
                self._damaged.add(path)
                continue
            self._payloads.append(payload)
            self._payload_bytes += len(payload)
            if self._payload_bytes >= _BATCH_BYTES:
                self._convert()
                if sum(map(len, self._tables)) >= _SEGMENT_SPANS or self._table_bytes >= _SEGMENT_BYTES:
                    self._commit()
        return finished

    def _convert(self) -> None:
        self._tables.append(table_of(b"".join(self._payloads), self._store))
        self._table_bytes += self._payload_bytes
        self._payloads, self._payload_bytes = [], 0

    def _commit(self) -> None:
        for path in self._damaged:
            self._set_aside(path, "has a damaged frame")
        self._convert()
        self._add(pa.concat_tables(self._tables))
        merge_small(self._store, self._manifest)
        self._manifest.save(self._store)
        self._tables, self._table_bytes, self._damaged = [], 0, set()

    def _add(self, table: pa.Table) -> None:
        if self._manifest.forgotten:
            table = forgotten.without_forgotten(self._store, self._manifest, table)
        add_spans(self._store, self._manifest, unfinished.flagged(self._manifest, table))

    def _take_back(self) -> None:
        """A restored segment's spans may since have been sent again. No forget ran while it was lost."""
        for name in list(self._manifest.lost):
            if damage.is_whole(self._store, self._manifest, name):
                add_spans(self._store, self._manifest, read_segment(self._store / SEGMENTS / name))
                del self._manifest.lost[name], self._manifest.seals[name]
                self._manifest.retired[name] = time.time()

    def _sweep(self) -> None:
        """Removes what an interrupted ingest left, and replaced segments that no reader can still want."""
        manifest, now = self._manifest, time.time()
        manifest.retired = {n: at for n, at in manifest.retired.items() if now - at < _READER_GRACE_SECONDS}
        wanted = {*manifest.segments, *manifest.retired, *manifest.lost}
        for path in (self._store / SEGMENTS).glob("*.parquet"):
            if path.name not in wanted:
                path.unlink()
        live = {ids.path_of(self._store, name) for name in manifest.segments}
        for path in set((self._store / ids.IDS).glob("*.u64")) - live:
            path.unlink(missing_ok=True)
        present = {path.name for path in _inbox_files(self._store)}
        manifest.folded = {name: offset for name, offset in manifest.folded.items() if name in present}

    def _set_aside(self, path: Path, why: str) -> None:
        folder = make_folder(self._store, self._store / SET_ASIDE)
        shutil.copyfile(path, make_file(self._store, folder / path.name))
        _log.warning("An inbox file %s. Its whole frames were read, and a copy is in %s.", why, folder)


def _is_otlp(payload: bytes) -> bool:
    try:
        TracesData.FromString(payload)
    except DecodeError:
        return False
    return bool(payload)


def _inbox_files(store: Path) -> list[Path]:
    return sorted((store / INBOX).glob(f"*{SUFFIX}"))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # another reader has just ingested it
        return 0
