"""Finds the memory stores at a path that has no agent logs."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._importers import sqlite
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import values_in
from mechtrace_attribution._importers.probe import could_be_log, is_named_json
from mechtrace_attribution._importers.snapshots import letta, lists, markdown, mem0_history
from mechtrace_attribution._importers.snapshots.held import was_imported
from mechtrace_attribution._importers.snapshots.snapshot import MAX_MEMORIES, Snapshot
from mechtrace_attribution._importers.walk import Entry


def could_be_store(probe: Probe) -> bool:
    """An agent file has messages, and a note may quote some, so either can pass for a log."""
    is_note = markdown.is_markdown(probe.path) and not could_be_log(probe.path)
    return is_note or any(map(letta.is_agent_file, probe.objects))


def snapshots_at(path: Path, entries: list[Entry], store: Path, job: Job) -> list[Snapshot]:
    try:
        return list(_snapshots(path, entries, store, job))
    except OSError as error:
        raise MechtraceError(f"{error.filename or path}: {error.strerror}") from None


def _snapshots(path: Path, entries: list[Entry], store: Path, job: Job) -> Iterator[Snapshot]:
    files = [entry.path for entry in entries if not entry.is_folder]
    notes = markdown.notes_among(path, files)
    # A folder whose last note is gone is only known for a store by its earlier import.
    if notes or (path.is_dir() and was_imported(path, store)):
        yield markdown.read(path, notes, job, is_whole=not any(entry.error for entry in entries))
    exports = []
    for file in files:
        is_export = is_named_json(file) or file.suffix.lower() in (letta.SUFFIX, ".db", ".sqlite", ".sqlite3")
        if (is_export or (file == path and not notes)) and file.is_file():
            trial = Job()
            found = _export(file, trial, is_known=file == path and was_imported(path, store))
            # Any JSON may lie in a folder, so a list of no known program counts only if it is named.
            if found and (file == path or found.source):
                exports.append(found)
                job.problems += trial.problems
    yield from sorted(exports, key=lambda export: export.time)


def _export(path: Path, job: Job, *, is_known: bool) -> Snapshot | None:
    if sqlite.columns(path) >= mem0_history.COLUMNS:
        return mem0_history.read(path, job)
    values = list(itertools.islice(values_in(path, job, may_grow=False), MAX_MEMORIES + 1))
    agent_file = letta.read(path, values[0][1], job) if len(values) == 1 else None
    return agent_file or lists.read(path, values, job, is_known=is_known)
