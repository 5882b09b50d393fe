"""The list of live segments. Replacing this one file is what commits a fold or a merge."""

import dataclasses
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mechtrace_attribution._errors import MechtraceError

MANIFEST = "manifest.json"
SEGMENTS = "segments"


@dataclass
class Manifest:
    generation: int = 0
    # File name: number of spans. No span is in two live segments.
    segments: dict[str, int] = field(default_factory=dict)
    # Inbox file name: how many of its bytes are in the segments.
    folded: dict[str, int] = field(default_factory=dict)
    # Replaced segments that a reader may still have open: when each was replaced.
    retired: dict[str, float] = field(default_factory=dict)
    # Reserved in format 1, and carried over unchanged: forgotten scopes, and the lineage of pruned runs.
    forgotten: list[Any] = field(default_factory=list)
    pruned: list[Any] = field(default_factory=list)

    @classmethod
    def load(cls, store: Path) -> "Manifest":
        path = store / MANIFEST
        has_segments = any((store / SEGMENTS).glob("*.parquet"))  # before the read: a fold may be starting
        try:
            return cls(**json.loads(path.read_bytes()))
        except FileNotFoundError:
            if has_segments:
                raise MechtraceError(
                    f"{path} is missing; restore it to read the segments beside it"
                ) from None
            return cls()
        except (ValueError, TypeError) as error:
            raise MechtraceError(f"{path} is damaged ({error}); the store was left as it is") from None

    def save(self, store: Path) -> None:
        draft = store / f"{MANIFEST}.draft"
        with draft.open("w") as file:
            file.write(json.dumps(dataclasses.asdict(self), indent=1) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(store / MANIFEST)
        if os.name == "posix":
            folder = os.open(store, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def paths(self, store: Path) -> list[Path]:
        return [store / SEGMENTS / name for name in self.segments]
