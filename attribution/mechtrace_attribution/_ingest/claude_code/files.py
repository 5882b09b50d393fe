"""Works out what a file held from the Read, Write and Edit calls made on it."""

import re
from typing import Any

from mechtrace_attribution._ingest.values import mapping, mappings, string

MAX_EDITED = 16_000_000  # each `replace_all` may multiply a text
_NUMBERED_LINE = re.compile(r" *(\d+)[\t→](.*)")


def content_read(arguments: dict[str, Any], text: str, details: dict[str, Any]) -> str | None:
    """The file's text from its start, or None if the model asked for a part or none was given."""
    file = mapping(details.get("file"))
    asked_for_part = arguments.get("offset") not in (None, 0, 1) or arguments.get("limit") is not None
    if isinstance(content := file.get("content"), str):
        is_whole = file.get("startLine") == 1 and file.get("numLines") == file.get("totalLines")
        return content if is_whole or not asked_for_part else None
    lines = [match for line in text.split("\n") if (match := _NUMBERED_LINE.fullmatch(line))]
    if asked_for_part or not lines or lines[0][1] != "1":
        return None
    return "\n".join(match[2] for match in lines)


def content_written(
    tool: str, arguments: dict[str, Any], details: dict[str, Any], known: str | None
) -> str | None:
    """The file's text afterwards, or None for an edit to text that the log does not show."""
    if tool == "Write":
        return string(arguments.get("content"))
    before = details.get("originalFile", details.get("originalFileContents"))
    text = before if isinstance(before, str) else known
    for edit in mappings(arguments.get("edits")) or [arguments]:
        old, new = string(edit.get("old_string")), string(edit.get("new_string"))
        if not old and not text:
            text = new
        elif text is not None and old and old in text:
            times = text.count(old) if edit.get("replace_all") else 1
            if len(text) + times * (len(new) - len(old)) > MAX_EDITED:
                return None
            text = text.replace(old, new, times)
        else:
            return None
    return text


def without_load_warning(content: str) -> str:
    """An index that is too long is cut, and a warning put after it. What is left is the file's start."""
    return content.partition("\n> WARNING: MEMORY.md is ")[0]
