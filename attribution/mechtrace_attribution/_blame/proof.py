"""Tests a candidate on fresh reruns, so that the luck that picked it counts for nothing.

Each round runs the candidate and its rivals in random order. The evidence against "no difference" is an
e-value for two proportions (Turner, Ly and Grünwald, arXiv 2106.02693): by chance it ever reaches
1/a with probability at most a, so it may be checked after every round.
"""

import math
import random
from dataclasses import dataclass

from mechtrace_attribution._blame.prober import NOTHING, Items, Prober
from mechtrace_attribution._statistics import wilson

FALSE_ALARMS = 0.05
_GIVE_UP = 0.25
# The effects looked for: weight, how often a rival flips the outcome, how often the candidate does.
_EFFECTS = ((0.4, 0.02, 0.98), (0.2, 0.15, 0.85), (0.1, 0.3, 0.7), (0.15, 0.04, 0.55), (0.15, 0.45, 0.96))


@dataclass(frozen=True)
class Proof:
    items: Items
    rounds: int
    flipped: int  # in how many rounds withholding them flipped the outcome
    flipped_anyway: int  # and in how many it flipped with nothing withheld

    @property
    def effect(self) -> float:
        return (self.flipped - self.flipped_anyway) / self.rounds

    @property
    def interval(self) -> tuple[float, float]:
        """Newcombe's 95% interval for a difference of proportions."""
        (below, above), (under, over) = map(self._reach, (self.flipped, self.flipped_anyway))
        return self.effect - math.hypot(below, over), self.effect + math.hypot(above, under)

    def _reach(self, count: int) -> tuple[float, float]:
        share = count / self.rounds
        low, high = wilson(share, self.rounds)
        return share - low, high - share


class Judge:
    """Shares FALSE_ALARMS out among all the candidates of one search: 1/2, 1/6, 1/12 and so on."""

    def __init__(self, prober: Prober, draw: random.Random) -> None:
        self._prober, self._draw = prober, draw
        self._rejected = 0
        self.pending: Items = NOTHING  # the candidate in hand, should the budget run out

    def prove(self, items: Items) -> Proof | None:
        """Every member must matter: the set must beat withholding nothing, and itself less any one."""
        self.pending = items
        needed = (self._rejected + 1) * (self._rejected + 2) / FALSE_ALARMS
        rivals = list(dict.fromkeys([NOTHING, *(items - {item} for item in sorted(items))]))
        outcomes: dict[Items, list[bool]] = {withheld: [] for withheld in (items, *rivals)}
        while rivals:
            order = self._draw.sample([items, *rivals], len(rivals) + 1)
            for withheld, flipped in zip(order, self._prober.round(order), strict=True):
                outcomes[withheld].append(flipped)
            evidence = {rival: _evidence(outcomes[rival], outcomes[items]) for rival in rivals}
            if min(evidence.values()) < _GIVE_UP and len(outcomes[items]) >= 3:
                self.pending = NOTHING
                self._rejected += 1
                self._prober.doubt += 1
                return None
            rivals = [rival for rival in rivals if evidence[rival] < needed]
        self.pending, rounds = NOTHING, len(outcomes[NOTHING])
        return Proof(items, rounds, sum(outcomes[items][:rounds]), sum(outcomes[NOTHING]))


def _evidence(rival: list[bool], candidate: list[bool]) -> float:
    total = 0.0
    for weight, low, high in _EFFECTS:
        same = (low + high) / 2
        log_ratio = _fit(rival, low) + _fit(candidate, high) - _fit(rival, same) - _fit(candidate, same)
        total += weight * math.exp(min(log_ratio, 100))
    return total


def _fit(outcomes: list[bool], rate: float) -> float:
    return sum(outcomes) * math.log(rate) + (len(outcomes) - sum(outcomes)) * math.log(1 - rate)
