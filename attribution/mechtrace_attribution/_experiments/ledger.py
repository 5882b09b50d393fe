"""An experiment's finished episodes, a line each, from which an interrupted one goes on."""

import dataclasses
import json
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from mechtrace._interface import make_file
from mechtrace_attribution._store import reruns
from mechtrace_attribution._store.locks import lock

_FILE = "episodes.jsonl"


@dataclass(frozen=True)
class Entry:
    unit: str
    position: int  # among the unit's steps
    scope: str
    status: str  # done, crashed, timed_out, or skipped because a lesson before it did not finish
    run_id: str | None = None
    score: float | None = None
    error: str | None = None
    in_folder: bool = False  # what had been taught could be seen in the state folder afterwards
    tools: dict[str, Any] | None = None  # what was offered and called, in counts


class Ledger:
    folder: Path

    def __init__(self, store: Path, fingerprint: str, *, resume: bool) -> None:
        """Takes up the latest experiment with this fingerprint if it is unfinished and nobody is at it."""
        self._lock = threading.Lock()
        self.entries: dict[tuple[str, int], Entry] = {}
        self.has_scores = self.has_errors = False  # among the episodes played since it was opened
        earlier = sorted((store / reruns.EXPERIMENTS).glob(f"*-{fingerprint}"))[-1:] if resume else []
        if not (earlier and not (earlier[0] / reruns.RESULT).exists() and self._take(earlier[0])):
            self._take(reruns.create(store, reruns.EXPERIMENTS, f"-{fingerprint}"))

    def add(self, entry: Entry) -> None:
        with self._lock, (self.folder / _FILE).open("a") as file:
            file.write(json.dumps(dataclasses.asdict(entry)) + "\n")
            self.entries[entry.unit, entry.position] = entry
            self.has_scores |= entry.score is not None
            self.has_errors |= entry.error is not None

    def discard(self) -> None:
        """So that the same command starts afresh: the folder's name loses its fingerprint."""
        self.close()
        self.folder = self.folder.rename(f"{self.folder}-discarded")

    def close(self) -> None:
        self._owner.release()

    def _take(self, folder: Path) -> bool:
        self.folder, self._owner = folder, lock(folder, "running")
        try:
            self._owner.acquire(timeout=0)
        except Timeout:
            return False
        with make_file(folder, folder / _FILE).open("ab+") as file:
            file.seek(0)
            whole = file.read().rpartition(b"\n")  # a kill may have torn the last line
            file.truncate(len(whole[0] + whole[1]))
        for line in whole[0].splitlines():
            entry = Entry(**json.loads(line))
            self.entries[entry.unit, entry.position] = entry
        # What crashed is tried again, since the user may have stopped to fix its cause.
        again: dict[str, int] = {}
        for (unit, position), entry in sorted(self.entries.items()):
            if entry.status != "done":
                again.setdefault(unit, position)
            if unit in again:
                del self.entries[unit, position]
        return True
