"""The sentences of a text, as words that know what sort of value they could be."""

import functools
import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple

from mechtrace_attribution._audit.text import events
from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._audit.text.lexicon import (
    DENIED,
    OUTDATED,
    OUTDATED_AFTER,
    TOKEN,
    split,
    stem,
    terms_in,
)
from mechtrace_attribution._audit.text.vocabulary import TECHNICAL_TERM

_DENIED, _OUTDATED, _OUTDATED_AFTER = map(re.compile, (DENIED, OUTDATED, OUTDATED_AFTER))
_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?;](?:\s+|$)|。|\\n")
_NOT_SAID = re.compile(r"(?<!`)\[[a-z ]+\](?!\()|(?<=\d),(?=\d{3}\b)|\*\*")  # masks, thousands marks and bold
_PLAIN_MARKS = str.maketrans("\u2010\u2011\u2212\u2019", "---'")
_WORD = re.compile(rf"(?:(?<![\w-])--)?(?:{TOKEN})(?:[_/](?:{TOKEN}))*")
_NUMBER = re.compile(r"(?i)v?\d[\d.:/-]*(?:[a-z]{0,3}|(?<=-)[a-z]+)")
_LONG_NUMBER = re.compile(
    r"(?!\d{4}-\d\d-)(?!\d+000)(?:\d{3,}-[\d-]{4,}|\d{5,})|(?!127\.|0\.)(?:\d+\.){3}\d+"
)
_MORE_WORDS = re.compile(r" (?!is |and )[a-z]")
_SYMBOL = re.compile(r"[_/.]|[a-z][A-Z]")


class Sort(IntEnum):
    """Each is less likely than the one before it to turn up in a text by chance."""

    WORD = 0
    NUMBER = 1
    NAME = 2
    SYMBOL = 3  # a path, a flag or a name in code
    CODE = 4  # an id, an address or a phone number


class Word(NamedTuple):
    key: str  # what is compared
    sort: Sort
    start: int
    end: int


class Sentence(NamedTuple):
    headings: tuple[str, ...]
    text: str
    is_logged: bool  # it begins with a date or a time, which `text` leaves out


def sentences(text: str) -> list[Sentence]:
    found = []
    for headings, entry in entries(text):
        body = events.STAMP.sub("", plain := normalised(entry)) or plain
        found += [Sentence(headings, part, body != plain) for part in _END.split(body) if part]
    return found


def normalised(text: str) -> str:
    return _NOT_SAID.sub("", unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS))


def asserted(text: str) -> str:
    """With blanks for what it names only as outdated. It is for short texts, and keeps their positions."""
    pattern = _OUTDATED if _OUTDATED_AFTER.search(text) else _DENIED
    return pattern.sub(lambda outdated: " " * len(outdated[0]), text)


@functools.lru_cache(maxsize=2**14)
def words(text: str) -> tuple[Word, ...]:
    """Without those such as "the", which say nothing."""
    found = []
    for match in _WORD.finditer(text):
        if terms_in(split(word := match[0])):
            key = stem(word.lower().removesuffix("'s")) if word.replace("'", "").isalpha() else word.lower()
            found.append(Word(key, _sort(text, match), *match.span()))
    return tuple(found)


def terms(text: str) -> set[str]:
    return {term.term for term in terms_in(split(text))}


def _sort(text: str, match: re.Match[str]) -> Sort:
    word, before = match[0], text[max(match.start() - 3, 0) : match.start()]
    if "@" in word or _LONG_NUMBER.fullmatch(word):
        return Sort.CODE
    if _NUMBER.fullmatch(word):
        return Sort.NUMBER
    if re.search(r"\d", word):
        return Sort.SYMBOL if TECHNICAL_TERM.fullmatch(word) else Sort.CODE
    if _SYMBOL.search(word) or word.startswith("--") or ("-" in word and before.endswith("`")):
        return Sort.SYMBOL
    # A capital proves nothing at the start of a sentence or after a colon, unless the word stands alone.
    is_inside = before.rstrip()[-1:].isalnum() or not _MORE_WORDS.match(text, match.end())
    return Sort.NAME if word[0].isupper() and is_inside else Sort.WORD
