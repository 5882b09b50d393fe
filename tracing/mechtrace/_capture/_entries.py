"""Takes single entries out of a memory: a line, a sentence, or a JSON field. The rest stays as it was."""

import contextlib
import functools
import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from mechtrace._capture._capture import UNSET
from mechtrace._capture._secrets import MASK

TEXT_FIELDS = ("content", "text", "memory", "fact")

_MARKERS = re.compile(r"[ \t]*(?:[-*+•>] +|\d{1,3}[.)] +|\[[ xX]\] +)*")
_LINE_END = re.compile(r"[ \t]*(?:\r?\n|\Z)")
_SPACES = re.compile(r"[ \t]*")
_SENTENCE_ENDS = tuple(".!?。")
_LONGEST_MARKER = 200


def without(content: Any, entries: Collection[str]) -> Any:
    """`content` itself if it has none of them, UNSET if it has nothing else, and otherwise a copy."""
    return _without(content, entries, "")


def places(text: str, entry: str) -> list[tuple[int, int]]:
    """Where the entry is a whole line, with its bullet and its line break, or whole sentences of one."""
    found = []
    for match in _pattern(entry).finditer(text) if entry.strip() else ():
        start, end = match.span()
        before = text[max(start - _LONGEST_MARKER, 0) : start].rpartition("\n")[2]
        opens_line, line_end = _MARKERS.fullmatch(before), _LINE_END.match(text, end)
        after_sentence = before.endswith("。") or (
            before[-1:] == " " and before.rstrip().endswith(_SENTENCE_ENDS)
        )
        gap = spaces.end() if (spaces := _SPACES.match(text, end)) else end
        if opens_line and line_end:
            found.append((start - len(before), line_end.end()))
        elif after_sentence and line_end:
            found.append((start - len(before) + len(before.rstrip()), end))
        elif (opens_line or after_sentence) and entry.endswith(_SENTENCE_ENDS if gap > end else "。"):
            found.append((start, gap))
    return found


def cut(text: str, unwanted: Iterable[tuple[int, int]]) -> str:
    pieces, at = [], 0
    for start, end in sorted(unwanted):
        pieces.append(text[at:start])
        at = max(at, end)
    return "".join([*pieces, text[at:]])


@functools.lru_cache(maxsize=4096)
def _pattern(entry: str) -> re.Pattern[str]:
    """A stored entry has its lines joined and its secrets masked."""
    return re.compile(r"\s+".join(map(re.escape, entry.split())).replace(re.escape(MASK), r"\S+"))


def _without(value: Any, entries: Collection[str], field: str) -> Any:
    if isinstance(value, Mapping):
        left = {
            name: _without(inner, entries, field if name in TEXT_FIELDS else str(name))
            for name, inner in value.items()
        }
        if all(left[name] is value[name] for name in value):
            return value
        if any(left.get(name) is UNSET for name in TEXT_FIELDS):  # the other fields only describe that text
            return UNSET
        return {name: inner for name, inner in left.items() if inner is not UNSET} or ({} if field else UNSET)
    if isinstance(value, list | tuple):
        elements = [_without(inner, entries, field) for inner in value]
        if all(new is old for new, old in zip(elements, value, strict=True)):
            return value
        return [inner for inner in elements if inner is not UNSET] or ([] if field else UNSET)
    # A short value's entry starts with the name of its field.
    label = f"{field.replace('_', ' ')}: "
    own = [*entries, *(one.removeprefix(label) for one in entries if one.startswith(label))]
    if isinstance(value, str):
        return _without_in_text(value, own)
    return UNSET if isinstance(value, int | float | None) and json.dumps(value) in own else value


def _without_in_text(text: str, entries: list[str]) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            left = without(parsed := json.loads(text), entries)
            return text if left is parsed else left if left is UNSET else json.dumps(left, ensure_ascii=False)
    if not (unwanted := [place for entry in entries for place in places(text, entry)]):
        return text
    rest = cut(text, unwanted)
    return UNSET if _MARKERS.fullmatch(rest.strip() + " ") else rest
