"""Ends an experiment whose arms cannot withhold anything, because the agent reads in another process."""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mechtrace_attribution._audit.results import unmapped
from mechtrace_attribution._experiments import strays
from mechtrace_attribution._experiments.ledger import Ledger
from mechtrace_attribution._experiments.strays import Arrival

_CHANNELS = """
SELECT DISTINCT split_part(kind, '_', 1) FROM _spans JOIN _runs r USING (run_id)
WHERE (_is_read(kind) OR _is_write(kind)) AND (r.labels ->> 'stage') IS NOT NULL
"""


class _Unreached(Exception):
    pass


class Reach:
    def __init__(self, store: Path, ledger: Ledger, prompts: Iterable[str], *, needs_reads: bool) -> None:
        self._store, self._ledger, self._prompts = store, ledger, set(prompts)
        self._needs_reads, self._since = needs_reads, time.time_ns()
        self._lock = threading.Lock()
        self._stages: set[str] = set()
        self.scopes: list[str] = []  # of each episode so far; no user's request has one of these

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """However the experiment ends, its episodes do not stay in the user's store."""
        why = None
        try:
            yield
        except _Unreached as error:
            why = str(error)
            self._ledger.discard()
        finally:
            own, others = self._strays()
            strays.move(own, self._store, self._ledger.folder, self._since, keep_writes=False)
        if why is None:
            return
        if not own and len(others) <= len(self.scopes):  # the server ignored `task.scope`
            strays.move(others, self._store, self._ledger.folder, self._since, keep_writes=True)
            own, others = others, []
        raise strays.unreached(why, self._ledger.folder, own, others)

    def after_episode(self, stage: str) -> None:
        """Looks once for each stage, since a look ingests the user's store."""
        with self._lock:
            if stage not in self._stages:
                self._stages.add(stage)
                self.check_store()

    def check_store(self) -> None:
        if not self._needs_reads:
            return
        own, others = self._strays()
        if not any(stray.channels for stray in own + others):
            return
        folder = self._ledger.folder
        analysis = unmapped(folder)
        reached = set(analysis.query(_CHANNELS).to_series())
        # A user may ask what the suite does, so a prompt alone counts only if the episodes traced nothing.
        read = {channel for stray in (own if reached else own + others) for channel in stray.channels}
        if missing := sorted(read - reached):
            raise _Unreached(f"it read {' and '.join(missing)} outside the episode")

    def check_scores(self, overall: dict[str, Any]) -> None:
        """For an agent that traced nothing. `off` knows more than `blank` only if it kept its lessons."""
        off, blank = (overall["arms"].get(arm) for arm in ("off", "blank"))
        if off is not None and blank is not None and off - blank > (overall["noise"] or 0) + 1e-9:
            raise _Unreached("no read was traced, and the off arm knew its lessons with everything withheld")

    def _strays(self) -> tuple[list[Arrival], list[Arrival]]:
        """Those in the experiment's scopes, and those that only have one of its prompts."""
        found, scopes = strays.arrivals(self._store, self._since, self._prompts), set(self.scopes[:])
        ours = {name for name in {one.scope for one in found} if any(scope in name for scope in scopes)}
        return (
            [one for one in found if one.scope in ours],
            [one for one in found if one.scope not in ours and one.asked],
        )
