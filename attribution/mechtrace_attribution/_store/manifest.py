"""The list of live segments. Replacing this one file is what commits an ingest or a merge."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._interface import make_file
from mechtrace_attribution._errors import MechtraceError

MANIFEST = "manifest.json"
SEGMENTS = "segments"

_SEGMENT_NAME = re.compile(r"[\w-]{1,100}\.parquet", re.ASCII)
_ENTRIES: dict[str, dict[str, type]] = {
    "forgotten": {"salt": str, "scope": str, "at_ns": int, "catalogues": list},
    "pruned": {"before_ns": int},
}


class Checksum(NamedTuple):
    """A segment's file as it was written, and the times that its spans lie between."""

    size: int
    crc32: int
    modified_ns: int
    first_ns: int
    last_ns: int


@dataclass
class Manifest:
    generation: int = 0
    # File name: number of spans. No span is in two live segments.
    segments: dict[str, int] = field(default_factory=dict)
    # Inbox file name: how many of its bytes are in the segments.
    folded: dict[str, int] = field(default_factory=dict)
    # Replaced segments that a reader may still have open: when each was replaced.
    retired: dict[str, float] = field(default_factory=dict)
    # An entry for each forget: see forgotten.py.
    forgotten: list[Any] = field(default_factory=list)
    # The latest prunes: each one's cut (`before_ns`), time, and digests of the `unfinished` runs it dropped.
    pruned: list[Any] = field(default_factory=list)
    # Segments that were found damaged or missing: how many spans each held.
    lost: dict[str, int] = field(default_factory=dict)
    # Of live and lost segments. One from the first release has none until the next ingest.
    seals: dict[str, Checksum] = field(default_factory=dict)
    # Not saved: the folder that has the segments, if the store itself cannot be written to.
    shadow: Path | None = None

    @classmethod
    def load(cls, store: Path) -> "Manifest":
        path = store / MANIFEST
        has_segments = any((store / SEGMENTS).glob("*.parquet"))  # before the read: an ingest may be starting
        try:
            return cls._checked(json.loads(path.read_bytes()))
        except FileNotFoundError:
            if has_segments:
                raise MechtraceError(
                    f"{path} is missing; restore it to read the segments beside it"
                ) from None
            return cls()
        except (ValueError, TypeError, RecursionError) as error:
            raise MechtraceError(f"{path} is damaged ({error}); the store was left as it is") from None

    @classmethod
    def _checked(cls, saved: Any) -> "Manifest":
        if type(saved) is not dict or not saved.keys() >= {"generation", "segments", "folded"}:
            raise ValueError("it is not a manifest")
        empty = cls()._saved()
        for name, value in saved.items():
            if name not in empty:
                raise ValueError(f"or a newer mechtrace wrote it: {name[:40]!r} is unknown")
            if type(value) is not type(empty[name]):
                raise ValueError(f"{name} is of the wrong type")
        made = cls(**saved)
        made.seals = {name: Checksum(*checksum) for name, checksum in made.seals.items()}
        counts = [made.generation, *made.segments.values(), *made.folded.values(), *made.lost.values()]
        checksums = [number for checksum in made.seals.values() for number in checksum]
        if (
            any(type(number) is not int or abs(number) >= 2**63 for number in counts + checksums)
            or min(counts) < 0
            or any(type(at) not in (int, float) or not 0 <= at < 2**63 for at in made.retired.values())
        ):
            raise ValueError("a number is wrong")
        held = made.segments.keys() | made.lost.keys()
        if not held >= made.seals.keys() or not all(map(_SEGMENT_NAME.fullmatch, held)):
            raise ValueError("a segment's name is wrong")
        for name, fields in _ENTRIES.items():
            if not all(_has(entry, fields) for entry in getattr(made, name)):
                raise ValueError(f"an entry of {name} is wrong")
        return made

    def save(self, store: Path) -> None:
        draft = store / f"{MANIFEST}.draft"
        with make_file(store, draft).open("w") as file:
            file.write(json.dumps(self._saved(), indent=1) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(store / MANIFEST)
        sync_folder(store)

    def _saved(self) -> dict[str, Any]:
        seals = {
            name: checksum
            for name, checksum in self.seals.items()
            if name in self.segments or name in self.lost
        }
        return {name: value for name, value in vars(self).items() if name != "shadow"} | {"seals": seals}

    def paths(self, store: Path) -> list[Path]:
        folder = (self.shadow or store) / SEGMENTS
        return [folder / name for name in self.segments]

    def lost_times(self) -> list[tuple[int, int]]:
        """For each lost segment, the nanoseconds that its spans lay between: all time, if that is unknown."""
        seals = map(self.seals.get, self.lost)
        return [(checksum.first_ns, checksum.last_ns) if checksum else (0, 2**62) for checksum in seals]


def _has(entry: object, fields: Mapping[str, object]) -> bool:
    if not isinstance(entry, dict) or any(type(entry.get(name)) is not kind for name, kind in fields.items()):
        return False
    digests = [*entry.get("catalogues", ()), *entry.get("unfinished", ())]
    return 0 <= entry.get("at_ns", 0) < 2**63 and all(type(one) is str and one.isalnum() for one in digests)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        opened = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(opened)
        finally:
            os.close(opened)
