"""Looks for the smallest set of items whose withholding flips the outcome.

Items are numbers, and the suspects come first.
"""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence

from mechtrace_attribution._blame.prober import NOTHING, Prober
from mechtrace_attribution._blame.proof import Judge, Proof

_TRIES_TO_REPEAT = 6
_SUSPECTS_ALONE = 3
_RANDOM_SETS = 24
# With few items, one unlucky rerun of each set would end the search, so it goes round again.
_LEAST_RERUNS = 12


class Search:
    def __init__(self, prober: Prober) -> None:
        self._prober, self._draw = prober, random.Random(0)
        self.judge = Judge(prober, self._draw)

    def repeats(self) -> bool:
        """Whether a plain rerun gives the outcome in question."""
        return any(not self._prober.fresh(NOTHING) for _ in range(_TRIES_TO_REPEAT))

    def culprits(self, count: int, suspects: int) -> Iterator[Proof]:
        if proof := self.culprit_among(list(range(count)), suspects):
            yield proof

    def culprit_among(self, items: list[int], suspects: int) -> Proof | None:
        again = False
        while items and (not again or self._prober.noisy or self._prober.spent < _LEAST_RERUNS):
            before = self._prober.spent
            if proof := self._first_proof(self._candidates(items, suspects), again):
                return proof
            if self._prober.spent == before:
                break
            again = True
        return None

    def needed(self, count: int) -> Iterator[Proof]:
        """Each set that a passing run cannot do without. Several in one set stand in for each other."""
        rest = list(range(count))
        while rest:
            if proof := self._first_proof([rest], again=False) or self._first_proof([rest], again=True):
                yield proof
                rest = [item for item in rest if item not in proof.items]
            else:
                return

    def _first_proof(self, candidates: Iterable[Sequence[int]], again: bool) -> Proof | None:
        for candidate in candidates:
            flips = bool(candidate) and self._prober.flips(candidate, again=again)
            while flips:
                found = self._narrowed(sorted(candidate))
                if found and (proof := self.judge.prove(frozenset(found))):
                    return proof
                flips = self._prober.flips(candidate, again=True)
        return None

    def _narrowed(self, pool: list[int]) -> list[int]:
        """The last item of the shortest prefix that flips is in the set. The rest of it is before that."""
        found: list[int] = []
        while pool and not (found and self._prober.flips(found)):
            low, high = 0, len(pool)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if self._prober.flips(found + pool[:middle]) else (middle, high)
            found.append(pool[low])
            pool = pool[:low]
            if self._prober.noisy and pool and not self._prober.flips(found + pool, again=True):
                return []
        if not self._prober.noisy:
            return found
        for item in list(found):  # a chance result on the way may have let in a bystander
            if len(found) > 1 and self._prober.flips(set(found) - {item}, again=True):
                found.remove(item)
        return found if self._prober.flips(found, again=True) else []

    def _candidates(self, items: list[int], suspects: int) -> Iterator[Sequence[int]]:
        """Withholding everything fails if the answer needs one item, so most of these spare some."""
        count = len(items)
        yield from ([item] for item in items[: min(suspects, _SUSPECTS_ALONE)])
        yield items[:suspects]
        yield items
        yield from self._separating(items)
        if count <= 5:
            yield from (subset for size in range(1, count) for subset in itertools.combinations(items, size))
            return
        # One culprit among many needed items is found by small sets; many culprits, by large ones.
        block = math.isqrt(count)
        yield from (items[start : start + block] for start in range(0, count, block))
        yield from (items[:start] + items[start + block :] for start in range(0, count, block))
        if count <= _RANDOM_SETS:
            yield from (items[:at] + items[at + 1 :] for at in range(count))
        for share in itertools.islice(itertools.cycle((0.67, 0.5, 0.33)), _RANDOM_SETS):
            yield [item for item in items if self._draw.random() < share]
        yield from ([item] for item in items)

    def _separating(self, items: list[int]) -> Iterator[list[int]]:
        """The fewest sets such that, for any two items, one set has the first and not the second.

        Each item joins its own choice of half the sets, and no such choice contains another: 8 sets
        serve 70 items.
        """
        size = next(size for size in itertools.count(2) if math.comb(size, size // 2) >= len(items))
        choices = self._draw.sample(list(itertools.combinations(range(size), size // 2)), len(items))
        for number in range(size):
            yield [item for item, choice in zip(items, choices, strict=True) if number in choice]
