"""Reads what a model or a tool gave, without trusting its types."""

import json
from typing import Any


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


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
