"""Works out what a snapshot says that the store does not yet hold."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from mechtrace._interface import Capture, content_hash, distinct
from mechtrace_attribution._importers.snapshots import markdown
from mechtrace_attribution._importers.snapshots.held import Artifact, Held, origin_of
from mechtrace_attribution._importers.snapshots.snapshot import TICK, Entry, Name, Snapshot

_CAPTURE = Capture()
_LONGEST_NAME = 900


class Change(NamedTuple):
    artifact: Artifact
    entry: Entry
    retires: str | None = None


class Comparison:
    """It keeps `held` up to date, so that the next snapshot of the same import is compared with this one."""

    def __init__(self, snapshot: Snapshot, held: dict[Artifact, Held], scope: str | None) -> None:
        self._snapshot, self._held, self._scope = snapshot, held, scope and _as_stored(scope)
        self._origin, self._now = origin_of(snapshot.path), snapshot.time // TICK * TICK
        near = {artifact: last for artifact, last in held.items() if self._scope in (None, artifact.scope)}
        self._is_first = all(last.origin != self._origin for last in near.values())
        self._source = snapshot.source or self._own_name(near)

    def changes(self) -> Iterator[Change]:
        for entry in self._snapshot.past:
            artifact = self._artifact(entry.name)
            last = self._held.get(artifact, Held())
            if entry.time > last.time:
                old = entry.moved_from and self._artifact(entry.moved_from)
                yield from self._made(artifact, entry, old)
        yield from self._present()

    def _present(self) -> Iterator[Change]:
        present = {self._artifact(entry.name): entry for entry in self._snapshot.present}
        gone = self._gone(present) if self._snapshot.is_full else []
        # A file that is gone, where a new one has the same text, was moved.
        movable = gone if self._snapshot.format == markdown.NAME else []
        moved = {artifact._replace(key=str(self._held[artifact].hash)): artifact for artifact in movable}
        due = []
        for artifact, entry in present.items():
            last, hash = self._held.get(artifact, Held()), _hash(entry)
            if hash == last.hash or self._is_old_copy(entry, last):
                continue
            old = None if last.hash else moved.pop(artifact._replace(key=str(hash)), None)
            after = max(last.time, self._held[old].time if old else 0)
            # Where the entry's own time cannot be that of the change, the file's time stands in for it.
            if entry.time <= after or not (entry.is_timed or self._is_first):
                entry = entry._replace(time=max(entry.time, self._now, after + TICK))
            due.append((artifact, entry, old))
        time = 0
        for artifact, entry, old in sorted(due, key=lambda change: change[1].time):
            time = max(entry.time, time + TICK)
            yield from self._made(artifact, entry._replace(time=time), old)
        for artifact in gone:
            time = max(self._now, self._held[artifact].time + TICK)
            yield from self._made(artifact, Entry(Name(artifact.key), None, time), None)

    def _made(self, artifact: Artifact, entry: Entry, old: Artifact | None) -> Iterator[Change]:
        hash, last = _hash(entry), self._held.get(artifact, Held())
        self._held[artifact] = Held(hash, entry.time, self._origin)
        if hash != last.hash:
            retires = None
            if old and (before := self._held.get(old, Held())).hash and before.time < entry.time:
                self._held[old], retires = Held(None, entry.time, self._origin), old.key
            yield Change(artifact, entry, retires)

    def _gone(self, present: dict[Artifact, Entry]) -> list[Artifact]:
        """Another file is an earlier export of the same store if it is older and had one of these ids."""
        shared = {(artifact.scope, artifact.source) for artifact in present if artifact in self._held}
        return sorted(
            artifact
            for artifact, last in self._held.items()
            if last.hash and artifact not in present and self._scope in (None, artifact.scope)
            if last.origin == self._origin
            or ((artifact.scope, artifact.source) in shared and last.time < self._now)
        )

    def _is_old_copy(self, entry: Entry, last: Held) -> bool:
        time = entry.time if entry.is_timed and last.hash else self._now
        return last.origin != self._origin and time < last.time

    def _own_name(self, held: dict[Artifact, Held]) -> str:
        """Two folders that are both called `memory` are two stores, so the second gets a longer name."""
        path = self._snapshot.path.resolve()
        name = _as_stored((path.name if path.is_dir() else path.stem).lstrip(".") or "memory")
        origins = {last.origin for artifact, last in held.items() if artifact.source.split("/")[0] == name}
        return f"{name}-{self._origin}" if origins and self._origin not in origins else name

    def _artifact(self, name: Name) -> Artifact:
        """With a scope that the user gave, the owner goes into the source, since owners may share keys."""
        owner = name.owner if self._scope and name.owner != self._scope else ""
        source = "/".join(filter(None, (self._source, owner, name.shelf)))
        scope = self._scope or name.owner or self._source
        return Artifact(_as_stored(scope), _as_stored(source), name.channel, _as_stored(name.key))


def _hash(entry: Entry) -> str | None:
    return None if entry.content is None else content_hash(entry.content)


@functools.lru_cache(1000)
def _as_stored(name: str) -> str:
    """Gives a name that masking and cutting leave as it is, so that it is found again in the store."""
    masked = _CAPTURE.name(distinct(name[:_LONGEST_NAME], name))
    return masked if masked == name or _CAPTURE.name(masked) == masked else content_hash(name)
