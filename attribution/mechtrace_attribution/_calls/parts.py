"""Finds entries in a prompt, and takes them out of it or adds them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mechtrace_attribution._audit.text import fields
from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._audit.text.overlap import sentences_of
from mechtrace_attribution._calls.messages import Message

_PARAGRAPH = 300  # an entry that is longer is taken sentence by sentence
_GAP = "\0"
_LEFT_OF_A_LINE = re.compile(rf"(?m)^[-*+•> \t]*(?:\d{{1,3}}[.)] *)?{_GAP}[{_GAP} \t]*(?:\r?\n|\Z)|{_GAP}")


class Place(NamedTuple):
    message: int
    start: int
    end: int


def entries_of(content: str) -> list[str]:
    prose = fields.prose_in(fields.fields_of(content)) or content
    found = (one.text for one in entries(prose))
    return list(
        dict.fromkeys(
            part for text in found for part in (sentences_of(text) if len(text) > _PARAGRAPH else [text])
        )
    )


def editable(messages: list[Message]) -> Iterator[tuple[int, str]]:
    """Each message's number and text, but for the question: the user's last message, if it is one line."""
    last = max((n for n, one in enumerate(messages) if one["role"] == "user"), default=None)
    for number, message in enumerate(messages):
        if (text := message["content"]) and (number != last or "\n" in text.strip()):
            yield number, text


def places_of(entry: str, messages: list[Message]) -> list[Place]:
    """Where it stands word for word, plainly or inside JSON. A field may stand there without its name."""
    for text in (entry, entry.partition(": ")[2]):
        spellings = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        found = [
            Place(number, *match.span())
            for spelling in filter(str.strip, spellings)
            for number, content in editable(messages)
            if max(spelling.split(), key=len) in content
            for match in _pattern(spelling).finditer(content)
        ]
        if found:
            return sorted(found)
    return []


def _pattern(text: str) -> re.Pattern[str]:
    words = r"(?:\s|\\n)+".join(map(re.escape, text.split()))
    is_spaced = text[0].isascii() and text[-1].isascii()  # Chinese has no edges of words
    return re.compile(rf"(?:(?<!\w)|(?<=\\n)){words}(?!\w)" if is_spaced else words)


def without(messages: list[Message], places: Iterable[Place]) -> list[Message]:
    """A line goes if only its bullet is left, and a message if nothing is, unless a tool's call needs it."""
    ordered, edited = sorted(places), []
    for number, message in enumerate(messages):
        pieces, at = [], 0
        for _, start, end in (one for one in ordered if one.message == number):
            pieces.append(message["content"][at:start])
            at = max(at, end)
        if not pieces:
            edited.append(message)
            continue
        text = _LEFT_OF_A_LINE.sub("", _GAP.join([*pieces, message["content"][at:]]))
        if text.strip() or message["role"] == "tool" or "tool_calls" in message:
            edited.append(message | {"content": text})
    return edited


def with_added(messages: list[Message], memories: list[str]) -> list[Message]:
    """They go at the end of the system prompt."""
    if not memories:
        return messages
    added = "From memory:\n" + "\n".join(f"- {text}" for text in memories)
    if messages and messages[0]["role"] in ("system", "developer"):
        return [messages[0] | {"content": f"{messages[0]['content']}\n\n{added}"}, *messages[1:]]
    return [{"role": "system", "content": added}, *messages]
