"""Reads the memory entries, the skill index and slash commands out of a prompt, and writes others in."""

import re
from collections.abc import Mapping

SOURCES = {"memory": "MEMORY.md", "user": "USER.md"}
BLOCKED = "[BLOCKED: "  # starts what Hermes shows in place of an entry that it distrusts

_HEADERS = {"memory": "MEMORY (your personal notes)", "user": "USER PROFILE (who the user is)"}
_DEFAULT_LIMITS = {"memory": 2200, "user": 1375}
_RULE, _BETWEEN = "═" * 46, "\n§\n"
_OPEN, _CLOSE = "<available_skills>", "</available_skills>"
_SKILL = re.compile(r"^ +- (\S+?)(?:: (.*))?$", re.MULTILINE)
_NAMES_ONLY = re.compile(r"^( +\S.* \[names only\]: )(.*)$", re.MULTILINE)
_INVOKED = re.compile(r'\[IMPORTANT: The user has invoked the "([^"]+)" (?:stacked )?skill')


def split_entries(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(_BETWEEN) if entry.strip()]


def memory_entries(prompt: str, target: str) -> list[str] | None:
    """None if the block is there but in a layout that is not known. An empty store has no block."""
    match = _block(prompt, target)
    if match is None:
        return None if _HEADERS[target] in prompt else []
    # The block has no end mark, but its header gives its length.
    return split_entries(prompt[match.end() :][: _number(match[1])])


def with_memory(prompt: str, target: str, entries: list[str]) -> str:
    """The prompt as Hermes would have built it from these entries."""
    before, after, limit = f"{prompt}\n\n", "", _DEFAULT_LIMITS[target]
    if match := _block(prompt, target):
        before, after = prompt[: match.start()].rstrip("═"), prompt[match.end() + _number(match[1]) :]
        limit = _number(match[2]) or limit
    if not entries:
        return before.removesuffix("\n\n") + after
    text = _BETWEEN.join(entries)
    usage = f"{min(100, 100 * len(text) // limit)}% — {len(text):,}/{limit:,} chars"
    return f"{before}{_RULE}\n{_HEADERS[target]} [{usage}]\n{_RULE}\n{text}{after}"


def skill_index(prompt: str) -> dict[str, str] | None:
    _, opened, rest = prompt.partition(_OPEN)
    return dict(_SKILL.findall(rest.partition(_CLOSE)[0])) if opened else None


def skills_named_only(prompt: str) -> list[str]:
    """Those of the categories that Hermes has folded into one line."""
    index = prompt.partition(_OPEN)[2].partition(_CLOSE)[0]
    return [name for _, listed in _NAMES_ONLY.findall(index) for name in listed.split(", ")]


def with_skills(prompt: str, skills: Mapping[str, str]) -> str:
    """The prompt with just these skills in its index. A category that is left empty goes too."""
    before, _, rest = prompt.partition(_OPEN)
    index, _, after = rest.partition(_CLOSE)
    left, lines, category = dict(skills), [], []
    for line in index.splitlines():
        if folded := _NAMES_ONLY.match(line):
            kept = [name for name in folded[2].split(", ") if left.pop(name, None) is not None]
            lines += [folded[1] + ", ".join(kept)] if kept else []
        elif not (skill := _SKILL.match(line)):
            category = [line]
        elif skill[1] in left:
            lines += [*category, _skill_line(skill[1], left.pop(skill[1]))]
            category = []
    lines += ["  general:", *(_skill_line(*skill) for skill in left.items())] if left else []
    return "\n".join([before + _OPEN, *lines, _CLOSE + after])


def invoked_skills(message: str) -> list[str]:
    """A slash command puts the skill in the user's message, with its templates filled in."""
    match = _INVOKED.match(message)
    return [name.lstrip("/") for name in match[1].split()] if match else []


def _block(prompt: str, target: str) -> re.Match[str] | None:
    usage = r"\[[^\]\n]{0,100}?([\d,]{1,15})/([\d,]{1,15}) chars\]"
    return re.search(rf"═\n{re.escape(_HEADERS[target])} {usage}\n═+\n", prompt)


def _number(digits: str) -> int:
    return int(digits.replace(",", "") or 0)


def _skill_line(name: str, description: str) -> str:
    return f"    - {name}: {description}" if description else f"    - {name}"
