"""Looks at the start of a file, to tell whether it could be a log and to let the formats recognise it."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from mechtrace_attribution._importers import otlp, sqlite, zstd
from mechtrace_attribution._importers.job import Job, Probe, Problem
from mechtrace_attribution._importers.json_files import GZIP_MAGIC, values_in
from mechtrace_attribution._importers.values import mappings

NOT_AN_OBJECT = "not a JSON object"
_HEAD_BYTES = 4096
_OBJECTS_TO_TELL = 30
_JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})
_BINARY_SUFFIXES = (".db", *otlp.BINARY_SUFFIXES)
_OTHER_SUFFIXES = (".log", ".sqlite", ".sqlite3", ".zip", ".tar", ".bz2", ".xz", ".7z")
_PACKINGS = {GZIP_MAGIC: "gzip", zstd.MAGIC: "zstd"}
# The NUL bytes and marks are those of UTF-16 and of byte order.
_STARTS_AS_JSON = re.compile(rb'[\s\0\[\xef\xbb\xbf\xfe\xff]*\{[\s\0]*"')
_ARCHIVE = re.compile(rb"PK\x03\x04|.{257}ustar", re.DOTALL)


def could_be_log(path: Path) -> bool:
    """Goes by its name or its first bytes. Prose, code and pictures could not."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if {*_JSON_SUFFIXES, *_BINARY_SUFFIXES, *_OTHER_SUFFIXES}.intersection(suffixes):
        return True
    try:
        head = _head(path)
    except OSError:
        return True
    if head.startswith((sqlite.MAGIC, *_PACKINGS)) or _STARTS_AS_JSON.match(head):
        return True
    # Captured output may begin with a banner, and a rotated log with half a line.
    is_plain = not path.suffix[1:].isalpha() or suffixes[-1:] in ([".txt"], [".out"])
    return (is_plain and b'\n{"' in head) or (bool(head) and otlp.recognises(Probe(path, head, [])))


def is_named_json(path: Path) -> bool:
    """Hidden files are left out, since editors and macOS keep their own data under such names."""
    return not path.name.startswith(".") and not _JSON_SUFFIXES.isdisjoint(map(str.lower, path.suffixes))


def probe_of(path: Path) -> tuple[Probe, list[Problem]]:
    trial = Job()
    try:
        head = _head(path)
        start = head[:256]
        if head.startswith(sqlite.MAGIC):
            return Probe(path, start, [], sqlite.columns(path)), []
        if not head or path.suffix.lower() in _BINARY_SUFFIXES or _ARCHIVE.match(_unpacked(path, head)):
            return Probe(path, start, []), []
        objects = [_outline(value) for value in itertools.islice(_objects(path, trial), _OBJECTS_TO_TELL)]
    except OSError as error:
        return Probe(path, b"", []), [Problem(str(path), None, error.strerror or str(error))]
    return Probe(path, start, objects), trial.problems


def _head(path: Path) -> bytes:
    """Empty for a pipe, a socket or a link that leads nowhere."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _unpacked(path: Path, head: bytes) -> bytes:
    for magic, packing in _PACKINGS.items():
        if head.startswith(magic):
            with contextlib.suppress(OSError), path.open("rb") as file:
                return bytes(pa.CompressedInputStream(file, packing).read(_HEAD_BYTES))
    return head


def _objects(path: Path, trial: Job) -> Iterator[dict[str, object]]:
    """As `objects_in`, and a list within a list gives its first."""
    for line, value in values_in(path, trial):
        for element in value if isinstance(value, list) else [value]:
            first = element[0] if isinstance(element, list) and element else element
            if isinstance(first, dict):
                yield first
            else:
                trial.report(path, line, NOT_AN_OBJECT)


def _outline(value: dict[str, object], *, is_top: bool = True) -> dict[str, object]:
    """Keys, short texts and the first of its messages, so that the probes of a large folder stay small."""
    outline: dict[str, object] = {
        key: item if isinstance(item, str) and len(item) < 300 else None for key, item in value.items()
    }
    if is_top and "messages" in value:
        outline["messages"] = [_outline(first, is_top=False) for first in mappings(value["messages"])[:3]]
    return outline
