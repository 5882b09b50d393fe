"""Reads a memory's time, however it is spelt, unless it could mean two days."""

import contextlib
import re
import unicodedata
from datetime import datetime
from typing import Any

from mechtrace_attribution._importers.values import nanoseconds

_CLOCK = re.compile(
    r"(?:T|\bAT )?(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)? ?([AP]M)? ?(?:UTC|GMT|Z)? ?([+-]\d\d(?::?\d\d)?)?"
)
_NOISE = re.compile(r"\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(?:ST|ND|RD|TH)|\(.*\)|[-,./年月日]")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def time_of(value: Any) -> int:
    """Gives 0 if there is no time, and raises ValueError if there is one that cannot be read."""
    text = "" if value is None else unicodedata.normalize("NFKC", str(value)[:80]).strip().upper()
    if text in ("", "0"):
        return 0
    if text.isdecimal() and len(text) == 8:
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    elif text.isdecimal() and len(text) in (16, 19):  # These are microseconds or nanoseconds.
        text = f"{text[:10]}.{text[10:16]}"
    if time := nanoseconds(text):
        return time
    readings = {nanoseconds(reading) for reading in _readings(text)}
    if len(readings) == 1 and (time := readings.pop()):
        return time
    why = "could be day first or month first" if len(readings) > 1 else "cannot be read"
    raise ValueError(f"the time {text!r} {why}; write it as 2026-03-01T10:00:00Z")


def _readings(text: str) -> list[str]:
    """Gives each thing that the text could mean, in ISO 8601."""
    time = ""
    if clock := _CLOCK.search(text):
        hour, minute, second, half, zone = clock.groups("")
        hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
        time, text = f"T{hours:02}:{minute}{second}{zone}", text.replace(clock[0], " ")
    day, readings = " ".join(_NOISE.sub(" ", text).split()), []
    for spelling in _DAYS:
        with contextlib.suppress(ValueError):
            # Dots are only used with the day first.
            if not (spelling == "%m %d %Y" and "." in text):
                readings.append(f"{datetime.strptime(day, spelling).date()}{time}")
    return readings
