"""A Hermes home: the scope that it stands for, and the files in it."""

from pathlib import Path
from typing import Any

from mechtrace._capture._values import decoded, message_text
from mechtrace._integrations.hermes import prompt

AGENT = "hermes"
DATABASE = "state.db"


def scope_of(home: Path | None, profile: str = "") -> str:
    """`profile` counts only for an export, which has no home."""
    if home is None:
        return AGENT if profile in ("", "default") else f"{AGENT}/{profile}"
    if home.parent.name == "profiles":
        return f"{scope_of(home.parent.parent)}/{home.name}"
    if home.name == ".hermes":
        return AGENT if home.parent == Path.home().resolve() else f"{home.parent.name}/.hermes"
    return home.name or AGENT


def stored_text(content: Any) -> str:
    """The text of a row of `messages`."""
    if isinstance(content, str) and content.startswith("\0json:"):
        content = decoded(content.removeprefix("\0json:"))
    return message_text(content)


def memory_path(home: Path, target: str) -> Path:
    return home / "memories" / prompt.SOURCES[target]


def memory_on_disk(home: Path, target: str) -> list[str]:
    try:
        return prompt.split_entries(memory_path(home, target).read_text("utf-8"))
    except (OSError, ValueError):
        return []


def skill_on_disk(home: Path, name: str) -> str | None:
    skills = home / "skills"
    for path in skills.rglob("SKILL.md"):
        if path.parent.name == name and not path.relative_to(skills).parts[0].startswith("."):
            return path.read_text("utf-8")
    return None
