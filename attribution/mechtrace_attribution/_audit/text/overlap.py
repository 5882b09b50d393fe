"""How much of one text another says, and an index that finds the texts which say the most of it."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Generic, TypeVar

from mechtrace_attribution._audit.text.lexicon import IDENTIFIER, NAME, split, stem, terms_of

T = TypeVar("T")
Weights = dict[str, int]  # by term: 1 for an ordinary word, 2 for a name or number, 3 for an identifier

_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:[DMS]r|Ms|St|vs)\.)(?<!\b(?:Mrs|e\.g|i\.e)\.)\s+|\n\s*|(?<=。)|\", ?\""
)
# A model adds these words when it turns what it heard into a note.
_FRAMING_WORDS = "want wish like ask request note remember mention say said fact customer client dr mr ms mrs"
_FRAMING = frozenset(map(stem, _FRAMING_WORDS.split()))
_LOOKED_AT = 200  # texts for each term: the latest before the time that is asked about


def sentences_of(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _END.split(text.replace("\u2019", "'")))))


@functools.lru_cache(maxsize=2**14)
def weights_of(text: str) -> Weights:
    """It is for short texts. Do not change the result, which is shared."""
    found: Weights = {}
    for position, token in enumerate(split(text)):
        for term, _, grade in terms_of(token):
            if term not in _FRAMING:
                is_named = term[0].isdigit() or (grade == NAME and position > 0)
                found[term] = 3 if grade == IDENTIFIER else 1 + is_named
    return found


def terms_in_text(text: str) -> set[str]:
    return set().union(*map(_terms_in_piece, text.split()))


@functools.lru_cache(maxsize=2**16)
def _terms_in_piece(piece: str) -> tuple[str, ...]:
    """Splitting at spaces is quick, so only pieces that are new meet the tokenizer."""
    return tuple(term.term for token in split(piece) for term in terms_of(token))


def cover(weights: Weights, terms: Collection[str]) -> float:
    """The share of the first text, by weight, that is among the terms."""
    return sum(weight for term, weight in weights.items() if term in terms) / (sum(weights.values()) or 1)


def particulars(weights: Weights) -> set[str]:
    return {term for term, weight in weights.items() if weight > 1}


def is_on_topic(weights: Weights, terms: Collection[str]) -> bool:
    """Whether half of the first text's ordinary words are among the terms, whatever its names and numbers."""
    return cover({term: 1 for term, weight in weights.items() if weight == 1} or weights, terms) >= 0.5


def is_said(weights: Weights, terms: set[str]) -> bool:
    """Whether the terms say what the first text does: nearly all of it, or its topic with all its values."""
    named = particulars(weights)
    if not named <= terms:
        return cover(weights, terms) >= 0.8
    return is_on_topic(weights, terms) or cover(weights, terms) >= 0.6


class TextIndex(Generic[T]):
    def __init__(self, texts: Iterable[tuple[int, Collection[str], T]]) -> None:
        """Each text is given as its time, its terms and what it stands for."""
        self._texts = sorted(texts, key=lambda text: text[0])
        self._holders: dict[str, list[int]] = defaultdict(list)
        for number, (_, terms, _) in enumerate(self._texts):
            for term in terms:
                self._holders[term].append(number)

    def before(self, weights: Weights, ns: int) -> list[tuple[float, T]]:
        """The texts up to a time that share a term, each with how much it covers, in order of time."""
        return self._near(weights, ns, -_LOOKED_AT, 0)

    def after(self, weights: Weights, ns: int) -> list[tuple[float, T]]:
        return self._near(weights, ns, 0, _LOOKED_AT)

    def _near(self, weights: Weights, ns: int, back: int, on: int) -> list[tuple[float, T]]:
        cut, found = bisect.bisect_right(self._texts, ns, key=lambda text: text[0]), set()
        for term in weights:
            at = bisect.bisect_left(holders := self._holders.get(term, []), cut)
            found.update(holders[max(at + back, 0) : at + on])
        total, wanted, texts = (
            sum(weights.values()) or 1,
            set(weights),
            map(self._texts.__getitem__, sorted(found)),
        )
        return [
            (sum(map(weights.__getitem__, wanted.intersection(terms))) / total, one)
            for _, terms, one in texts
        ]
