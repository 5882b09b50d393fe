"""Reads text and JSON within limits."""

from pathlib import Path
from typing import IO, Any

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json

MAX_BYTES = 256 * 2**20


def check_size(size: int, source: object) -> None:
    if size > MAX_BYTES:
        raise MechtraceError(f"{source} is over the limit of {MAX_BYTES // 2**20} MiB")


def read_text(file: IO[bytes], source: object) -> str:
    data = file.read(MAX_BYTES + 1)
    check_size(len(data), source)
    return as_text(data, source)


def as_text(data: bytes, source: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MechtraceError(f"{source}, line {line}: not UTF-8 text. Save the file as UTF-8") from None


def load_json(path: Path) -> Any:
    check_size(path.stat().st_size, path)
    with path.open("rb") as file:
        return parse_json(read_text(file, path), path)
