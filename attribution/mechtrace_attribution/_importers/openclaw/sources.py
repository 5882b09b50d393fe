"""Gathers each session's transcripts from live files, archives, backups and databases."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mechtrace_attribution._importers import sqlite
from mechtrace_attribution._importers.dialogue import session_id
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import objects_in
from mechtrace_attribution._importers.openclaw.database import Database
from mechtrace_attribution._importers.values import decoded, keyword, mapping, string


@dataclass
class Transcript:
    """A header and the entries after it. One session may have several, which may overlap."""

    path: Path
    header: dict[str, Any]
    entries: list[dict[str, Any]] = field(default_factory=list)
    damaged: bool = False


def recognises(probe: Probe) -> bool:
    if probe.head.startswith(sqlite.MAGIC):
        return probe.path.name == "openclaw-agent.sqlite" or "transcript_events.event_json" in probe.columns
    return any(
        _is_header(record)
        or _is_cold_header(record)
        or (record.get("type") == "message" and "message" in record and "parentId" in record)
        for record in probe.objects
    )


def group(probe: Probe) -> str:
    ids = (
        r["sessionId" if _is_cold_header(r) else "id"]
        for r in probe.objects
        if _is_header(r) or _is_cold_header(r)
    )
    return session_id(next(ids, None), probe.path)


def sessions_in(files: list[Probe], job: Job) -> Iterator[tuple[str, list[Transcript]]]:
    """Reads one session at a time, from everywhere that it lies."""
    places: dict[str, list[Path | Database]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        for probe in files:
            if probe.objects:
                places[group(probe)].append(probe.path)
                continue
            try:
                database = Database(stack.enter_context(sqlite.opened(probe.path)), probe.path)
                for name in database.session_ids():
                    places[name].append(database)
            except sqlite.ERRORS as error:
                job.report(probe.path, None, f"not a readable OpenClaw database: {error}")
        for name, sources in places.items():
            sessions = defaultdict(list)  # a file may hold further sessions after its first
            for source in sources:
                problems, is_file = len(job.problems), isinstance(source, Path)
                for transcript in _transcripts(source, name, job):
                    transcript.damaged = len(job.problems) > problems
                    own = session_id(transcript.header.get("id"), transcript.path) if is_file else name
                    sessions[own].append(transcript)
            yield from sessions.items()


def _is_header(record: dict[str, Any]) -> bool:
    return record.get("type") == "session" and "timestamp" in record and "id" in record


def _is_cold_header(record: dict[str, Any]) -> bool:
    return record.get("kind") == "header" and "sessionId" in record and "generation" in record


def _transcripts(source: Path | Database, name: str, job: Job) -> list[Transcript]:
    if isinstance(source, Path):
        return _split((record for _, record in objects_in(source, job)), source)

    def report(message: str) -> None:
        job.report(source.path, None, f"session {name}: {message}")

    found = []
    try:
        for records in source.transcripts(name, report):
            found += _split(records, source.path)
    except sqlite.ERRORS as error:
        report(str(error))
    return found


def _split(records: Iterable[dict[str, Any]], path: Path) -> list[Transcript]:
    found = [Transcript(path, {})]
    for record in records:
        if _is_cold_header(record):
            found[-1].header.setdefault("id", record["sessionId"])
        elif record.get("kind") == "event":  # a cold archive holds the rows of the database
            record = mapping(decoded(string(mapping(record.get("row")).get("event_json"))))
        record["type"] = keyword(record.get("type"))
        if record["type"] == "session":
            found.append(Transcript(path, record))
        elif record["type"]:
            found[-1].entries.append(record)
    return [transcript for transcript in found if transcript.entries]
