"""Splits a memory into its entries: list items, table rows, paragraphs, lines of code and JSON fields."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mechtrace_attribution._audit.text.fields import TEXT_FIELDS

_HEADING = re.compile(r"(#{1,6}) +(.*)")
_MARKER = re.compile(r"(?:[-*+•>] +|\d{1,3}[.)] +|\[[ xX]\] +)*")
_FENCE = ("```", "~~~")
_LABEL = re.compile(r"[\w-]+ ?[:=]")
_SENTENCE_ENDS = tuple(".!?:|。")
_WRAPPED_AT = 60


class Entry(NamedTuple):
    headings: tuple[str, ...]  # the headings, outer list items or JSON keys that it stands under
    text: str


def entries(text: str) -> list[Entry]:
    if text.lstrip().startswith(("{", "[")):
        try:
            return list(_of_json(json.loads(text), ()))
        except (ValueError, RecursionError):
            pass
    return _of_markdown(text)


def _of_json(value: Any, path: tuple[str, ...]) -> Iterator[Entry]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _of_json(inner, path if name in TEXT_FIELDS else (*path, name))
    elif isinstance(value, list):
        for inner in value:
            yield from _of_json(inner, path)
    else:
        found = _of_markdown(value) if isinstance(value, str) else [Entry((), json.dumps(value))]
        for entry in found:
            is_bare = path and entry.text.count(" ") < 3
            label = f"{path[-1].replace('_', ' ')}: " if is_bare else ""
            yield Entry(path + entry.headings, label + entry.text)


def _of_markdown(text: str) -> list[Entry]:
    found: list[tuple[tuple[str, ...], list[str]]] = []
    above: list[tuple[int, str]] = []  # with its depth; a heading's is below zero
    previous, in_code = "", False
    for line in text.splitlines():
        body = line.strip()
        start = len(marker[0]) if (marker := _MARKER.match(body)) else 0
        if body.startswith(_FENCE):
            in_code, body = not in_code, ""
        elif not in_code and not start and _continues(previous, body):
            found[-1][1].append(body)
        elif any(map(str.isalnum, body[start:])):
            heading = None if in_code else _HEADING.match(body)
            depth = len(heading[1]) - 7 if heading else len(line) - len(line.lstrip())
            while above and above[-1][0] >= depth:
                above.pop()
            if heading:
                body = ""
            else:
                found.append((tuple(title for _, title in above), [body[start:]]))
            above.append((depth, heading[2] if heading else body[start:]))
        else:
            body = ""
        previous = body
    return [Entry(headings, " ".join(lines)) for headings, lines in found]


def _continues(previous: str, line: str) -> bool:
    """A wrapped paragraph goes on. Notes that only have one fact on each line do not."""
    if len(previous) < _WRAPPED_AT or previous.endswith(_SENTENCE_ENDS):
        return False
    return bool(line) and line[0] not in "#|" and not _LABEL.match(line)
