"""Imports whatever a watcher finds changed, and keeps the totals."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._importers.importer import NothingRead
from mechtrace_attribution._importers.job import Problem
from mechtrace_attribution._importers.watch import Watcher

_RETRY_SECONDS = 10


class _Counts(Protocol):
    @property
    def runs(self) -> int: ...
    @property
    def spans(self) -> int: ...
    @property
    def tool_calls(self) -> int: ...
    @property
    def problems(self) -> list[Problem]: ...


@dataclass
class Round:
    """What one look added. No earlier round had any of its problems or skipped paths."""

    runs: int = 0
    spans: int = 0
    tool_calls: int = 0
    files: list[Path] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class Follower:
    def __init__(self, paths: list[Path], import_files: Callable[[list[Path]], _Counts]) -> None:
        self._watcher, self._import_files = Watcher(paths), import_files
        self._counts: Counter[str] = Counter(runs=0, spans=0, tool_calls=0)
        self._problems: dict[Problem, None] = {}
        self._skipped: set[str] = set()
        self._retries: dict[Path, float] = {}
        self.seconds_to_look = 0.0

    def look(self) -> Round:
        began = time.monotonic()
        due = {path for path, at in self._retries.items() if at <= began}
        self._retries = {path: at for path, at in self._retries.items() if path not in due}
        groups = self._watcher.changed(due)
        self.seconds_to_look = 0 if groups else time.monotonic() - began
        done = Round(files=[path for group in groups for path in group])
        problems = [*self._import(groups, done), *self._watcher.troubles()]
        done.problems = [problem for problem in dict.fromkeys(problems) if problem not in self._problems]
        self._problems |= dict.fromkeys(done.problems)
        done.skipped = [path for path in map(str, self._watcher.skipped()) if path not in self._skipped]
        self._skipped.update(done.skipped)
        self._counts.update(runs=done.runs, spans=done.spans, tool_calls=done.tool_calls)
        return done

    def totals(self) -> dict[str, Any]:
        """The fields of `Imported`."""
        reported = {problem.file for problem in self._problems}
        return {
            **self._counts,
            "files": dict(Counter(self._watcher.formats())),
            "skipped": [path for path in map(str, self._watcher.unread()) if path not in reported],
            "problems": list(self._problems),
        }

    def _import(self, groups: list[list[Path]], done: Round) -> Iterator[Problem]:
        """If they fail together, as when one has just gone, each half is tried on its own."""
        if not (files := [path for group in groups for path in group]):
            return
        try:
            imported = self._import_files(files)
        except NothingRead as error:
            yield from error.problems
        except MechtraceError as error:
            if len(groups) > 1:
                yield from self._import(groups[: len(groups) // 2], done)
                yield from self._import(groups[len(groups) // 2 :], done)
            elif self._watcher.is_as_seen(files):  # else the next look reads them again
                self._retries[files[0]] = time.monotonic() + _RETRY_SECONDS
                yield Problem(str(files[0]), None, str(error))
        else:
            done.runs += imported.runs
            done.spans += imported.spans
            done.tool_calls += imported.tool_calls
            yield from imported.problems
