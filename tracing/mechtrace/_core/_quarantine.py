"""Keeps the list of quarantined memories up to date in the agent's process."""

import json
import os
import threading
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mechtrace._warnings import warn_once

FILE, ROUTE, VARIABLE = "quarantine.json", "/v1/quarantine", "MECHTRACE_QUARANTINE"
FORMAT = 1

_EVERY = 1.0  # seconds between two looks at the list
_PATIENCE = 2.0
Place = tuple[str, str, str]  # scope, channel and source, as the store has them


class Quarantined(NamedTuple):
    key: str
    hash: str | None  # of a version that is withheld whole
    entry: str | None


class Quarantine:
    """The list in a store. If it cannot be read, the last one that could stays in force."""

    def __init__(self, store: Path) -> None:
        self._file = store / FILE
        self._text: bytes | None = None
        self._places: dict[Place, list[Quarantined]] = {}
        self._due = 0.0

    def places(self) -> dict[Place, list[Quarantined]]:
        if (now := time.monotonic()) >= self._due:
            self._refresh(lambda: self._file.read_bytes() if self._file.exists() else None)
            self._due = now + _EVERY
        return self._places

    def close(self) -> None:
        """A file needs no closing."""

    def _refresh(self, fetch: Callable[[], bytes | None]) -> None:
        try:
            if (text := fetch()) == self._text:
                return
            places = defaultdict(list)
            for one in () if text is None else json.loads(text)["items"]:
                place = one["scope"], one["channel"], one["source"]
                places[place].append(Quarantined(one["key"], one["hash"], one["entry"]))
            self._text, self._places = text, dict(places)
        except Exception as error:
            warn_once("the quarantine list could not be read, so the last one holds", error, reassure=False)


class ServedQuarantine(Quarantine):
    """The list of a `mechtrace serve`. A thread fetches it, so no read waits for the network."""

    def __init__(self, url: str) -> None:
        super().__init__(Path())
        self._url, self._closed, self._pid = url.rstrip("/") + ROUTE, threading.Event(), 0
        self._fetched = threading.Event()
        self.places()
        self._fetched.wait(_PATIENCE)

    def places(self) -> dict[Place, list[Quarantined]]:
        if self._pid != os.getpid():  # a thread does not outlive a fork
            self._pid = os.getpid()
            threading.Thread(target=self._poll, name="mechtrace-quarantine", daemon=True).start()
        return self._places

    def close(self) -> None:
        self._closed.set()

    def _poll(self) -> None:
        while True:
            self._refresh(self._fetch)
            self._fetched.set()
            if self._closed.wait(_EVERY):
                return

    def _fetch(self) -> bytes:
        request = urllib.request.Request(self._url)
        if token := os.environ.get("MECHTRACE_TOKEN", "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=_PATIENCE) as response:
            return bytes(response.read())


def checked(wanted: bool | str | None) -> bool | str | None:
    """What `init` was given, or else what the environment says."""
    if wanted is None and (given := os.environ.get(VARIABLE, "").strip()):
        wanted = {"true": True, "1": True, "false": False, "0": False}.get(given.lower(), given)
    if isinstance(wanted, str) and not wanted.startswith(("http://", "https://")):
        raise ValueError(f"quarantine must be True, False or the URL of mechtrace serve, not {wanted!r}")
    return wanted


def opened(wanted: bool | str, store: Path | None) -> Quarantine | None:
    if isinstance(wanted, str):
        return ServedQuarantine(wanted)
    if wanted and store is None:
        warn_once("with no store, quarantine= needs the URL of mechtrace serve, so nothing is withheld")
    return Quarantine(store) if wanted and store else None
