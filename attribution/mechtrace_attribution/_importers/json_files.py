"""Reads a file that is JSON Lines or one JSON document, and may still be growing."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import NotJson, loads, read_bytes
from mechtrace_attribution._importers import zstd
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.values import mapping

MAX_DOCUMENT = 256 * 2**20
TOO_LARGE = f"over the limit of {MAX_DOCUMENT // 2**20} MiB for one line or document"
MAX_BESIDE = 16 * 2**20
GZIP_MAGIC = b"\x1f\x8b"
_LINES_TO_TELL = 20
# An agent has finished with such a file, so its last line is not still being written.
_ARCHIVED = re.compile(r"\.jsonl\.(?:reset|deleted)\.")


def objects_in(path: Path, job: Job) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object with its line. An array gives its elements. Bad lines go to `job`."""
    for line, value in values_in(path, job):
        for element in value if isinstance(value, list) else [value]:
            if isinstance(element, dict):
                yield line, element
            else:
                job.report(path, line, "not a JSON object")


def values_in(path: Path, job: Job, *, may_grow: bool = True) -> Iterator[tuple[int, Any]]:
    """Yields each line's value, or the one document's. If it `may_grow`, half a last line is no problem."""
    with path.open("rb") as raw:
        file: io.BufferedIOBase = raw
        if raw.peek(4).startswith(zstd.MAGIC):
            file = zstd.unpacked(path, job)
        elif raw.peek(2).startswith(GZIP_MAGIC):
            file = gzip.GzipFile(fileobj=raw)
        try:
            if _is_lines(file):
                yield from _lines(file, path, job, may_grow and not _ARCHIVED.search(path.name))
            elif file is raw or file.read(1):
                file.seek(0)
                yield from _document(file, path, job)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            job.report(path, None, f"the gzip data is damaged or cut short: {error}")


def beside_log(path: Path) -> bytes | None:
    """A file that only adds to a log, so that the log is read without it if need be."""
    with contextlib.suppress(MechtraceError, OSError):
        return read_bytes(path, "file", MAX_BESIDE) if path.is_file() else None
    return None


def object_beside_log(path: Path) -> dict[str, Any]:
    try:
        return mapping(loads(beside_log(path) or b"{}"))
    except NotJson:
        return {}


def _is_lines(file: io.BufferedIOBase) -> bool:
    """An indented document has no line that starts at the margin and is a whole object."""
    found = False
    for number in range(_LINES_TO_TELL):
        line = file.readline(MAX_DOCUMENT + 1).removeprefix(b"\xef\xbb\xbf")
        if line.strip() == b"[" or len(line) > MAX_DOCUMENT:
            break
        is_list = line.startswith(b"[{") and line.rstrip().endswith(b"}]") and line.endswith(b"\n")
        is_text = number == 0 and line.startswith(b'"') and line.rstrip().endswith(b'"')
        if found := is_list or is_text or (line.startswith(b"{") and line.rstrip().endswith(b"}")):
            break
    file.seek(0)
    return found


def _lines(file: io.BufferedIOBase, path: Path, job: Job, may_grow: bool) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT + 1), b""), 1):
        if len(line) > MAX_DOCUMENT:
            job.report(path, number, TOO_LARGE)
            while line and not line.endswith(b"\n"):
                line = file.readline(2**20)
        elif line.strip():
            try:
                yield number, loads(line)
            except NotJson as error:
                if not (may_grow and error.may_be_torn and not line.endswith(b"\n")):
                    job.report(path, number, str(error))


def _document(file: io.BufferedIOBase, path: Path, job: Job) -> Iterator[tuple[int, Any]]:
    if path.stat().st_size > MAX_DOCUMENT or len(text := file.read(MAX_DOCUMENT + 1)) > MAX_DOCUMENT:
        job.report(path, None, TOO_LARGE)
        return
    try:
        yield 1, loads(text)
    except NotJson as error:
        job.report(path, error.line, str(error))
