"""Tells when an edit only spelt a value in another way, so that the old spelling is still true."""

import re
from collections import Counter
from fractions import Fraction

_CLOCK = re.compile(r"(?i)\b(\d\d?)(?:[:.](\d\d))? ?([ap])\.?m\b|\b(\d\d?):(\d\d)\b")
_PHONE = re.compile(r"\(?\d{2,4}\)?(?:[ .-]\d{2,4}){2,4}\b")
_AMOUNT = re.compile(r"(?i)(?<![\w.-])(\d{1,15}(?:\.\d{1,9})?) ?([a-z]*)(?![\w-]|\.\d)")
_SIZES = {
    "": {"k thousand": 10**3, "million": 10**6},
    "time": {
        "ms millisecond": 1,
        "s sec second": 10**3,
        "min minute": 60 * 10**3,
        "h hr hour": 3600 * 10**3,
        "day": 86_400 * 10**3,
        "week": 604_800 * 10**3,
    },
    "months": {"month": 1, "year": 12},
    "bytes": {"kb kib": 2**10, "mb mib": 2**20, "gb gib": 2**30, "tb tib": 2**40},
    "weight": {"mg": 1, "g gram": 10**3, "kg": 10**6},
}
_UNITS = {
    name: (measure, size)
    for measure, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
}


def has_same_figures(old: str, new: str) -> bool:
    """As "14:00" and "2pm" have, or "120 seconds" and "2 minutes", or two spellings of a phone number."""
    return _figures(old) == _figures(new)


def is_of_a_figure(word: str) -> bool:
    return word[0].isdigit() or word.lower() in _UNITS


def is_more_precise(new: str, old: str) -> bool:
    """As version 3.12.4 is than 3.12. The amount 3.12 is another one than 3."""
    return "." in old and new.startswith(f"{old}.")


def _figures(text: str) -> Counter[object]:
    found: Counter[object] = Counter()
    for hour, minute, half, full_hour, full_minute in _CLOCK.findall(text):
        hours = int(hour) % 12 + 12 * (half.lower() == "p") if hour else int(full_hour)
        found[hours, int(minute or full_minute or 0)] += 1
    text = _CLOCK.sub(" ", text)
    found.update(re.sub(r"\D", "", number) for number in _PHONE.findall(text))
    text = _PHONE.sub(" ", text)
    for number, unit in _AMOUNT.findall(text):
        measure, size = _UNITS.get(unit.lower()) or _UNITS.get(unit.lower().removesuffix("s"), ("", 1))
        # The digits of a version are compared as they are: 3.1 is not 3.10.
        found[measure, Fraction(number) * size if size != 1 or "." not in number else number] += 1
    found.update(re.findall(r"\S*\d\S*", _AMOUNT.sub(" ", text)))
    return found
