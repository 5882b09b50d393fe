"""Reads fields of a log without trusting their types: formats change, and lines get damaged."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

from mechtrace._interface import decoded, mapping, mappings, message_text, string

__all__ = ["count", "decoded", "keyword", "mapping", "mappings", "message_text", "nanoseconds", "string"]

_DIGITS = re.compile("[0-9]{1,15}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def keyword(value: Any) -> str:
    """One of a fixed set of words, such as a role, however it was typed."""
    return unicodedata.normalize("NFKC", string(value)).strip(" .").lower()


def count(value: Any) -> int | None:
    """A whole number, which a program that rewrote the log may have made 7.0 or "7"."""
    if (type(value) is float and value.is_integer()) or (type(value) is str and _DIGITS.fullmatch(value)):
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**50 else None


def nanoseconds(value: Any) -> int | None:
    """From ISO 8601 text (UTC unless it says otherwise), or seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(value.strip().upper())
            micros = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
        else:
            micros = round(float(value) * (1e3 if float(value) > 1e11 else 1e6))
    except (TypeError, ValueError, OverflowError):
        return None
    return micros * 1000 if 0 < micros < 2**52 else None
