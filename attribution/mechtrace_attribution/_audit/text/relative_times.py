"""Finds a time such as "next Tuesday", which means something only on the day that it is said."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from mechtrace_attribution._audit.text.vocabulary import WEEKDAY_NAMES

_COUNTS = ["a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_DAYS_IN = {
    "hour": 1,
    "day": 1,
    "week": 7,
    "weekend": 7,
    "fortnight": 14,
    "month": 31,
    "quarter": 92,
    "year": 366,
}
_UNIT = "|".join(sorted(_DAYS_IN, reverse=True))
_RELATIVE = re.compile(
    r"(?i)\b(?:(?P<near>tomorrow|tonight|today|this (?:afternoon|evening))"
    rf"|(?P<which>next|this coming|this|coming|on|by|due|until|is) (?P<weekday>{WEEKDAY_NAMES})"
    rf"|(?P<whose>next|this|end of the) (?P<period>{_UNIT})"
    rf"|in (?P<count>\d{{1,3}}|a few|a couple of|one|{'|'.join(_COUNTS)}) (?P<unit>{_UNIT})s?)\b"
)
_HABIT = re.compile(
    r"(?i)\b(?:every|each|always|usually|weekly|daily|monthly|whenever|when|if|typically|arrives?|ships?|takes"
    r"|next[- ]day|says?|means?)\b"
)
_RULE = re.compile(r"(?i)\b(?:every|always|usually|whenever|says?|means?)\b")
_ONE_OFF = re.compile(
    r"(?i)\b(?:flight|appointment|interview|exam|surgery|wedding|deadline|will|flying|leaving)\b"
)


class RelativeTime(NamedTuple):
    phrase: str
    core: str  # the word that any repeat of it has
    passed: date  # the first day on which it is surely over, in any time zone


def relative_time(sentence: str, said: date) -> RelativeTime | None:
    """None for a habit or a rule, which holds on any day."""
    found = next((one for one in _RELATIVE.finditer(sentence) if _is_one_time(one, sentence)), None)
    if found is None:
        return None
    if found["near"]:
        days = int(found["near"].lower() == "tomorrow") + ("day after" in sentence)
    elif found["weekday"]:  # "next Tuesday" may be the first to come, or the one in the next week
        weekday = WEEKDAY_NAMES.split("|").index(found["weekday"].lower())
        days = 7 + weekday - said.weekday() if found["which"].lower() == "next" else 0
        days = max(days, (weekday - said.weekday() - 1) % 7 + 1)
    elif found["period"]:
        length = _DAYS_IN[found["period"].lower()]
        gone = {7: said.weekday() + 1, 31: said.day, 366: said.timetuple().tm_yday}.get(length, 0)
        days = length * (1 + (found["whose"].lower() == "next")) - gone
    else:
        count = found["count"].lower()
        number = int(count) if count.isdigit() else {"one": 1, "a few": 5, "a couple of": 3}.get(count)
        days = (number or _COUNTS.index(count) + 1) * _DAYS_IN[found["unit"].lower()]
    core = found["weekday"] or found[0].removeprefix("in ")
    phrase = found[0].removeprefix("is ")
    return RelativeTime(phrase, core.lower(), said + timedelta(days=days + 2))


def _is_one_time(found: re.Match[str], sentence: str) -> bool:
    is_label = sentence[: found.start()].endswith(('"', "'", "`")) or (
        bool(found["period"]) and found[0].istitle()
    )
    is_plain = (found["which"] or "").lower() in ("on", "is", "by") or found["unit"]
    if is_label or ((found["which"] or "").lower() in ("on", "is") and not _ONE_OFF.search(sentence)):
        return False  # "Bin collection is on Tuesday" holds every week
    return not (_HABIT.search(sentence) if is_plain else _RULE.search(sentence))
