"""A temporary stand-in for a store that cannot be written to, so that its inbox can still be ingested.

It links to the store's files. An ingest changes no file in place, so it replaces and deletes only links.
"""

import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mechtrace._interface import CATALOGUES_FOLDER as CATALOGUES
from mechtrace._interface import FORMAT_FILE, INBOX
from mechtrace_attribution._store.ids import IDS
from mechtrace_attribution._store.manifest import MANIFEST, SEGMENTS, Manifest


class _Shadow(NamedTuple):
    state: object
    manifest: Manifest
    folder: "tempfile.TemporaryDirectory[str]"  # deleted with this object, or at exit


# By store, its last two: a reader may still be using the one before.
_shadows: dict[Path, list[_Shadow]] = {}
_lock = threading.Lock()


def ingested(store: Path, state: object, ingest: Callable[[Path], Manifest]) -> Manifest:
    """What `ingest` makes of a shadow of the store. The shadow is used again while `state` is the same."""
    with _lock:
        kept = _shadows.setdefault(store, [])
        if not kept or kept[-1].state != state:
            folder = tempfile.TemporaryDirectory(prefix="mechtrace-")
            try:
                manifest = ingest(_linked(store.absolute(), Path(folder.name)))
            except BaseException:
                folder.cleanup()
                raise
            manifest.shadow = Path(folder.name)
            kept.append(_Shadow(state, manifest, folder))
            if len(kept) > 2:
                kept.pop(0).folder.cleanup()
        return kept[-1].manifest


def _linked(store: Path, shadow: Path) -> Path:
    for folder in (INBOX, SEGMENTS, IDS, CATALOGUES):
        (shadow / folder).mkdir()
        for path in (store / folder).glob("*"):
            (shadow / folder / path.name).symlink_to(path)
    for path in (store / FORMAT_FILE, *store.glob("*.parquet")):
        (shadow / path.name).symlink_to(path)
    if (store / MANIFEST).exists():
        shutil.copyfile(store / MANIFEST, shadow / MANIFEST)
    return shadow
