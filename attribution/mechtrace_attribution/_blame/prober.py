"""Asks whether withholding a set of items flips the outcome, within a budget of reruns."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

Items = frozenset[int]
NOTHING: Items = frozenset()
_HANGS = 2  # a set that times out this often is taken to change nothing, and is not run again


class BudgetSpent(Exception):
    pass


class Prober:
    """It trusts one rerun of a set until the agent has shown noise, and then repeats until it is sure."""

    def __init__(
        self,
        rerun: Callable[[Items], bool | None],
        budget: int,
        *,
        ahead: Callable[[list[Items]], None] | None = None,
        hangs: int = _HANGS,
    ) -> None:
        """`rerun` says whether the outcome flipped, or None if there was no outcome.

        `ahead` is told of sets that are about to be rerun, so that it can start them side by side.
        """
        self._rerun, self.budget, self._ahead, self._most_hangs = rerun, budget, ahead, hangs
        self._seen: dict[Items, list[bool]] = defaultdict(list)
        self._hangs: Counter[Items] = Counter()
        self.spent = 0
        self.doubt = 0  # rises with each lead that came to nothing

    @property
    def noisy(self) -> bool:
        return self.doubt > 0

    def fresh(self, items: Items) -> bool:
        flipped = False if self._hangs[items] >= self._most_hangs else None
        while flipped is None:
            if self.spent >= self.budget:
                raise BudgetSpent
            self.spent += 1
            if (flipped := self._rerun(items)) is None:
                self._hangs[items] += 1
                flipped = False if self._hangs[items] >= self._most_hangs else None
        if (not flipped) in self._seen[items]:
            self.doubt = max(self.doubt, 1)
        self._seen[items].append(flipped)
        return flipped

    def round(self, sets: list[Items]) -> list[bool]:
        if self._ahead is not None and self.spent + len(sets) <= self.budget:
            self._ahead(sets)
        return [self.fresh(items) for items in sets]

    def flips(self, withheld: Iterable[int], *, again: bool = False) -> bool:
        items = frozenset(withheld)
        if again or not self._seen[items]:
            self.fresh(items)
        while self.noisy and abs(self._lean(items)) < math.log(3 * (1 + self.doubt)):
            self.fresh(items)
        return self._lean(items) > 0 if self.noisy else self._seen[items][-1]

    def _lean(self, items: Items) -> float:
        """The log odds that this set flips the outcome most of the time, against as often as no set does."""
        plain = self._seen[NOTHING]
        chance = min((sum(plain) + 0.3) / (len(plain) + 2), 0.55)
        effect = max(0.75, chance + 0.35)
        flips = sum(self._seen[items])
        stays = len(self._seen[items]) - flips
        return flips * math.log(effect / chance) + stays * math.log((1 - effect) / (1 - chance))
