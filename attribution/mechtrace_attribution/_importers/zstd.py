"""Unpacks a file of concatenated Zstandard frames, to which its agent may still be adding one."""

import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from mechtrace_attribution._importers.job import Job

MAGIC = b"\x28\xb5\x2f\xfd"
MAX_UNPACKED = 256 * 2**20
_TOO_LARGE = (
    f"over the limit of {MAX_UNPACKED // 2**20} MiB for a compressed log, unpacked; run `zstd -d` on it"
)


def unpacked(path: Path, job: Job) -> io.BytesIO:
    if path.stat().st_size > MAX_UNPACKED:
        job.report(path, None, _TOO_LARGE)
        return io.BytesIO()
    return unpacked_bytes(path.read_bytes(), functools.partial(job.report, path, None))


def unpacked_bytes(packed: bytes, report: Callable[[str], None]) -> io.BytesIO:
    """Frame by frame, since a stream that ends in a torn frame would take whole ones with it."""
    data, out = memoryview(packed), io.BytesIO()
    for start, end in _frames(data):
        kept = out.tell()
        try:
            with pa.CompressedInputStream(pa.BufferReader(pa.py_buffer(data[start:end])), "zstd") as stream:
                while out.tell() <= MAX_UNPACKED and (chunk := stream.read(2**16)):
                    out.write(chunk)
        except OSError:
            report(f"the zstd frame at byte {start:,} is damaged")
            out.truncate(out.seek(kept))
        if out.tell() > MAX_UNPACKED:
            report(_TOO_LARGE)
            return io.BytesIO()
    out.seek(0)
    return out


def _frames(data: memoryview) -> Iterator[tuple[int, int]]:
    """Where each whole frame lies (RFC 8878, section 3.1). What is no frame goes out as one, to fail."""
    start = 0
    while start + 8 <= len(data):
        if data[start : start + 4] == MAGIC:
            end = _end_of_frame(data, start)
        elif _number(data, start, 4) >> 4 == 0x184D2A5:  # a skippable frame
            start += 8 + _number(data, start + 4, 4)
            continue
        else:
            end = len(data)
        if end > len(data):
            return
        yield start, end
        start = end


def _end_of_frame(data: memoryview, start: int) -> int:
    flags = data[start + 4]
    one_segment = flags >> 5 & 1
    at = start + 6 - one_segment + (0, 1, 2, 4)[flags & 3] + (one_segment, 2, 4, 8)[flags >> 6]
    while at + 3 <= len(data):
        block = _number(data, at, 3)
        at += 3 + (1 if block >> 1 & 3 == 1 else block >> 3)
        if block & 1:
            return at + (4 if flags & 4 else 0)
    return len(data) + 1


def _number(data: memoryview, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")
