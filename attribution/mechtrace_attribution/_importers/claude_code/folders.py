"""Knows the folders in which Claude Code keeps memory, and the scope and source that each stands for."""

import re
from typing import Any

from mechtrace_attribution._importers.file_harness import File
from mechtrace_attribution._importers.values import mappings, string

_AUTO = re.compile(r"/(?:\.claude[^/]*/projects/([^/\s]+)|projects/((?:-|[A-Z]--)[^/\s]*))/memory/(.+)")
_AGENT = re.compile(r"/(([^/]+)/agent-memory(?:-local)?/[^/]+)/(.+)")
_IN_PROMPT = re.compile(r"file-based memory (?:system )?at `([^`\n]++)`")
_WORKTREE = "--claude-worktrees-"


def slug(path: str) -> str:
    """The name that Claude Code gives a project's folder."""
    return re.sub("[^A-Za-z0-9]", "-", path)


def indexes_in(attachment: dict[str, Any]) -> dict[str, str]:
    """The paths of the indexes that an attachment shows to be in use, each with the text that tells it."""
    found = {}
    if attachment.get("type") == "instructions":
        files = mappings(attachment.get("files"))
        found = {string(file.get("path")): "" for file in files if file.get("type") == "AutoMem"}
    elif attachment.get("type") == "prompt_snapshot" and isinstance(attachment.get("systemPrompt"), list):
        for part in map(string, attachment["systemPrompt"]):
            if match := _IN_PROMPT.search(part):
                found[match[1].rstrip("/\\") + "/MEMORY.md"] = part
    return {path.replace("\\", "/"): text for path, text in found.items()}


def is_of_agent(path: str) -> bool:
    return _AGENT.search(path) is not None


class Folders:
    def __init__(self, project: str = "", indexes: tuple[str, ...] = (), scope: str | None = None) -> None:
        """`indexes` are those that the session used. With no `project`, all memory is in the run's scope."""
        own = next((path for path in indexes if not is_of_agent(path)), "")
        match = _AUTO.search(own)
        # A session in a worktree or a subfolder has a project folder of its own, but its repository's memory.
        self.project = (match[1] or match[2]) if match else project.partition(_WORKTREE)[0]
        self.moved = own.removesuffix(own.rpartition("/")[2]) if match is None else ""
        self._indexes, self._scope = set(indexes), scope

    def file_at(self, path: str) -> File | None:
        if match := _AUTO.search(path):
            project = match[1] or match[2]
            return self.file_of(self.project if "*" in project else project, match[3])
        if self.moved and path.startswith(self.moved):
            return self.file_of(self.project, path.removeprefix(self.moved))
        match = _AGENT.search(path)
        if match and (match[2].startswith(".claude") or f"{path[: match.end(1)]}/MEMORY.md" in self._indexes):
            # Each worktree has its own copy, and the user's belongs to the home folder.
            return self.file_of(slug(path[: match.start()]) or "-", match[3], match[1])
        return None

    def file_of(self, project: str, key: str, source: str | None = None) -> File:
        """Under one given scope, projects stay apart as sources."""
        if not self.project:
            return File("memory", key, source)
        if self._scope is not None:
            return File("memory", key, f"{project}/{source}" if source else project)
        return File("memory", key, source, None if project == self.project else project)
