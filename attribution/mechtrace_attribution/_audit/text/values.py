"""Compares a sentence with the one that took its place, and finds the values that were put for others."""

import re
from typing import NamedTuple

from mechtrace_attribution._audit.text import cjk, spellings
from mechtrace_attribution._audit.text.disagreement import disagreement
from mechtrace_attribution._audit.text.sentences import Sort, Word, asserted, terms, words
from mechtrace_attribution._audit.text.vocabulary import CHOICES

_MOST_VALUES = 3  # a sentence that differs in more is another sentence
_MOST_PHRASES = 20
_LONGEST = 1000
_LEAD = 80
# Each of these matches the text before a phrase.
_STATE = re.compile(r"(?i)(?:\b(?:is|are)|[:=|])(?: (?:now|an?|the))?\W*$")
_TOOL = re.compile(r"(?i)\b(?:uses?|using)\W+$")
_EXAMPLE = re.compile(r"(?i)\b(?:e\.g|i\.e|such as|example)\b")
_WHICH_ONE = re.compile(
    r"(?i)(?:\b(?:ticket|order|invoice|issue|pr|task|step|phase|item|case|bug|day|run)\W|#)$"
)
_BOOKKEEPING = re.compile(
    r"(?i)\b(?:created|modified|updated|timestamp|checked|\w*session ?id)(?: at| on)?\W+$"
    r"|^version:\W*$|^(?:last|latest|most recent) (?!name)"
)


class Replaced(NamedTuple):
    old: str
    new: str
    sort: Sort


class _Phrase(NamedTuple):
    """A word, or a few ordinary words or names side by side, that only one of two sentences has."""

    text: str
    sort: Sort
    lead: str  # the text before it
    left: str  # on each side, the nearest word that both sentences have, if any
    right: str


def replaced_values(old: str, new: str, is_one_fact: bool) -> list[Replaced]:
    """`is_one_fact` means that each sentence is a whole memory, so that they are surely about one thing."""
    if max(len(old), len(new)) > _LONGEST:
        return []
    disowned = terms(new) - terms(asserted(new))
    old, new = asserted(old), asserted(new)
    was, now = _phrases(old, new), _phrases(new, old)
    if any(
        len(side) > _MOST_PHRASES or sum(one.sort > Sort.WORD for one in side) > _MOST_VALUES
        for side in (was, now)
    ):
        return []
    # What a sentence begins with is what it is about. If that changed with the rest, it is another one.
    if not is_one_fact and len(was) > 1 and not was[0].left and was[0].sort > Sort.WORD:
        return []
    pairs = _successors(was, now, is_one_fact)
    if is_one_fact and disowned:
        is_built_alike = any(one.left or one.right for one in was)
        pairs = _named_as_outdated(was, now, disowned) | (pairs if is_built_alike else {})
    values = [value for value in pairs if value.sort > Sort.WORD and not cjk.is_cjk(value.text)]
    if not values and cjk.is_cjk(old):
        return [Replaced(*pair, Sort.NAME)] if (pair := cjk.replaced(old, new)) else []
    if not values and len(was) == len(now) == len(pairs) == 1 and _is_choice(was[0], now[0], old, new):
        values = was
    if spellings.has_same_figures(old, new):
        values = [value for value in values if not spellings.is_of_a_figure(value.text)]
    return [Replaced(value.text, pairs[value].text, value.sort) for value in values]


def _phrases(text: str, other: str) -> list[_Phrase]:
    theirs = {word.key for word in words(other)}
    groups: list[list[Word]] = []
    for word in words(text):
        last = groups[-1][-1] if groups else None
        is_beside = last is not None and last.end + 1 == word.start and not {last.key, word.key} & theirs
        if is_beside and groups[-1][0].sort == word.sort in (Sort.WORD, Sort.NAME):
            groups[-1].append(word)
        else:
            groups.append([word])
    shared = [group[0].key if group[0].key in theirs else "" for group in groups]
    lefts, rights = _nearest(shared), _nearest(shared[::-1])[::-1]
    return [
        _Phrase(
            text[first.start : group[-1].end],
            first.sort,
            text[max(first.start - _LEAD, 0) : first.start],
            *sides,
        )
        for group, *sides in zip(groups, lefts, rights, strict=True)
        if (first := group[0]).key not in theirs
    ]


def _nearest(keys: list[str]) -> list[str]:
    """At each place, the last key so far that is not empty."""
    last = ""
    return [last := key or last for key in keys]


def _successors(was: list[_Phrase], now: list[_Phrase], is_one_fact: bool) -> dict[_Phrase, _Phrase]:
    """For each old phrase, the new one of its sort that stands in its place."""
    found: dict[_Phrase, _Phrase] = {}
    for old in was:
        if any(pattern.search(old.lead) for pattern in (_EXAMPLE, _WHICH_ONE, _BOOKKEEPING)):
            continue
        free = (one for one in now if one not in found.values())
        alike = [one for one in free if _can_replace(one, old, is_only_change=len(was) == len(now) == 1)]
        if (
            len(was) > _MOST_VALUES and not is_one_fact
        ):  # amid much rewording, only the very same place counts
            placed = [
                one
                for one in alike
                if (one.left, one.right, one.lead[-4:]) == (old.left, old.right, old.lead[-4:])
            ]
        else:
            placed = [one for one in alike if one.left == old.left or (one.right and one.right == old.right)]
        if placed or (is_one_fact and len(alike) == 1 and (old.sort > Sort.NUMBER or old.left == old.right)):
            found[old] = (placed or alike)[0]
    return found


def _named_as_outdated(was: list[_Phrase], now: list[_Phrase], disowned: set[str]) -> dict[_Phrase, _Phrase]:
    """In "switched from Jira to Linear" the sentence itself says what went and what came, in any place."""
    gone = [one for one in was if one.sort > Sort.NUMBER and terms(one.text) <= disowned]
    came = [one for one in now if one.sort > Sort.NUMBER]
    return {gone[0]: came[0]} if len(gone) == len(came) == 1 else {}


def _can_replace(new: _Phrase, old: _Phrase, is_only_change: bool) -> bool:
    """Like replaces like. A value that was shortened, respelt or made a variable may still hold."""
    old_letters, new_letters = (re.sub(r"\W", "", one.text.lower()) for one in (old, new))
    is_longer_form = (
        (old.sort == Sort.WORD and new_letters.startswith(old_letters))
        or (old.sort == Sort.NAME and old_letters in new_letters)  # "Liz" and "Elizabeth"
        or spellings.is_more_precise(new.text, old.text)
    )
    is_variable = new.lead.endswith(("$", "{", "<")) and new.sort != Sort.NUMBER
    if is_longer_form or is_variable or terms(new.text) <= terms(old.text):
        return False
    if old.text.startswith("--") != new.text.startswith("--"):
        return False
    sorts = {old.sort, new.sort}
    if sorts == {Sort.NAME, Sort.SYMBOL} and "/" in old.text + new.text:
        return False  # a name and a path may be two ways to say one thing, as "CET" and "Europe/Oslo" are
    return len(sorts) == 1 or (min(sorts) > Sort.WORD and (Sort.CODE in sorts or is_only_change))


def _is_choice(value: _Phrase, successor: _Phrase, old: str, new: str) -> bool:
    """An ordinary word is a value only as in "use npm", "dark mode" or "status: open"."""
    if " " in value.text:
        return False
    if _TOOL.search(value.lead) or any(terms(f"{value.text} {successor.text}") <= one for one in CHOICES):
        return True
    return not value.right and bool(_STATE.search(value.lead) or disagreement(old, new) == 1)
