"""What a call did to a file, and which files a patch touched."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mechtrace_attribution._importers.values import decoded, string

PATCH_START = "*** Begin Patch"
_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?", re.MULTILINE)

How = Literal["read", "named", "write", "delete", "unsure"]


class Touch(NamedTuple):
    """A file that is "named" may have been read. One that is "unsure" may have changed, moved or gone."""

    path: str  # from a command, it may be a folder or a glob
    how: How
    content: str | None = None
    edits: tuple[tuple[str, str], ...] = ()  # old text, new text


def patched(text: str) -> Iterator[Touch]:
    """Reads the `apply_patch` format, bare, in a here-document, or as a string in a script."""
    if (quoted := text.find(f'"{PATCH_START}')) >= 0:
        text = string(decoded(text[quoted:])) or text
    parts = _SECTION.split(text.partition("\n*** End Patch")[0] + "\n")
    for action, path, moved, body in zip(*(parts[n::4] for n in (1, 2, 3, 4)), strict=True):
        if action == "Delete" or moved:
            yield Touch(path.strip(), "unsure" if moved else "delete")
        if action == "Add":
            yield Touch(path.strip(), "write", _side(body, "+"))
        elif moved:
            yield Touch(moved.strip(), "write")
        elif action == "Update":
            hunks = [hunk for hunk in re.split(r"(?m)^@@.*\n", body) if hunk]
            yield Touch(path.strip(), "write", edits=tuple((_side(h, " -"), _side(h, " +")) for h in hunks))


def _side(lines: str, marks: str) -> str:
    return "\n".join(line[1:] for line in lines.removesuffix("\n").split("\n") if (line[:1] or " ") in marks)
