"""What a bucket holds about one scope, as the rules about entries read it. Rows are loaded when wanted."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import polars as pl

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.database import Database
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.text.overlap import TextIndex, terms_in_text, weights_of

T = TypeVar("T")
Fault = dict[str, Any]  # a row of `_faults`
NEVER, HOUR_NS = 9 * 10**18, 3600 * 10**9


class Run(NamedTuple):
    run_id: str
    scope: str
    own_scope: str
    user: str
    parent: str | None  # the session that it continues
    start_ns: int
    failed: bool
    is_snapshot: bool
    is_whole: bool  # nothing of it was lost, cut, pruned or withheld


class Passage(NamedTuple):
    run_id: str
    trace_id: str
    span_id: str
    at_ns: int
    role: str  # what the run was told: input, context, result or error; or what it did: call or answer
    tool: str | None
    text: str

    @property
    def at_fault(self) -> Fault:
        return {
            "run_id": self.run_id,
            "trace_id": self.trace_id,
            "span_id": self.span_id,
            "seen_ns": self.at_ns,
        }


class Event(NamedTuple):
    event: int
    run_id: str  # empty outside any run
    scope: str
    trace_id: str
    span_id: str
    place: int
    key: str | None
    is_read: bool
    start_ns: int
    end_ns: int
    patch: bool
    unseen: bool  # a read whose result was not recorded
    is_prompt: bool  # it stands for what a harness puts at the start of the prompt
    deletes: bool
    versions: list[int]  # that it read


class Read(NamedTuple):
    """A run's first read of a version."""

    version: int
    run_id: str
    event: int
    end_ns: int
    in_prompts: int
    used: bool | None


class Content(NamedTuple):
    version: int
    text: str
    is_document: bool


class Grouped(Generic[T]):
    """The rows of a frame, by a column that it is sorted by."""

    def __init__(self, frame: pl.DataFrame, column: str, row: Callable[..., T]) -> None:
        self.frame, self._row = frame, row
        runs = frame[column].rle().struct.unnest()
        starts = runs["len"].cum_sum() - runs["len"]
        self._slices = dict(zip(runs["value"], zip(starts, runs["len"], strict=True), strict=True))

    def __getitem__(self, value: object) -> list[T]:
        part = self._slices.get(value)
        return [self._row(*row) for row in self.frame.slice(*part).rows()] if part else []


class Bucket:
    def __init__(self, tables: Database, histories: dict[str, list[StoredEntry]]) -> None:
        tables.run("entries/tables")
        self.runs = {row[0]: Run(*row) for row in tables.query("FROM _entry_runs").rows()}
        self.passages = Grouped(tables.query("FROM _entry_passages"), "run_id", Passage)
        self.events = Grouped(tables.query("FROM _entry_events"), "run_id", Event)
        self.reads = Grouped(tables.query("FROM _entry_reads"), "version", Read)
        self.contents = Grouped(tables.query("FROM _entry_texts"), "version", Content)
        writes = self.events.frame.filter(~pl.col("is_read")).sort("scope", "event")
        self.writes = Grouped(writes, "scope", Event)
        self.scopes_with_reads = set(tables.query("FROM _scopes_with_reads")["scope"])
        self.runs_of: dict[str, list[Run]] = defaultdict(list)
        for run in sorted(self.runs.values(), key=lambda run: run.start_ns):
            self.runs_of[run.scope].append(run)
        self.entries_of: dict[int, list[StoredEntry]] = defaultdict(list)
        for entry in (entry for history in histories.values() for entry in history):
            for version in entry.versions:
                self.entries_of[version["version"]].append(entry)


@dataclass
class Scope:
    name: str
    entries: list[StoredEntry]  # in the order in which they were written
    bucket: Bucket

    def __post_init__(self) -> None:
        self.passages = functools.lru_cache(256)(self.bucket.passages.__getitem__)
        self.events = functools.lru_cache(256)(self.bucket.events.__getitem__)
        self.reads = functools.cache(self.bucket.reads.__getitem__)

    @property
    def runs(self) -> list[Run]:
        return self.bucket.runs_of[self.name]

    def said(self, run_id: str | None, *roles: str) -> list[Passage]:
        return [passage for passage in self.passages(run_id) if passage.role in roles]

    def runs_before(self, run: Run, most: int) -> list[Run]:
        runs = self.bucket.runs_of[run.scope]
        at = bisect.bisect_left(runs, run.start_ns, key=lambda one: one.start_ns)
        return runs[max(at - most, 0) : at]

    def turns_before(self, run: Run) -> list[Run]:
        """The last runs of the hour before it. Each turn of a conversation may be a run of its own."""
        return [one for one in self.runs_before(run, 2) if run.start_ns - one.start_ns <= HOUR_NS]

    def reads_of(self, entry: StoredEntry) -> Iterator[Read]:
        """By other runs than the one that wrote it."""
        reads = (read for version in entry.versions for read in self.reads(version["version"]))
        return (read for read in reads if read.run_id != entry.first["run_id"])

    @functools.cached_property
    def writes(self) -> dict[int, Event]:
        return {event.event: event for event in self.bucket.writes[self.name]}

    def has_write_in_background(self, from_ns: int, until_ns: int) -> bool:
        """One that no user's turn made. Such a job may store anything of a conversation, in its own words."""
        times = self._background_times
        return bisect.bisect_left(times, from_ns) < bisect.bisect_right(times, until_ns)

    @functools.cached_property
    def _background_times(self) -> list[int]:
        return [
            one.end_ns for one in self.writes.values() if not (one.deletes or self.said(one.run_id, "input"))
        ]

    @functools.cached_property
    def stored(self) -> TextIndex[StoredEntry]:
        return TextIndex((entry.first["since_ns"], terms_of_entry(entry), entry) for entry in self.entries)

    @functools.cached_property
    def inputs(self) -> TextIndex[Passage]:
        said = (passage for run in self.runs for passage in self.said(run.run_id, "input"))
        return TextIndex((passage.at_ns, terms_in_text(passage.text), passage) for passage in said)


def terms_of_entry(entry: StoredEntry) -> set[str]:
    """With those of its heading, and of a key that names what it is about."""
    key = entry.first["key"] if entry.is_whole and len(entry.first["key"]) < 30 else ""
    return {*weights_of(entry.statement), *weights_of(key)}


def id_of(entry: StoredEntry, text: str | None = None) -> str:
    """The same through all the versions of its artifact. `text` is one sentence of it."""
    place = (entry.first[name] for name in ("own_scope", "channel", "source", "key"))
    return content_hash("\x1f".join((*place, text or entry.text)))


def about(entry: StoredEntry, text: str | None = None) -> Fault:
    """The columns of a fault in an entry, which is fixed once the entry ends."""
    return {
        "version": entry.last["version"],
        "origin": entry.first["version"],
        "about": id_of(entry, text),
        "entry": text or entry.text,
        "fixed": not entry.is_current,
    }


def quoted(text: str, width: int = 120) -> str:
    line = " ".join(text[: 4 * width].split())
    return f'"{line if len(line) <= width else line[: width - 3] + "..."}"'
