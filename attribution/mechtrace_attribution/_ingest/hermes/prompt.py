"""Reads the memory entries and the skill index out of a stored system prompt."""

import re

SOURCES = {"memory": "MEMORY.md", "user": "USER.md"}

_HEADERS = {"memory": "MEMORY (your personal notes)", "user": "USER PROFILE (who the user is)"}
_SKILL = re.compile(r"^ +- (\S+?)(?:: (.*))?$", re.MULTILINE)


def split_entries(text: str) -> list[str]:
    return [entry.strip() for entry in text.split("\n§\n") if entry.strip()]


def memory_entries(prompt: str, target: str) -> list[str] | None:
    """None if the block is there but in a layout that is not known. An empty store has no block."""
    header = _HEADERS[target]
    match = re.search(rf"═\n{re.escape(header)} \[[^\]\n]*?([\d,]+)/[\d,]+ chars\]\n═+\n", prompt)
    if match is None:
        return None if header in prompt else []
    # The block has no end mark, but its header gives its length.
    return split_entries(prompt[match.end() :][: int(match[1].replace(",", "") or 0)])


def skill_index(prompt: str) -> dict[str, str] | None:
    _, opened, rest = prompt.partition("<available_skills>")
    return dict(_SKILL.findall(rest.partition("</available_skills>")[0])) if opened else None
