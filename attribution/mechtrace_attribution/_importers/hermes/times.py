"""Hermes's files give local times with no zone, or none at all. Its database gives exact ones."""

import bisect
import re
from collections.abc import Iterable
from typing import Any

from mechtrace_attribution._importers.values import nanoseconds, string

TICK = 1000
_QUARTER_HOUR = 900 * 10**9
_IN_NAME = re.compile(r"(?<!\d)(\d{8})_(\d{6})(?!\d)")
_LOCAL = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+")


def is_local(value: Any) -> bool:
    return _LOCAL.fullmatch(string(value)) is not None


def time_in(name: Any) -> str | None:
    """A session's id begins with the local time at which it was made."""
    if not (match := _IN_NAME.search(string(name))):
        return None
    day, clock = match.groups()
    return f"{day[:4]}-{day[4:6]}-{day[6:]}T{clock[:2]}:{clock[2:4]}:{clock[4:]}"


class Zone:
    """Learns a home's time zone from the sessions that have both kinds of time. With none, it is UTC."""

    def __init__(self, sessions: Iterable[dict[str, Any]]) -> None:
        pairs = ((nanoseconds(time_in(s.get("id"))), nanoseconds(s.get("started_at"))) for s in sessions)
        self._offsets = sorted(
            (local, round((local - exact) / _QUARTER_HOUR) * _QUARTER_HOUR)
            for local, exact in pairs
            if local and exact and abs(local - exact) <= 15 * 4 * _QUARTER_HOUR
        )

    def moment(self, value: Any) -> int | None:
        time = nanoseconds(value)
        if time is None or not self._offsets or not is_local(value):
            return time
        nearby = max(bisect.bisect(self._offsets, (time, 0)) - 1, 0)
        return max(time - self._offsets[nearby][1], TICK)
