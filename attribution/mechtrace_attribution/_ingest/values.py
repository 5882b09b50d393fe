"""Reads fields of a log without trusting their types: formats change, and lines get damaged."""

import json
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def keyword(value: Any) -> str:
    """One of a fixed set of words, such as a role, however it was typed."""
    return unicodedata.normalize("NFKC", string(value)).strip(" .").lower()


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**50 else None


def decoded(value: Any) -> Any:
    """The JSON value at the start of a text, which may go on with a note; any other value as it is."""
    try:
        return json.JSONDecoder().raw_decode(value.lstrip())[0] if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def message_text(content: Any) -> str:
    """A message's content is text, or a list of blocks of which some hold text."""
    if isinstance(content, str):
        return content
    return "\n".join(string(block.get("text")) for block in mappings(content) if block.get("text"))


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
