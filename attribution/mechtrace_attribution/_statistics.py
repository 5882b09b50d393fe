"""Figures that blame, experiments and paths share."""

import math
from collections.abc import Iterable
from statistics import fmean

_Z = 1.96


def mean(values: Iterable[float | None]) -> float | None:
    """Of those that are known; None if none is."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval. It errs wide for a mean of graded scores."""
    spread = _Z**2 / count
    middle = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(max(spread * share * (1 - share), 0) + spread**2 / 4) / (1 + spread)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)
