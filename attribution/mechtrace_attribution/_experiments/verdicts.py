"""Sets an experiment's arms against each other, for one family or several."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, variance
from typing import Any

from mechtrace_attribution._experiments import measures
from mechtrace_attribution._experiments.arms import MEMORY_ARMS, SKILL_ARMS
from mechtrace_attribution._experiments.measures import UnitRecord
from mechtrace_attribution._statistics import mean

_TOLERANCE = 1e-9
_STANDARD_ERRORS = 2.2
_WHEN = {
    "blank": "with no lessons at all",
    "distractor": "after another family's lessons",
    "stale": "without the update",
    "wrong_mechanism": "with the declared channel withheld",
}


def trial_variance(records: Iterable[UnitRecord]) -> float:
    """Of one eval's score between trials: the mean over the treatment and its baseline."""
    scores = defaultdict(list)
    for record in records:
        for one in record.evals if record.unit.arm in (*MEMORY_ARMS[:2], *SKILL_ARMS[:2]) else ():
            scores[record.unit.arm, one.step.name].append(one.score)
    return mean(variance(trials) for trials in scores.values() if len(trials) > 1) or 0.0


class Group:
    """Families weigh the same. Two arms are compared on the evals that finished in both."""

    def __init__(
        self, records: Sequence[UnitRecord], arms: Sequence[str], observable: bool, variance: float
    ) -> None:
        self._arms, self._observable, self._variance = arms, observable, variance
        self._on = [record for record in records if record.unit.arm == arms[0] and record.evals]
        # arm: family: eval: trial: score
        self._scores: dict[str, dict[str, dict[str, dict[int, float]]]] = {}
        for record in records:
            evals = self._scores.setdefault(record.unit.arm, {}).setdefault(record.unit.family.name, {})
            for one in record.evals:
                evals.setdefault(one.step.name, {})[record.unit.trial] = one.score

    def summary(self) -> dict[str, Any]:
        on, off = self._arms[:2]
        delta, noise, pathway = self._gap(on, off), self._noise(), self._pathway()
        terms = self._mech_terms()
        verdict, reason = self._verdict(delta, noise or 0.0, pathway)
        return {
            "verdict": verdict,
            "reason": reason,
            "delta": delta,
            "noise": noise,
            "pathway": pathway,
            "mech": terms and measures.mech(terms),
            "arms": {arm: self.score(arm) for arm in self._arms if arm in self._scores},
            "near": self._by_distance("near"),
            "far": self._by_distance("far"),
            "mech_terms": terms,
        }

    def score(self, arm: str) -> float | None:
        return mean(self.family_scores(arm).values())

    def family_scores(self, arm: str) -> dict[str, float | None]:
        return {
            family: mean(mean(trials.values()) for trials in evals.values())
            for family, evals in self._scores[arm].items()
        }

    def _gap(self, arm: str, other: str) -> float | None:
        return mean(
            mean(
                fmean(trials.values()) - fmean(evals[name].values())
                for name, trials in self._scores[arm][family].items()
                if name in evals
            )
            for family, evals in self._scores[other].items()
        )

    def _noise(self) -> float | None:
        """The mean gap between two trials of one arm, in the arm where it is widest.

        A few trials often agree by luck, so it is at least what the whole experiment's spread implies.
        """
        gaps = []
        for families in self._scores.values():
            trials = sorted({trial for evals in families.values() for one in evals.values() for trial in one})
            pairs = itertools.combinations(trials[:20], 2)
            gaps.append(mean(_trial_gap(families.values(), first, second) for first, second in pairs))
        known = [gap for gap in gaps if gap is not None]
        scores = sum(len(record.evals) for record in self._on)
        return (
            max(*known, _STANDARD_ERRORS * math.sqrt(2 * self._variance / max(scores, 1))) if known else None
        )

    def _by_family(self, values: Iterable[tuple[UnitRecord, float | None]]) -> float | None:
        families = defaultdict(list)
        for record, value in values:
            families[record.unit.family.name].append(value)
        return mean(mean(family) for family in families.values())

    def _pathway(self) -> float | None:
        if not self._observable:
            return None
        return self._by_family(
            (record, measures.pathway(one, record.unit.family.channel))
            for record in self._on
            for one in record.evals
        )

    def _by_distance(self, distance: str) -> float | None:
        return self._by_family(
            (record, one.score)
            for record in self._on
            for one in record.evals
            if one.step.distance == distance
        )

    def _mech_terms(self) -> dict[str, float] | None:
        if not (self._observable and self._on):
            return None
        terms = [(record, measures.mech_terms(record)) for record in self._on]
        return {
            name: self._by_family((record, values[name]) for record, values in terms) or 0.0
            for name in measures.MECH_TERMS
        }

    def _verdict(self, delta: float | None, noise: float, pathway: float | None) -> tuple[str | None, str]:
        on, off = self._arms[:2]
        if delta is None:
            return None, f"no eval finished in both {on} and {off}"
        if abs(delta) <= noise + _TOLERANCE:
            same = abs(delta) <= _TOLERANCE
            return (
                "no_gain",
                f"{on} and {off} scored the same" if same else "the gap is within the noise of trials",
            )
        if delta < 0:
            return "harmful", f"{on} scored below {off}"
        if doubts := [*self._path_doubts(pathway), *self._control_doubts(noise)]:
            return "unsupported", f"the score rose, but {'; '.join(doubts)}"
        beaten = off if self._arms == SKILL_ARMS else "off and every control"
        return "supported", f"{on} beat {beaten}, and the trace shows the path"

    def _path_doubts(self, pathway: float | None) -> list[str]:
        if pathway is None:
            return ["its reads were not observable" if self._observable else "no read or write was traced"]
        return ["the trace does not show the declared channel being read and used"] * (
            pathway < 0.5 - _TOLERANCE
        )

    def _control_doubts(self, noise: float) -> list[str]:
        if self._arms == SKILL_ARMS or not self._observable:
            return []
        gaps = {arm: self._gap(self._arms[0], arm) for arm in MEMORY_ARMS[2:] if arm in self._scores}
        matched = [_WHEN[arm] for arm, gap in gaps.items() if gap is not None and gap <= noise + _TOLERANCE]
        missing = [arm for arm in MEMORY_ARMS if arm not in self._arms or gaps.get(arm, 0) is None]
        doubts = [f"it did as well {' and '.join(matched)}"] if matched else []
        return doubts + ([f"there is no score for {', '.join(missing)}"] if missing else [])


def _trial_gap(families: Iterable[dict[str, dict[int, float]]], first: int, second: int) -> float | None:
    gap = mean(
        mean(
            trials[first] - trials[second]
            for trials in evals.values()
            if first in trials and second in trials
        )
        for evals in families
    )
    return None if gap is None else abs(gap)
