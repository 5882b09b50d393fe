"""Finds entries in a prompt, and takes them out of it or adds them."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mechtrace_attribution._audit.text import fields
from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._audit.text.overlap import sentences_of
from mechtrace_attribution._calls.messages import Message

_PARAGRAPH = 300  # an entry that is longer is taken sentence by sentence
_DISTINCTIVE = 16  # characters
_OPENS = re.compile(r"""(?:^|[\n:=\[(,;.>"'*•-]|\\n) *\Z""")
_CLOSES = re.compile(r""" *(?:\Z|[\r\n,;\])}<"'\\]|\.(?!\w))|(?<=[.!?]) """)
_GAP = "\0"
# A JSON field whose number or flag has gone.
_LEFT_OF_A_FIELD = re.compile(rf',\s*"[^"\n]{{0,100}}": ?{_GAP}|"[^"\n]{{0,100}}": ?{_GAP},? ?')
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


@dataclass
class Prompt:
    messages: list[Message]
    asked: str | None = None  # the run's input

    @functools.cached_property
    def question(self) -> list[Place]:
        """The input, in the user's last message. Failing that, what ends in "?", or the last line."""
        number = max((n for n, one in enumerate(self.messages) if one["role"] == "user"), default=None)
        if number is None or not (text := self.messages[number]["content"]):
            return []
        sentences = sentences_of(text)
        guessed = [one for one in sentences if one.endswith("?")] or text.strip().splitlines()[-1:]
        said = [self.asked] if self.asked and self.asked in text else guessed
        return [Place(number, text.rfind(one), text.rfind(one) + len(one)) for one in said if one in text]

    def places_of(self, entry: str, key: str = "") -> list[Place]:
        """Where it stands word for word, plainly or inside JSON. A field may stand there without its name."""
        label, _, value = entry.partition(": ")
        return self._places(entry, key) or self._places(value, label)

    def _places(self, text: str, name: str) -> list[Place]:
        spellings = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        found = sorted(
            Place(number, *match.span())
            for spelling in filter(str.strip, spellings)
            for number, message in enumerate(self.messages)
            if max(spelling.split(), key=len) in (message["content"] or "")
            for match in _pattern(spelling).finditer(message["content"])
        )
        found = [place for place in found if not any(_overlap(place, one) for one in self.question)]
        if len(text) >= _DISTINCTIVE:
            return found
        # A short value is in many sentences by chance, so it must stand alone, and best beside its name.
        alone = [(place, before) for place in found if (before := self._before_lone_value(place)) is not None]
        named = [place for place, before in alone if name and _plain(before).endswith(_plain(name))]
        return named or [place for place, _ in alone if len(alone) == 1]

    def _before_lone_value(self, place: Place) -> str | None:
        content = self.messages[place.message]["content"]
        before = content[max(place.start - 100, 0) : place.start]
        return before if _OPENS.search(before) and _CLOSES.match(content, place.end) else None


def _overlap(one: Place, other: Place) -> bool:
    return one.message == other.message and one.start < other.end and other.start < one.end


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _pattern(text: str) -> re.Pattern[str]:
    words = r"(?:\s|\\n)+".join(map(re.escape, text.split()))
    is_spaced = text[0].isascii() and text[-1].isascii()  # Chinese has no edges of words
    return re.compile(rf"(?:(?<!\w)|(?<=\\n)){words}(?!\w|-\w)" if is_spaced else words)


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
        text = _LEFT_OF_A_LINE.sub(
            "", _LEFT_OF_A_FIELD.sub("", _GAP.join([*pieces, message["content"][at:]]))
        )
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
