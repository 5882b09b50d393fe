"""Unpacks a file of concatenated Zstandard frames, to which its agent may still be adding one."""

import functools
import io
from collections.abc import Callable
from pathlib import Path

import zstandard

from mechtrace_attribution._importers.job import Job

MAGIC = b"\x28\xb5\x2f\xfd"
MAX_UNPACKED = 256 * 2**20
_CHUNK = 2**10  # unpacks to at most 32 MiB
_SMALLEST_FRAME = 8
_TOO_LARGE = (
    f"over the limit of {MAX_UNPACKED // 2**20} MiB for a compressed log, unpacked; run `zstd -d` on it"
)


def unpacked(path: Path, job: Job) -> io.BytesIO:
    if path.stat().st_size > MAX_UNPACKED:
        job.report(path, None, _TOO_LARGE)
        return io.BytesIO()
    return unpacked_bytes(path.read_bytes(), functools.partial(job.report, path, None))


def unpacked_bytes(packed: bytes, report: Callable[[str], None]) -> io.BytesIO:
    """Keeps each whole frame. A damaged one is reported, and a torn last one is not."""
    decompressor, out, at = zstandard.ZstdDecompressor(), io.BytesIO(), 0
    while 0 <= at <= len(packed) - _SMALLEST_FRAME:
        frame, start, kept = decompressor.decompressobj(), at, out.tell()
        try:
            while not frame.eof and (chunk := packed[at : at + _CHUNK]):
                out.write(frame.decompress(chunk))
                at += len(chunk) - len(frame.unused_data)
                if out.tell() > MAX_UNPACKED:
                    report(_TOO_LARGE)
                    return io.BytesIO()
        except zstandard.ZstdError:
            report(f"the zstd frame at byte {start:,} is damaged")
            at = packed.find(MAGIC, max(at, start + 1))
        if not frame.eof:
            out.truncate(out.seek(kept))
    out.seek(0)
    return out
