"""What an importer is given, and the interface that it offers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

MAX_PROBLEMS = 1000  # for one file


class Problem(NamedTuple):
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f':{self.line}'}: {self.message}"


@dataclass
class Job:
    scope: str | None = None
    earlier_scopes: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    traces: set[str] = field(default_factory=set)  # of the runs imported before, and so far
    segments: list[Path] = field(default_factory=list)  # of the store, before this import
    masks: bool = True  # whether the secrets in trace files are masked; those in agents' logs always are
    _reported: Counter[Path] = field(default_factory=Counter)

    def scope_given_to(self, run_id: str) -> str | None:
        """A run that was once imported with a scope stays in it as its log grows."""
        return self.scope or self.earlier_scopes.get(run_id)

    def report(self, path: Path, line: int | None, message: str) -> None:
        self._reported[path] += 1
        if self._reported[path] <= MAX_PROBLEMS:
            self.problems.append(Problem(str(path), line, message))
        elif self._reported[path] == MAX_PROBLEMS + 1:
            self.problems.append(
                Problem(str(path), line, f"over {MAX_PROBLEMS:,} problems; no more are listed")
            )


class Probe(NamedTuple):
    """The start of a file: its first bytes, and its first JSON objects or its SQLite columns."""

    path: Path
    head: bytes
    objects: list[dict[str, Any]]
    columns: frozenset[str] = frozenset()  # each as "table.column"


class Format(Protocol):
    """A module or package with these three names. List it in importer.FORMATS.

    If one run may lie in several files, it also has `group(probe)`, which gives them all the same text.
    """

    NAME: str

    def recognises(self, probe: Probe) -> bool: ...

    def read(self, files: list[Probe], job: Job) -> Iterator[TracesData]:
        """Gets all its files at once, since one run may lie in several."""
