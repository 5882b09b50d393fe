"""Tests and intervals on arrays of scores. Each is seeded, and none depends on the order of its input.

SciPy is slow to load, so it is imported where it is used.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05
POWER = 0.8
TOLERANCE = 1e-9
RESAMPLES = 10_000
_MAX_BINS = 256
_ENUMERATED = 16


class _Bins(NamedTuple):
    """Values gathered so that a resample costs the same however many there are.

    Up to _MAX_BINS distinct values are kept as they are. More are cut into runs of neighbours, and the
    little spread inside each run is drawn from a normal distribution.
    """

    counts: NDArray[np.int64]
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, values: Floats) -> "_Bins":
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= _MAX_BINS:
            return cls(counts, distinct, np.zeros(len(distinct)))
        runs = np.array_split(np.sort(values), _MAX_BINS)
        sizes, means, variances = zip(*((len(run), run.mean(), run.var()) for run in runs), strict=True)
        return cls(np.array(sizes), np.array(means), np.array(variances))

    def sums(self, drawn: NDArray[np.int64], rng: np.random.Generator) -> Floats:
        """The total of each resample, given how many values it drew from each bin."""
        spread = np.sqrt((drawn * self.variances).sum(axis=1))
        return np.asarray((drawn * self.means).sum(axis=1) + spread * rng.standard_normal(len(drawn)))


def mean(values: Floats) -> float:
    return math.fsum(values) / len(values)


def mcnemar(gains: int, regressions: int) -> float:
    """The exact two-sided test."""
    from scipy.special import betainc

    fewer, more = sorted((gains, regressions))
    return 1.0 if more - fewer <= 1 else min(1.0, 2 * float(betainc(more, fewer + 1, 0.5)))


def bootstrap_interval(differences: Floats, seed: int) -> tuple[float, float]:
    """The percentile bootstrap of the mean. On small sets that is too narrow, so it takes in Student's."""
    from scipy.special import stdtrit

    size, centre = len(differences), mean(differences)
    bins, rng = _Bins.of(differences), np.random.default_rng(seed)
    if len(bins.counts) == 1:
        return centre, centre
    if size <= min(_MAX_BINS, 8 * len(bins.counts)):  # then it is quicker to draw the tasks themselves
        means = np.sort(differences)[rng.integers(size, size=(RESAMPLES, size))].mean(axis=1)
    else:
        means = bins.sums(rng.multinomial(size, bins.counts / size, RESAMPLES), rng) / size
    low, high = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2])
    error = math.sqrt(math.fsum((differences - centre) ** 2) / (size - 1) / size)
    reach = float(stdtrit(size - 1, 1 - ALPHA / 2)) * error
    return min(float(low), centre - reach), max(float(high), centre + reach)


def sign_flip(differences: Floats, seed: int) -> float:
    """How often the total is as far from zero when each task's two scores may swap. Exact on small sets."""
    sizes = np.sort(np.abs(differences[differences != 0]))
    observed = abs(math.fsum(differences)) - TOLERANCE
    if len(sizes) <= _ENUMERATED:
        totals = np.zeros(1)
        for size in sizes:
            totals = np.concatenate([totals - size, totals + size])
        return float(np.mean(np.abs(totals) >= observed))
    bins, rng = _Bins.of(sizes), np.random.default_rng(seed)
    signs = 2 * rng.binomial(bins.counts, 0.5, (RESAMPLES, len(bins.counts))) - bins.counts
    spread = math.sqrt((bins.counts * bins.variances).sum())
    return _tail((signs * bins.means).sum(axis=1) + spread * rng.standard_normal(RESAMPLES), observed)


def adjusted(p_values: Sequence[float | None], *, bonferroni: bool) -> list[float | None]:
    """Holm's correction, or Bonferroni's, over the tests that were made."""
    made = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    result: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, place) in enumerate(made):
        highest = max(highest, min(1.0, p * (len(made) if bonferroni else len(made) - rank)))
        result[place] = highest
    return result


def tasks_needed(pairs: int, gains: int, regressions: int) -> int | None:
    """How many tasks give McNemar's test POWER at these rates of gain and regression."""
    if gains == regressions:
        return None
    changed, gap = (gains + regressions) / pairs, abs(gains - regressions) / pairs
    quantile = NormalDist().inv_cdf
    reach = quantile(1 - ALPHA / 2) * math.sqrt(changed) + quantile(POWER) * math.sqrt(changed - gap**2)
    # The exact test is stricter than this normal approximation, by about two more changed tasks in net.
    return math.ceil((reach / gap) ** 2 + 2 / gap)


def unpaired(strata: Sequence[tuple[Floats, Floats]], seed: int) -> tuple[float, tuple[float, float], float]:
    """The second group's mean minus the first's, its interval and p. Groups meet only within a stratum."""
    sizes = np.array([(len(first), len(second)) for first, second in strata])
    weights = sizes.prod(axis=1) / sizes.sum(axis=1)  # Mantel and Haenszel's
    gaps = np.array([mean(second) - mean(first) for first, second in strata])
    total = float((weights * gaps).sum())  # how far the first groups' scores fall short of an even split
    rng, shuffled = np.random.default_rng(seed), np.zeros(RESAMPLES)
    for first, second in strata:
        both = np.concatenate([first, second])
        bins = _Bins.of(both)
        few = len(first) <= 4 * len(bins.counts)  # then it is quicker to draw the runs themselves
        drawn = rng.multivariate_hypergeometric(
            bins.counts, len(first), RESAMPLES, method="count" if few else "marginals"
        )
        shuffled += len(first) * mean(both) - bins.sums(drawn, rng)
    delta = total / float(weights.sum())
    low, high = _padded_interval(strata, weights / weights.sum())
    return delta, (min(low, delta), max(high, delta)), _tail(shuffled, abs(total) - TOLERANCE)


def _padded_interval(strata: Sequence[tuple[Floats, Floats]], weights: Floats) -> tuple[float, float]:
    """After Agresti and Caffo, each group gets one more worst and one more best score.

    A handful of runs that all passed would otherwise look certain.
    """
    from scipy.special import stdtrit

    scores = np.concatenate([group for stratum in strata for group in stratum])
    ends = np.array([0.0, 1.0] if np.isin(scores, (0, 1)).all() else [scores.min(), scores.max()])
    centre = variance = 0.0
    for weight, stratum in zip(weights.tolist(), strata, strict=True):
        for sign, group in zip((-1, 1), stratum, strict=True):
            size = len(group) + 2 * weight
            middle = (math.fsum(group) + weight * math.fsum(ends)) / size
            squares = math.fsum((group - middle) ** 2) + weight * math.fsum((ends - middle) ** 2)
            centre += sign * weight * middle
            variance += weight**2 * squares / size**2
    smaller = min(sum(len(stratum[side]) for stratum in strata) for side in (0, 1))
    reach = float(stdtrit(smaller + 1, 1 - ALPHA / 2)) * math.sqrt(variance)
    widest = float(ends[1] - ends[0])
    return max(centre - reach, -widest), min(centre + reach, widest)


def _tail(resampled: Floats, observed: float) -> float:
    return (1 + int((np.abs(resampled) >= observed).sum())) / (1 + len(resampled))
