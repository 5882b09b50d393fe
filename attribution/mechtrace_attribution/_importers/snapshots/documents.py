"""Reads the JSON of an exported store, and says on which line a bad memory is."""

import contextlib
import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.json_files import MAX_DOCUMENT
from mechtrace_attribution._importers.values import mapping

_BETWEEN = re.compile(r"[\s,]*")


def fields_of(value: Any) -> dict[str, Any]:
    """Spells `user_id`, `userId` and `User ID` alike, as `userid`."""
    return {_folded(name): item for name, item in mapping(value).items()}


@functools.lru_cache(1000)
def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def reporter(path: Path, job: Job) -> Callable[[int, str, int, str], None]:
    """Gives a function that reports an item, from its value's line, its list's field and its index."""
    lines = functools.cache(functools.partial(_lines_of_items, path))

    def report(line: int, field: str, index: int, why: str) -> None:
        if line == 1 and index < len(lines(field)):
            line = lines(field)[index]
        job.report(path, line, f"memory {index + 1}: {why}" if index else why)

    return report


def _lines_of_items(path: Path, field: str) -> list[int]:
    """The parser keeps no positions, so the list is gone through again. A packed file gives none."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_DOCUMENT)
    name = "[ _-]?".join(field)
    if not (opening := re.search(rf'"{name}"\s*:\s*\[' if field else r"\A\s*\[", text, re.IGNORECASE)):
        return []
    lines, line, counted, end = [], 1, 0, opening.end()
    decoder = json.JSONDecoder()
    with contextlib.suppress(ValueError, RecursionError):
        while gap := _BETWEEN.match(text, end):
            line, counted = line + text.count("\n", counted, gap.end()), gap.end()
            end = decoder.raw_decode(text, counted)[1]
            lines.append(line)
    return lines
