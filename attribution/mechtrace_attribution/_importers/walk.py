"""Lists what lies under a path that the user gave."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mechtrace._interface import DATABASE, FORMAT_FILE, INBOX

NOT_ENTERED = (".venv", "node_modules", "site-packages", "tool-results")
# These are read with the log or database that they lie beside.
_COMPANION = re.compile(r"agent-.*\.meta\.json|\.usage\.json|.*\.(?:db|sqlite3?)-(?:wal|shm|journal)")
_HERMES_LOGS = ("sessions", "session-exports", "state-snapshots", "profiles")


class Entry(NamedTuple):
    """A file, or a folder that was not entered."""

    path: Path
    is_named: bool = False
    is_folder: bool = False
    # False in the rest of a Hermes home, where what looks like a log is a skill's example or work in hand.
    is_wanted: bool = True
    error: str | None = None


def entries_of(path: Path) -> Iterator[Entry]:
    waiting = [Entry(path, is_folder=True)] if path.is_dir() else []
    if not waiting:
        yield Entry(path, is_named=True)
    while waiting:
        folder = waiting.pop()
        try:
            files, entered = _listed(folder, path)
        except OSError as error:
            yield folder._replace(error=f"the folder cannot be read: {error.strerror}")
        else:
            yield from files
            waiting += reversed(entered)


def _listed(folder: Entry, top: Path) -> tuple[list[Entry], list[Entry]]:
    """A folder's entries, and apart from them the folders to enter."""
    with os.scandir(folder.path) as listing:
        inside = {item.name: item for item in listing}
    if FORMAT_FILE in inside and INBOX in inside:  # a mechtrace store
        return [], []
    entries, entered, is_home = [], [], DATABASE in inside
    for name, item in sorted(inside.items()):
        path = folder.path / name
        if not _is_folder(item):
            entries += [] if _COMPANION.fullmatch(name) else [Entry(path, is_wanted=folder.is_wanted)]
        elif _holds_no_logs(path, item, top):
            continue
        elif item.is_symlink() or name in NOT_ENTERED or (is_home and name == "hermes-agent"):
            entries.append(Entry(path, is_folder=True, is_wanted=False))
        else:
            is_wanted = folder.is_wanted and (not is_home or name in _HERMES_LOGS)
            entered.append(Entry(path, is_folder=True, is_wanted=is_wanted))
    return entries, entered


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # a link in a loop, or to what may not be seen
        return False


def _holds_no_logs(folder: Path, item: os.DirEntry[str], top: Path) -> bool:
    """Git's own data, the long results of a Claude Code session, or a link to what is walked anyway."""
    if item.is_symlink():
        return folder.resolve().is_relative_to(top.resolve())
    is_of_session = folder.name == "tool-results" and Path(f"{folder.parent}.jsonl").exists()
    return is_of_session or folder.name == ".git"
