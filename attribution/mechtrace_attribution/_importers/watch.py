"""Follows files and folders, and says which logs have to be read again."""

import contextlib
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mechtrace_attribution._importers import hermes
from mechtrace_attribution._importers.importer import KNOWN, check_exists, examine
from mechtrace_attribution._importers.job import Format, Probe, Problem
from mechtrace_attribution._importers.walk import Entry, entries_of

# A file that cannot be parsed may be half written, so it is reported only once it has lain this long.
_SETTLE_SECONDS = 5
_BESIDE_HERMES = ("memories/MEMORY.md", "memories/USER.md", "skills/.usage.json")

_Stamp = tuple[tuple[int, int, int, int] | None, ...]


@dataclass
class _File:
    stamp: _Stamp
    since: float
    format: str | None = None
    group: str | None = None  # files with the same one are read together
    trouble: Problem | None = None
    is_unread: bool = False  # though it could be a log, or hold one


class Watcher:
    def __init__(self, paths: list[Path]) -> None:
        for path in paths:
            check_exists(path)
        self._paths = paths
        self._files: dict[Path, _File] = {}

    def changed(self, again: set[Path]) -> list[list[Path]]:
        """The groups of logs in which a file came, changed or went, or is in `again`. No other is opened."""
        before, self._files = self._files, {}
        touched = set()
        for path in self._paths:
            for entry in entries_of(path):
                file = entry.path
                if file in self._files or (stamp := _stamp(file))[0] is None:
                    continue
                known = before.pop(file, None)
                if known is None or known.stamp != stamp or file in again:
                    known = _looked_at(entry, stamp)
                    touched.add(known.group)
                self._files[file] = known
        touched |= {gone.group for gone in before.values()}
        groups = defaultdict(list)
        for file, known in self._files.items():
            if known.group is not None and known.group in touched:
                groups[known.group].append(file)
        return list(groups.values())

    def is_as_seen(self, files: list[Path]) -> bool:
        return all(self._files[file].stamp == _stamp(file) for file in files)

    def troubles(self) -> list[Problem]:
        settled = time.time() - _SETTLE_SECONDS
        return [file.trouble for file in self._files.values() if file.trouble and file.since < settled]

    def skipped(self) -> list[Path]:
        settled = time.time() - _SETTLE_SECONDS
        return [
            path
            for path, file in self._files.items()
            if file.is_unread and not file.trouble and file.since < settled
        ]

    def unread(self) -> list[Path]:
        """All that is skipped or cannot be parsed, settled or not."""
        return [path for path, file in self._files.items() if file.is_unread]

    def formats(self) -> list[str]:
        """Of each log that is there now."""
        return [file.format for file in self._files.values() if file.format]


def _looked_at(entry: Entry, stamp: _Stamp) -> _File:
    since = min(time.time(), stamp[0][0] / 1e9 if stamp[0] else 0)
    if (examined := examine(entry)) is None:
        return _File(stamp, since)
    probe, format, trouble = examined
    if format:
        return _File(stamp, since, format.NAME, f"{format.NAME}:{_group(format, probe)}")
    if entry.is_named and probe.head and trouble is None:
        trouble = Problem(str(entry.path), None, f"not a log of a known format. {KNOWN}")
    return _File(stamp, since, trouble=trouble, is_unread=True)


def _group(format: Format, probe: Probe) -> str:
    group = getattr(format, "group", None)
    return str(group(probe) if group else probe.path)


def _stamp(path: Path) -> _Stamp:
    beside = [f"{path.name}-wal"] if path.suffix.startswith((".db", ".sqlite")) else []
    beside += _BESIDE_HERMES if path.name == hermes.DATABASE else ()
    return (_stat(path), *(_stat(path.parent / name) for name in beside))


def _stat(path: Path) -> tuple[int, int, int, int] | None:
    for follows in (True, False):  # a link may lead nowhere
        with contextlib.suppress(OSError):
            found = path.stat(follow_symlinks=follows)
            return found.st_mtime_ns, found.st_size, found.st_ino, found.st_mode
    return None
