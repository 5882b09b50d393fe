"""Keeps the analysis in the store's derived/ folder, or in a temporary one if it cannot be kept there."""

import contextlib
import dataclasses
import logging
import os
import shutil
import zlib
from pathlib import Path

from mechtrace._interface import follow, make_folder
from mechtrace_attribution._audit.database import FAILURES, StepError
from mechtrace_attribution._audit.index import Index
from mechtrace_attribution._audit.inputs import Inputs, digest, removals_of
from mechtrace_attribution._audit.stages import pipeline
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.locks import lock
from mechtrace_attribution._store.manifest import Manifest

DERIVED = "derived"

_LOCK = f"{DERIVED}.lock"
_RULES_KEPT = 3  # an analysis is kept for each of the last few settings of the rules
_SLOW_SPANS = 1_000_000

_log = logging.getLogger("mechtrace")


class Outdated(StepError):
    """A `prune` or `forget` has run since the inputs were read."""


def stored(inputs: Inputs) -> Index | None:
    """The stored analysis with these rules, whichever spans it is of."""
    return Index.load(_index_file(inputs, inputs.store / DERIVED), inputs.key)


def updated(inputs: Inputs) -> Index:
    """Brings the stored analysis up to date. It raises OSError if the store cannot be written to."""
    store = inputs.store
    with lock(store, _LOCK):
        # Or this would store again what a forget has just removed.
        if removals_of(Manifest.load(store)) != inputs.removals:
            raise Outdated("the store was pruned while it was being read; try again")
        return _update(inputs, make_folder(store, store / DERIVED))


def updated_elsewhere(inputs: Inputs, folder: Path) -> Index:
    """Makes the analysis in another folder, with links to whatever the store has that is still good."""
    with contextlib.suppress(OSError):
        for path in (inputs.store / DERIVED).iterdir():
            (folder / path.name).symlink_to(path.absolute())
    try:
        return _update(inputs, folder)
    except OSError as error:
        raise StepError(f"the analysis stopped: {error}") from error


def is_whole(index: Index) -> bool:
    try:
        return all(_checksum(index.path(folder)) == index.checksums[folder] for folder in index.folders())
    except OSError:
        return False


def discard_if_damaged(inputs: Inputs) -> None:
    with contextlib.suppress(OSError), lock(inputs.store, _LOCK):
        if (index := stored(inputs)) is not None and not is_whole(index):
            _index_file(inputs, Path(index.root)).unlink()


def drop(store: Path) -> None:
    try:
        with lock(store, _LOCK), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(store / DERIVED)
    except OSError as error:
        raise MechtraceError(f"cannot delete the stored analysis: {error}") from None


def _update(inputs: Inputs, root: Path) -> Index:
    file = _index_file(inputs, root)
    own = Index.load(file, inputs.key)
    if own is not None and own.is_of(inputs):
        return own
    try:
        before = own or next(iter(_indexes(root, inputs.key).values()), None)
        index = None
        # It is only a cache: whatever is wrong with its files, they can be made again.
        with contextlib.suppress(*FAILURES):
            index = before and pipeline.update(inputs, before, same_rules=before is own)
        if index is None:
            if inputs.spans >= _SLOW_SPANS:
                _log.warning("Analysing all %s spans. From then on, only what changes.", f"{inputs.spans:,}")
            index = pipeline.update(inputs, Index(str(root)))
        return _commit(inputs.store, index, own, file)
    finally:
        _sweep(root, inputs.key)  # also after a failure: on a full disk, the writers need the room


def _commit(store: Path, index: Index, before: Index | None, file: Path) -> Index:
    folders = index.folders()
    checksums = {name: index.checksums.get(name) or _checksum(index.path(name)) for name in folders}
    replaced = [name for name in before.folders() if name not in folders] if before else []
    for name in set(folders) - index.checksums.keys():
        for path in (Path(index.path(name)), *Path(index.path(name)).iterdir()):
            follow(store, path)  # DuckDB makes its files by the umask
    index = dataclasses.replace(index, checksums=checksums, replaced=replaced)
    draft = file.with_name(f"draft-{os.urandom(6).hex()}")
    index.save(draft)
    follow(store, draft)
    draft.replace(file)
    return index


def _sweep(root: Path, key: str) -> None:
    """Deletes all that the latest indexes do not name. A Spark audit deletes its own folder."""
    wanted = set()
    for path, index in list(_indexes(root, key).items())[:_RULES_KEPT]:
        wanted |= {path.name, *index.folders(), *index.replaced}
    for path in root.iterdir():
        if path.name not in wanted and not path.name.startswith("spark-"):
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _indexes(root: Path, key: str) -> dict[Path, Index]:
    """The newest first."""
    found = {path: index for path in root.glob("index-*") if (index := Index.load(path, key))}
    return dict(sorted(found.items(), key=lambda one: -one[0].stat().st_mtime_ns))


def _index_file(inputs: Inputs, root: Path) -> Path:
    return root / f"index-{digest(inputs.rules.numbers)}.parquet"


def _checksum(folder: str) -> int:
    checksum = 0
    for path in sorted(Path(folder).iterdir()):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return checksum
