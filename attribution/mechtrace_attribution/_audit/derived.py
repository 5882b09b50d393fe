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
from mechtrace_attribution._audit.index import Index, names_of
from mechtrace_attribution._audit.inputs import Inputs, digest, removals_of
from mechtrace_attribution._audit.stages import pipeline
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.locks import lock
from mechtrace_attribution._store.manifest import Manifest

DERIVED = "derived"

_LOCK = f"{DERIVED}.lock"
# How the names in that folder begin. The first release had `part-`, and a Spark audit deletes its own.
_OWN = ("index", "draft-", "facts-", "bucket-", "totals-", "partitions-", "part-")
_RULES_KEPT = 3  # an analysis is kept for each of the last few settings of the rules
_SLOW_SPANS = 1_000_000

_log = logging.getLogger("mechtrace")


class Outdated(StepError):
    """A `prune` or `forget` has run since the inputs were read."""


def current(inputs: Inputs) -> Index | None:
    """The stored analysis, if it is of these inputs and its files are whole."""
    index = Index.load(_index_file(inputs, inputs.store / DERIVED), inputs.key)
    return index if index is not None and index.is_of(inputs) and is_whole(index) else None


def updated(inputs: Inputs) -> Index | None:
    """Brings the stored analysis up to date, or gives None if it is already of later spans than these.

    It raises OSError if the store cannot be written to.
    """
    store = inputs.store
    with lock(store, _LOCK):
        manifest = Manifest.load(store)
        # Or this would store again what a forget has just removed.
        if removals_of(manifest) != inputs.removals:
            raise Outdated("the store was pruned while it was being read; try again")
        root = make_folder(store, store / DERIVED)
        own = Index.load(_index_file(inputs, root), inputs.key)
        if own is not None and names_of(inputs) != own.segments == list(manifest.segments):
            return None
        return _update(inputs, root)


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


def drop(store: Path) -> None:
    root = store / DERIVED
    try:
        with lock(store, _LOCK), contextlib.suppress(FileNotFoundError):
            if root.is_symlink():  # the folder that it leads to may hold other things
                for path in root.iterdir():
                    if path.name.startswith((*_OWN, "spark-")):
                        _remove(path)
            else:
                shutil.rmtree(root)
    except OSError as error:
        raise MechtraceError(f"cannot delete the stored analysis: {error}") from None


def _update(inputs: Inputs, root: Path) -> Index:
    file = _index_file(inputs, root)
    own = Index.load(file, inputs.key)
    before = next(filter(is_whole, filter(None, [own, *_indexes(root, inputs.key).values()])), None)
    if before is not None and before is own and own.is_of(inputs):
        return own
    try:
        index = None if before is None else _continued(inputs, before, same_rules=before is own)
        if index is None:
            if inputs.spans >= _SLOW_SPANS:
                _log.warning("Analysing all %s spans. From then on, only what changes.", f"{inputs.spans:,}")
            index = pipeline.update(inputs, Index(str(root)))
        return _commit(inputs.store, index, own, file)
    finally:
        _sweep(root, inputs.key)  # also after a failure: on a full disk, the writers need the room


def _continued(inputs: Inputs, before: Index, *, same_rules: bool) -> Index | None:
    """None if that fails: an earlier analysis must never keep a store from being read."""
    try:
        return pipeline.update(inputs, before, same_rules=same_rules)
    except FAILURES as error:
        _log.warning("The stored analysis could not be updated, and is made again: %s", error)
        return None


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
    """Deletes what the latest indexes do not name."""
    wanted = set()
    for path, index in list(_indexes(root, key).items())[:_RULES_KEPT]:
        wanted |= {path.name, *index.folders(), *index.replaced}
    for path in root.iterdir():
        if path.name.startswith(_OWN) and path.name not in wanted:
            with contextlib.suppress(OSError):
                _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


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
