"""Ends a blame whose reruns do not make the agent's reads where they can be withheld."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from mechtrace_attribution._experiments import strays
from mechtrace_attribution._experiments.strays import Arrival


@dataclass
class Reach:
    """All but `store` is of the blamed run, so a blame of a function has none of it."""

    store: Path | None  # where a server would trace to
    scope: str | None = None
    prompts: tuple[str, ...] = ()
    read: frozenset[str] = frozenset()  # the channels that it read
    hit: frozenset[str] = frozenset()  # and those of them that returned something
    reached: set[str] = field(default_factory=set)  # the channels that reruns read
    _since: int = 0

    def begin(self) -> None:
        self._since = time.time_ns()

    def missing(self) -> str:
        return " and ".join(sorted(self.hit - self.reached if self.reached else self.read))

    def after_first_rerun(self, folder: Path | None) -> None:
        own, others = self._strays(1)
        # Any user's request may look like the others, so they count only if the rerun read nothing itself.
        read = {channel for stray in own or ([] if self.reached else others) for channel in stray.channels}
        if elsewhere := " and ".join(sorted(read - self.reached)):
            self._stop(f"the rerun read no {elsewhere}, while a run outside it did", folder, own, others)

    def require(self, folder: Path | None, reruns: int) -> None:
        if missing := self.missing():
            self._stop(f"the run read {missing}, and no rerun did", folder, *self._strays(reruns))

    def _strays(self, reruns: int) -> tuple[list[Arrival], list[Arrival]]:
        """Those with the rerun's scope and prompt, unless there are too many to tell; and other suspects."""
        if self.store is None or (self.reached and not self.prompts):
            return [], []
        found = strays.arrivals(self.store, self._since, self.prompts)
        found = [one for one in found if one.asked or (one.channels and not self.prompts)]
        own = [one for one in found if one.scope == self.scope]
        return (own, []) if 0 < len(own) <= reruns else ([], found)

    def _stop(self, why: str, folder: Path | None, own: list[Arrival], others: list[Arrival]) -> None:
        if self.store is not None and folder is not None:
            strays.move(own, self.store, folder, self._since, keep_writes=True)
        raise strays.unreached(why, folder, own, others)
