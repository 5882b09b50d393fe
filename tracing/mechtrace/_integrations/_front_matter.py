"""The block at the top of a SKILL.md."""

import json
import re

import yaml

_BLOCK = re.compile(r"\s*---[ \t]*\n(?:.*\n)*?---[ \t]*(?:\n|\Z)")
_DESCRIPTION = re.compile(r"^description[ \t]*:(.*(?:\n+[ \t].*)*)", re.MULTILINE)
_MAX_BLOCK = 65_536


def split(text: str) -> tuple[str, str]:
    """The front matter, which may be empty, and the body."""
    end = block.end() if (block := _BLOCK.match(text, 0, _MAX_BLOCK)) else 0
    return text[:end], text[end:]


def description(text: str) -> str | None:
    """Only this entry is parsed: people write front matter that is not valid YAML, and agents accept it."""
    if (entry := _DESCRIPTION.search(split(text)[0])) is None:
        return None
    try:
        value = yaml.load(entry[0], yaml.BaseLoader)["description"]
    except (yaml.YAMLError, RecursionError, TypeError, KeyError, ValueError, OverflowError):
        value = None
    return (value if isinstance(value, str) else entry[1]).strip() or None


def with_description(front: str, new: str) -> str:
    return _DESCRIPTION.sub(lambda _: f"description: {json.dumps(new, ensure_ascii=False)}", front, count=1)
