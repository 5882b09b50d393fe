"""Finds segments that are no longer as they were written, and says what is lost with them."""

import errno
import functools
import zlib
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mechtrace_attribution._store.manifest import SEGMENTS, Checksum, Manifest
from mechtrace_attribution._store.schema import SCHEMA

SET_ASIDE = "set-aside"
# Up to this size, a store is checked byte for byte when a process first opens it.
_SMALL_STORE = 64 * 2**20


def checksum_of(path: Path, spans: pa.Table) -> Checksum:
    times = pc.min_max(pa.chunked_array(spans["start_ns"].chunks + spans["end_ns"].chunks, pa.int64()))
    data = path.read_bytes()
    first, last = times["min"].as_py() or 0, times["max"].as_py() or 0
    return Checksum(len(data), zlib.crc32(data), path.stat().st_mtime_ns, first, last)


def damaged(store: Path, manifest: Manifest, *, thorough: bool = False) -> list[str]:
    """Unless `thorough`, a large store's segments are trusted while their size and date are unchanged."""
    trusting = not thorough and sum(checksum.size for checksum in manifest.seals.values()) > _SMALL_STORE
    if thorough:
        _checksum_now.cache_clear()
    return [name for name in manifest.segments if not is_whole(store, manifest, name, trusting=trusting)]


def is_whole(store: Path, manifest: Manifest, name: str, *, trusting: bool = False) -> bool:
    """Of a live or lost segment. If it is, its checksum in `manifest` is brought up to date."""
    path, checksum = store / SEGMENTS / name, manifest.seals.get(name)
    try:
        stat = path.stat()
        if (
            trusting
            and checksum
            and (checksum.size, checksum.modified_ns) == (stat.st_size, stat.st_mtime_ns)
        ):
            return True
        checksum = _checksum_now(path, checksum, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EIO):
            raise
        return False
    if checksum:
        manifest.seals[name] = checksum
    return checksum is not None


def lose(manifest: Manifest, name: str) -> None:
    manifest.lost[name] = manifest.segments.pop(name)


def notices(manifest: Manifest) -> list[str]:
    """What a user must be told of each lost segment."""
    return [
        f"Segment {name} is damaged or missing, so its {spans:,} span{'s' * (spans != 1)}"
        f"{f' from {_day(first)} to {_day(last)} UTC' if name in manifest.seals else ''} cannot be read, "
        f"and findings that they could have changed are missing. A damaged file is kept in {SET_ASIDE}/. "
        f"To fix the store, put a good copy in its {SEGMENTS}/."
        for (name, spans), (first, last) in zip(manifest.lost.items(), manifest.lost_times(), strict=True)
    ]


@functools.lru_cache(maxsize=4096)
def _checksum_now(
    path: Path, checksum: Checksum | None, size: int, modified_ns: int, changed_ns: int
) -> Checksum | None:
    """None if the file is damaged. It is read again only when its size or a date changes."""
    data = path.read_bytes()
    if checksum:
        same = (len(data), zlib.crc32(data)) == (checksum.size, checksum.crc32)
        return checksum._replace(modified_ns=modified_ns) if same else None
    try:
        spans = pq.ParquetFile(pa.BufferReader(data)).read().cast(SCHEMA)
        spans.validate(full=True)
    except (OSError, ValueError, TypeError, NotImplementedError):
        return None
    return checksum_of(path, spans)


def _day(nanoseconds: int) -> str:
    return f"{datetime.fromtimestamp(max(nanoseconds, 0) // 10**9, UTC):%Y-%m-%d %H:%M}"
