"""Works out what a file held from the calls made on it, and what of that can be compared."""

import re
from typing import Any

from mechtrace._interface import front_matter
from mechtrace_attribution._importers.values import count, mapping, mappings, string

INDEX = "MEMORY.md"
MAX_EDITED = 16_000_000  # each `replace_all` may multiply a text
_NUMBERED_LINE = re.compile(r" *(\d+)[\t→](.*)")
_COMMENT = re.compile(r"^<!--(?:(?!-->|<!--).)*+-->(?:[ \t]*+\n+)?", re.MULTILINE | re.DOTALL)
_CUT_NOTICE = re.compile(
    r"> WARNING: (MEMORY\.md is .{1,200}? was loaded\b[^.,\n]{0,80}|MEMORY\.md is .{1,200})"
)


def content_read(arguments: dict[str, Any], text: str, details: dict[str, Any]) -> str | None:
    """The file's text, or None if only a part of it was given."""
    file = mapping(details.get("file"))
    if isinstance(content := file.get("content"), str):
        is_whole = file.get("startLine") == 1 and file.get("numLines") == file.get("totalLines")
        return (
            content
            if is_whole or not (_asks_for_part(arguments) or page_notice(arguments, details))
            else None
        )
    lines = [match for line in text.split("\n") if (match := _NUMBERED_LINE.fullmatch(line))]
    if _asks_for_part(arguments) or not lines or lines[0][1] != "1":
        return None
    return "\n".join(match[2] for match in lines)


def content_written(
    tool: str, arguments: dict[str, Any], details: dict[str, Any], known: str | None
) -> str | None:
    """The file's text afterwards, or None for an edit to text that the log does not show."""
    if tool == "Write":
        return string(details.get("content")) or string(arguments.get("content"))
    if details.get("userModified"):
        return None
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


def compared(key: str, content: str) -> str:
    """The part of a memory file that is the same in every record of it.

    Claude Code rewrites the front matter at each save, and logs the result only for the main agent's
    `Write`. It loads the index without its front matter and its comments.
    """
    body = front_matter.split(content.removeprefix("\ufeff").replace("\r\n", "\n"))[1]
    return (_COMMENT.sub("", body) if key == INDEX else body).strip()


def cut_notice(loaded: str) -> str | None:
    """What Claude Code puts after an index that is too long, without its advice and what it quotes."""
    last_line = loaded.rstrip().rpartition("\n")[2]
    return f"{match[1].rstrip('.')}." if (match := _CUT_NOTICE.match(last_line)) else None


def page_notice(arguments: dict[str, Any], details: dict[str, Any]) -> str | None:
    """A long file comes as its first page, though the model asked for all of it."""
    given, total = (count(mapping(details.get("file")).get(name)) for name in ("numLines", "totalLines"))
    is_cut = given is not None and total is not None and given < total and not _asks_for_part(arguments)
    return f"Only {given:,} of its {total:,} lines were read." if is_cut else None


def _asks_for_part(arguments: dict[str, Any]) -> bool:
    return arguments.get("offset") not in (None, 0, 1) or arguments.get("limit") is not None
