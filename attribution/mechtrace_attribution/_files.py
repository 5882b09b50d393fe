"""Reads bytes and JSON within limits, and says what is wrong with them."""

import json
from pathlib import Path
from typing import Any

from mechtrace_attribution._errors import MechtraceError

MAX_DEPTH = 500  # well under Python's own limit, so that what was read can be written again


class NotJson(Exception):
    def __init__(self, why: str, line: int = 1, *, may_be_torn: bool = False) -> None:
        super().__init__(why)
        self.line, self.may_be_torn = line, may_be_torn


def read_bytes(path: Path, what: str, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise MechtraceError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise MechtraceError(f"{path} is over the limit of {max_bytes // 2**20} MiB for a {what}")
    return data


def parse_json(text: str | bytes, source: object, first_line: int = 1) -> Any:
    try:
        return loads(text)
    except NotJson as error:
        raise MechtraceError(f"{source}, line {first_line + error.line - 1}: {error}") from None


def loads(text: str | bytes, max_depth: int = MAX_DEPTH) -> Any:
    too_deep = f"JSON nested too deeply: over the limit of {max_depth} levels"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise _explained(error) from None
    except UnicodeDecodeError as error:
        raise NotJson(
            "not UTF-8 text", error.object.count(b"\n", 0, error.start) + 1, may_be_torn=True
        ) from None
    except ValueError:
        raise NotJson("not valid JSON: a number is too long") from None
    except RecursionError:
        raise NotJson(too_deep) from None
    opened = (
        text.count("[") + text.count("{") if isinstance(text, str) else text.count(b"[") + text.count(b"{")
    )
    if opened > max_depth and _is_too_deep(value, max_depth):
        raise NotJson(too_deep)
    return value


def _explained(error: json.JSONDecodeError) -> NotJson:
    why = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    if error.msg != "Extra data":
        is_closed = error.doc[error.pos :].rstrip().endswith(("}", "]")) and "Unterminated" not in error.msg
        return NotJson(why, error.lineno, may_be_torn=not is_closed)
    gap = error.doc[len(error.doc[: error.pos].rstrip()) : error.pos]
    if "\r" in gap and "\n" not in gap:
        return NotJson(
            "its lines end in a bare CR; JSON Lines needs LF or CRLF. Convert it with: tr '\\r' '\\n'"
        )
    return NotJson(f"{why}; JSON Lines must be UTF-8, with one object on each line", error.lineno)


def _is_too_deep(value: Any, max_depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        inner = (holder.values() if type(holder) is dict else holder for holder in level)
        if not (level := [item for items in inner for item in items if type(item) in (dict, list)]):
            return False
    return True
