"""A store to audit: a folder, or a copy of one at a URL."""

import contextlib
import logging
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._interface import CATALOGUES_FOLDER as CATALOGUES
from mechtrace._interface import FILE_NAME as MAPPING
from mechtrace._interface import FORMAT_FILE, INBOX, SUFFIX, check_format, store_path
from mechtrace_attribution import _triage
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import damage, judgements, reruns
from mechtrace_attribution._store.ingest import up_to_date
from mechtrace_attribution._store.manifest import MANIFEST, SEGMENTS, Manifest

_SMALL_FILES = (
    FORMAT_FILE,
    MANIFEST,
    MAPPING,
    _triage.FILE,
    judgements.FILE,
    f"{CATALOGUES}/*",
    f"{reruns.BLAME}/*/{reruns.RESULT}",
)

_log = logging.getLogger("mechtrace")


class Source(NamedTuple):
    address: str
    folder: Path  # with all that the audit reads but the segments
    manifest: Manifest
    segments: list[str]


def is_url(address: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9]+://", address))


def filesystem_of(address: str) -> Any:
    import fsspec

    try:
        return fsspec.core.url_to_fs(address, use_listings_cache=False)[0] if is_url(address) else None
    except (ValueError, ImportError) as error:
        raise MechtraceError(f"cannot use {address}: {error}") from None


@contextlib.contextmanager
def opened(store: str | None) -> Iterator[Source]:
    if store is None or not is_url(store):
        folder = store_path(store)
        manifest = up_to_date(folder)
        yield Source(str(folder), folder, manifest, [str(path) for path in manifest.paths(folder)])
        return
    with tempfile.TemporaryDirectory(prefix="mechtrace-") as copy:
        yield _fetched(store.rstrip("/"), Path(copy))


def _fetched(url: str, folder: Path) -> Source:
    """Nothing at a URL can be locked, so it is only read, and its inbox is not ingested."""
    files = filesystem_of(url)
    if not files.exists(f"{url}/{FORMAT_FILE}"):
        raise MechtraceError(f"there is no store at {url}, or no permission to read it")
    for pattern in _SMALL_FILES:
        for found in files.glob(f"{url}/{pattern}"):
            path = folder.joinpath(*found.split("/")[-1 - pattern.count("/") :])
            path.parent.mkdir(parents=True, exist_ok=True)
            files.get_file(found, str(path))
    check_format(folder)
    manifest = Manifest.load(folder)
    for notice in damage.notices(manifest):
        _log.warning("%s", notice)
    inbox = files.glob(f"{url}/{INBOX}/*{SUFFIX}", detail=True)
    if any(file["size"] > manifest.folded.get(Path(name).name, 0) for name, file in inbox.items()):
        _log.warning("Spans in %s/%s are left out. Open the store once before you copy it.", url, INBOX)
    return Source(url, folder, manifest, [f"{url}/{SEGMENTS}/{name}" for name in manifest.segments])
