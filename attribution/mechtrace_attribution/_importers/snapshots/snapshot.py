"""What every reader makes of a memory store."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mechtrace_attribution._errors import MechtraceError

MAX_MEMORIES = 100_000
TICK = 1000  # The views show times in microseconds, so an order needs this many nanoseconds to show.


class Name(NamedTuple):
    key: str
    owner: str = ""  # This is the user or agent, if the store names one.
    channel: str = "memory"
    shelf: str = ""  # This keeps apart the skills of one name that lie in different folders.


class Entry(NamedTuple):
    """One version of a memory. With no content, it says that the memory was deleted."""

    name: Name
    content: str | None
    time: int = 0
    is_timed: bool = True
    commit: str = ""
    moved_from: Name | None = None


@dataclass
class Snapshot:
    format: str
    path: Path
    time: int  # This is when the file or folder last changed.
    past: list[Entry] = field(default_factory=list)
    present: list[Entry] = field(default_factory=list)
    is_full: bool = False  # If it is, then whatever `present` lacks has been deleted.
    source: str = ""  # A store that has one is known by it under any file name, and others by their path.
    files: int = 1


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Gives each entry a time of its own. One that has none follows the entry before it, or starts 1970."""
    timed: list[Entry] = []
    for entry in entries:
        timed.append(entry if entry.time or not timed else entry._replace(time=timed[-1].time))
    timed.sort(key=lambda entry: entry.time)
    last = 0
    return [entry._replace(time=(last := max(entry.time // TICK * TICK, last + TICK))) for entry in timed]


def listed(format: str, path: Path, entries: list[Entry], source: str, *, is_full: bool) -> Snapshot:
    """Where a list has one id several times, the newest entry stands and the others are its past."""
    ordered = in_order(entries)
    newest = {entry.name: entry for entry in ordered}
    past = [entry for entry in ordered if entry is not newest[entry.name]]
    present = [entry for entry in ordered if entry is newest[entry.name]]
    return Snapshot(format, path, path.stat().st_mtime_ns, past, present, is_full, source)


def plain(text: str) -> str:
    """A byte order mark or another system's line ends must not make a new version."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def check_count(path: Path, count: int) -> None:
    if count > MAX_MEMORIES:
        raise MechtraceError(f"{path}: over the limit of {MAX_MEMORIES:,} memories for one store")
