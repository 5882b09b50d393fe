"""Tells which segments may hold a span, without reading them.

Each segment has a file of the sorted 64-bit hashes of its spans' ids, and a check word. One that is
missing or damaged is made again. A hash that matches by chance only costs a read.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mechtrace._interface import make_file, make_folder

IDS = "ids"
Hashes = NDArray[np.uint64]

_WORDS = 6  # a trace id and a span id, in hex
_FIRST_BITS = 22
_MIX = np.uint64(0x9E3779B97F4A7C15)


def hashes_of(spans: pa.Table) -> Hashes:
    """Sorted. Files hold them, so the function must never change."""
    span_id, trace_id = (spans[name].cast(pa.binary()).fill_null(b"") for name in ("span_id", "trace_id"))
    padded = pc.binary_join_element_wise(span_id, trace_id, b" " * 8 * _WORDS, b"")
    fixed = pc.binary_slice(padded, 0, 8 * _WORDS).combine_chunks()
    words = np.frombuffer(fixed.buffers()[2], "<u8", len(fixed) * _WORDS).reshape(-1, _WORDS)
    hashes = np.zeros(len(fixed), np.uint64)
    for word in words.T:
        hashes = (hashes ^ word) * _MIX
        hashes ^= hashes >> np.uint64(32)
    return np.sort(hashes)


class Wanted:
    """Sorted hashes to look for. A table of their first bits spares most of the searching."""

    def __init__(self, hashes: Hashes) -> None:
        self._hashes = hashes
        self._starts = np.zeros(2**_FIRST_BITS, bool)
        self._starts[_start(hashes)] = True

    def any_in(self, held: Hashes) -> bool:
        few, many = self._hashes, held
        if 20 * len(few) > len(held):
            few, many = held[self._starts.take(_start(held))], self._hashes
        return bool((many.take(many.searchsorted(few), mode="clip") == few).any())


def path_of(store: Path, segment: str) -> Path:
    return (store / IDS / segment).with_suffix(".u64")


def save(store: Path, segment: str, hashes: Hashes) -> None:
    path = path_of(store, segment)
    make_folder(store, path.parent)
    path.unlink(missing_ok=True)  # it may be a link into a store that cannot be written to
    make_file(store, path).write_bytes(np.append(hashes, _check(hashes)).astype("<u8").tobytes())


def load(store: Path, segment: str) -> Hashes | None:
    try:
        words = np.fromfile(path_of(store, segment), "<u8")
    except OSError:
        return None
    return words[:-1] if len(words) > 1 and words[-1] == _check(words[:-1]) else None


def _start(hashes: Hashes) -> NDArray[np.int64]:
    return (hashes >> np.uint64(64 - _FIRST_BITS)).view(np.int64)


def _check(hashes: Hashes) -> np.uint64:
    return np.uint64(hashes.sum() ^ np.uint64(len(hashes)))
