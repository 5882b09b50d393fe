"""Adds what the `memory` folder beside the transcripts holds, where the logs do not already say so.

These spans belong to no run. Each says only that a file held some text, or was gone, at a moment between
its last change and now. So importing other sessions later cannot make it untrue.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from mechtrace._interface import Capture, Item, content_hash
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.claude_code import files
from mechtrace_attribution._importers.json_files import beside_log
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder

# A write is logged a moment after it changed the file, and must come first to keep its version.
_LOGGING_NS = 5 * 10**9
_KINDS = ("memory_read", "memory_write", "memory_delete")
_CAPTURE = Capture()


class Store(NamedTuple):
    scope: str
    source: str | None


class _Note(NamedTuple):
    content: str | None  # None if it cannot be read
    changed: int


@dataclass
class _History:
    """Of one file: its last change, and when it was last read or changed."""

    began: int = 0
    ended: int = 0
    hash: str | None = None
    is_gone: bool = False
    seen: int = 0


class Logged:
    """What the logs say of each memory file, those in the store and those of this import."""

    def __init__(self, stored: pl.LazyFrame) -> None:
        self._files: dict[Store, dict[str, _History]] = defaultdict(lambda: defaultdict(_History))
        record = pl.col("records").list.first().struct
        events = stored.filter(pl.col("kind").is_in(_KINDS), pl.col("status_code") != 2).filter(
            pl.col("revision").is_not_null(),
            pl.col("records").is_not_null() | (pl.col("kind") != "memory_read"),
        )
        rows = events.select(
            pl.coalesce("scope", "run_scope"),
            "source",
            pl.coalesce("key", record.field("id")),
            "kind",
            "start_ns",
            "end_ns",
            record.field("hash"),
            "expires_ns",
        )
        for scope, source, key, *event in rows.drop_nulls("key").collect().iter_rows():
            self._add(self._files[Store(scope, source)][key], *event)

    def add(self, drafts: list[Draft], scope: str) -> None:
        for draft in drafts:
            if (
                draft.kind in _KINDS
                and draft.key
                and not draft.error
                and (draft.items or draft.kind != _KINDS[0])
            ):
                store = Store(draft.values.get(names.SCOPE) or scope, draft.source)
                content = draft.items[0].content if draft.items else None
                hash = content_hash(content) if isinstance(content, str) else None
                history = self._files[store][_CAPTURE.name(draft.key)]
                self._add(
                    history, draft.kind, draft.start, draft.end, hash, draft.values.get(names.EXPIRES_AT)
                )

    def compare_with(self, folder: Path, store: Store, outside: RunBuilder) -> None:
        try:
            notes = dict(_notes(folder))
            listed = max(place.stat().st_mtime_ns for place in (folder, *folder.rglob("*/")))
        except OSError:
            return
        logged = self._files[store]
        gone = [
            key
            for key, history in logged.items()
            if key.endswith(".md") and key not in notes and not history.is_gone and history.seen < listed
        ]
        for key in gone:  # expiry ends a version with no fault
            span = _add(outside, folder, store, "memory_write", f"{key} gone from disk", key, listed)
            span.items, span.values[names.EXPIRES_AT] = [Item(key)], listed
        for key, (content, changed) in notes.items():
            history = logged.get(key, _History())
            if content is None or content_hash(content) == history.hash:
                continue
            if changed < history.began and history.hash is not None:  # the folder is an old copy
                continue
            if history.ended and history.hash is None:  # the reads since a command keep their link to it
                changed = max(changed, history.seen)
            elif gone and key not in logged:  # it may be one of those, renamed
                changed = max(changed, listed)
            at = max(changed, min(changed + _LOGGING_NS, time.time_ns()), history.ended + 1)
            _add(outside, folder, store, "memory_write", f"{key} on disk", key, at).items = [
                Item(key, content)
            ]
            # Sessions that are not in the logs may have read it, so it must not be called unread.
            _add(outside, folder, store, "memory_read", f"{key} outside the logs", key, at)

    @staticmethod
    def _add(
        history: _History, kind: str, start: int, end: int, hash: str | None, expiry: int | None
    ) -> None:
        if kind != "memory_read" and end >= history.ended:
            history.began, history.ended, history.hash = start, end, hash
            history.is_gone = kind == "memory_delete" or expiry is not None
        history.seen = max(history.seen, end)


def _notes(folder: Path) -> Iterator[tuple[str, _Note]]:
    for path in sorted(folder.rglob("*.md")):
        key, data, content = path.relative_to(folder).as_posix(), beside_log(path), None
        with contextlib.suppress(UnicodeDecodeError):
            content = None if data is None else files.compared(key, data.decode())
        yield _CAPTURE.name(key), _Note(content, 0 if content is None else path.stat().st_mtime_ns)


def _add(outside: RunBuilder, folder: Path, store: Store, kind: str, name: str, key: str, at: int) -> Draft:
    span = outside.add(f"{folder.parent.name}:{name}:{at}", kind, name, None, at)
    span.key, span.source, span.values[names.SCOPE] = key, store.source, store.scope
    return span
