"""Reads the frames of an inbox file, which its writer may still be appending to."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from mechtrace._interface import HEADER, MAX_FRAME


def read_frames(path: Path, offset: int) -> Iterator[tuple[bytes, int]]:
    """Yields each whole frame's payload and the offset after it, up to the file's present size.

    It stops at a torn frame. A frame of the right length with a wrong checksum is yielded empty.
    """
    size = path.stat().st_size
    with path.open("rb", buffering=2**18) as file:
        file.seek(offset)
        while len(header := file.read(HEADER.size)) == HEADER.size:
            length, checksum = HEADER.unpack(header)
            offset += HEADER.size + length
            if not 0 < length <= MAX_FRAME or offset > size:
                return
            payload = file.read(length)
            if zlib.crc32(payload) == checksum:
                yield payload, offset
            elif offset < size:
                yield b"", offset
