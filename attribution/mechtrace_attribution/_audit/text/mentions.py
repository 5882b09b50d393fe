"""Finds an old value in a text, and judges whether it is said there of the same subject."""

import functools
import re
from collections import defaultdict
from typing import NamedTuple

from mechtrace_attribution._audit.text import cjk, events
from mechtrace_attribution._audit.text.sentences import Sentence, Sort, asserted, sentences, terms, words
from mechtrace_attribution._audit.text.vocabulary import CONTACT, PLACES, RELATIONS

_NEAR = 150  # characters on each side of a value
_MOST_OF_SUBJECT = {Sort.CODE: 2, Sort.SYMBOL: 3, Sort.NAME: 4, Sort.NUMBER: 4, Sort.WORD: 5}
_HISTORY = re.compile(r"(?i)\b(?:change ?log|history|recent(?:ly)? \w+|completed|done|archived?|migration)\b")
# Such an entry says which thing is in hand. The one before it still exists, and may be spoken of.
_POINTER = re.compile(
    r"(?i)^\W*(?:active|next|upcoming|current (?:branch|task|ticket|issue|sprint|focus|project|book))\b"
    r"|\b(?:working on|currently (?:reading|watching|playing))\b"
)
# Each file or folder in such a folder is about another one of them.
MEMBER = re.compile(
    r"(?i)\b(?:projects|people|contacts|clients|customers|users|repos|services|teams)/([^/.]+)"
)
_PHONE_OR_EMAIL = re.compile(r"(?:\d[-. ]?){7,}|\S+@\S+")


class Change(NamedTuple):
    value: str
    new_value: str
    sort: Sort
    term: str  # the term by which each value is looked up
    new_term: str
    rarity: int  # 2 if no text has it by chance, 0 if any may
    subject: list[str]  # the terms that the old and the new sentence share, in order
    topic: list[str]  # the terms of its heading, or of the key of a single fact
    sentence: str
    new_sentence: str
    key: str


class Text:
    def __init__(self, text: str) -> None:
        self._text = text
        self.is_one_fact = "\n" not in text.strip()

    @functools.cached_property
    def _having(self) -> dict[str, list[Sentence]]:
        having = defaultdict(list)
        for sentence in dict.fromkeys(sentences(self._text)):
            for term in terms(sentence.text):
                having[term].append(sentence)
        return having

    def nearest(self, wanted: set[str]) -> set[str]:
        """Those of some terms that are in the one sentence which has most of them."""
        found = defaultdict(set)
        for term in sorted(wanted):
            for sentence in self._having.get(term, []):
                found[sentence].add(term)
        return max(found.values(), key=len, default=set())

    def saying(self, value: str) -> list[Sentence]:
        """The sentences that have the value and do not call it outdated, each cut to the words near it."""
        wanted = terms(value)
        found = []
        for sentence in min((self._having.get(term, []) for term in wanted), key=len, default=[]):
            for match in _pattern(value).finditer(sentence.text):
                start = max(match.start() - _NEAR, 0)
                near = sentence.text[start : match.end() + _NEAR]
                if not asserted(near)[match.start() - start].isspace():
                    found.append(sentence._replace(text=near))
                    break
        return found


class Use(NamedTuple):
    mixed: bool  # the new value is there too
    on_subject: bool


def is_pointer(sentence: str) -> bool:
    return bool(_POINTER.search(sentence))


def use_of(change: Change, act: Text, tool: str, asked: Text) -> Use | None:
    """How a tool's arguments or an answer have the old value. `asked` is what the user last said."""
    if not (found := act.saying(change.value)):
        return None
    mixed = bool(act.saying(change.new_value))
    around = [terms(" ".join((tool, *one.headings[-1:], one.text))) for one in found]
    if not mixed:
        question = asked.nearest({*change.subject, *change.topic})
        around = [near | question for near in around]
    return Use(mixed, any(_is_on_subject(change, near) for near in around))


def copy_in(change: Change, text: Text, key: str) -> str | None:
    """The sentence of another item that still gives the old value to the same subject."""
    if text.saying(change.new_value):
        return None
    own = terms(change.sentence)
    updated, this = (MEMBER.search(one) for one in (change.key, key))
    owner = terms(updated[1]) if updated and this and updated[0] != this[0] else set()
    named = (word for word in words(change.sentence) if word.sort == Sort.NAME)
    names = {one.key for one in named if not change.sentence[one.start : one.end].isupper()} & {
        *change.subject
    }
    opening = set(change.subject[: max(len(change.subject) // 2, 1)])
    # One word is too little to tie two entries of files together: each file may have its own "timeout".
    least = 1 if change.sort == Sort.CODE or text.is_one_fact else max(2, (len(change.subject) + 1) // 2)
    for sentence in text.saying(change.value):
        near = terms(" ".join((key, *sentence.headings[-1:], sentence.text)))
        # "Her sister works at Acme" is about someone else, and "the travel form" is not "the expense form".
        if (
            (terms(sentence.text) - own) & RELATIONS
            or (names - CONTACT | owner) - near
            or _is_history(sentence)
        ):
            continue
        is_on_subject = (not opening or opening & near) and _is_on_subject(change, near, least)
        if is_on_subject or _is_the_same_contact(change, near):
            return sentence.text
    return None


def _is_the_same_contact(change: Change, near: set[str]) -> bool:
    """A phone number or an email address leads to one person, however it is said how to reach them."""
    own = terms(change.sentence) | {*change.topic}
    is_contact = _PHONE_OR_EMAIL.fullmatch(change.value) and own & CONTACT and near & CONTACT
    return bool(is_contact) and not (near ^ own) & PLACES and not (own - near) & RELATIONS


def _is_on_subject(change: Change, near: set[str], least: int = 1) -> bool:
    """The likelier a value is to turn up by chance, the more of its subject has to be there."""
    subject, topic = set(change.subject), set(change.topic)
    if len(subject) <= 6 and any(re.search(r"\d", term) for term in subject - near):
        return False  # "order 1001" is not "order 2002"
    if is_pointer(change.sentence):
        return bool(subject) and len(near & subject) >= min(len(subject), _MOST_OF_SUBJECT[Sort.WORD])
    if len(subject) < 2 and topic and near >= topic | subject:
        return True
    if cjk.is_cjk(change.sentence):
        return bool(near & (subject | topic))
    wanted = max(min((len(subject) + 1) // 2, _MOST_OF_SUBJECT[change.sort]), least)
    return bool(near & subject) and len(near & (subject | topic)) >= wanted


def _is_history(sentence: Sentence) -> bool:
    headings = " ".join(sentence.headings)
    dated = sentence.is_logged or events.DATED.search(headings) or _HISTORY.search(headings)
    return bool(dated) or events.is_event(sentence.text)


@functools.lru_cache(maxsize=2**12)
def _pattern(value: str) -> re.Pattern[str]:
    """Matches the value as a whole word, or its plural: A-17 is not in A-170."""
    if cjk.is_cjk(value):
        return re.compile(re.escape(value))
    word = re.escape(value.removesuffix("s")) + "s?" if value.isalpha() else re.escape(value)
    return re.compile(rf"(?i)(?<![a-z\d_])(?<![a-z\d][-.@]){word}(?![a-z\d_]|[-.@][a-z\d])")
