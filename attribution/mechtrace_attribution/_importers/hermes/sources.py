"""Gives the sessions in any of the forms that Hermes saves them in."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._interface import DATABASE, content_hash, scope_of
from mechtrace_attribution._importers import sqlite
from mechtrace_attribution._importers.hermes.database import read_sessions
from mechtrace_attribution._importers.hermes.session import Session, messages_of
from mechtrace_attribution._importers.hermes.times import Zone, is_local, time_in
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import objects_in
from mechtrace_attribution._importers.probe import is_named_json, probe_of
from mechtrace_attribution._importers.values import keyword, mapping, mappings, nanoseconds, string

_SECOND = 10**9


class _Found(NamedTuple):
    line: int | None
    fields: dict[str, Any]
    rows: list[dict[str, Any]]
    damaged: bool = False


def recognises(probe: Probe) -> bool:
    if probe.head.startswith(sqlite.MAGIC):
        return (
            probe.path.match("state*.db") or {"sessions.started_at", "messages.tool_calls"} <= probe.columns
        )
    is_transcript = _is_transcript(probe.path)
    return any(
        _is_session(value)
        or value.get("role") == "session_meta"
        or ("role" in value and (is_transcript or ("tool_name" in value and "timestamp" in value)))
        for value in probe.objects
    )


def group(probe: Probe) -> str:
    """An edit of memory is replayed on all the sessions before it, so a home is read whole."""
    return str(_home_of(probe) or "")


def sessions_in(files: list[Probe], job: Job) -> Iterator[Session]:
    """Also those that lie beside the given files, since a session may repeat the calls of any other."""
    scopes: dict[str, list[tuple[Probe, Job, _Found]]] = defaultdict(list)
    for probe, reporter in [
        *((probe, job) for probe in files),
        *((probe, Job()) for probe in _beside(files)),
    ]:
        home = _home_of(probe)
        for found in (_documents if probe.objects else _tables)(probe.path, reporter):
            scopes[scope_of(home, string(found.fields.get("profile_name")))].append((probe, reporter, found))
    for scope, sources in scopes.items():
        zone = Zone(found.fields for _, _, found in sources)
        for probe, reporter, found in sources:
            if session := _session(found, probe, scope, zone, is_given=reporter is job):
                yield session
            elif found.rows:
                reporter.report(probe.path, found.line, "a session has no usable timestamp")


def _session(found: _Found, probe: Probe, scope: str, zone: Zone, *, is_given: bool) -> Session | None:
    fields, rows = found.fields, found.rows
    given_id, start = (
        fields.get("id") or fields.get("session_id"),
        fields.get("started_at") or fields.get("session_start"),
    )
    is_snapshot = probe.path.name.startswith("session_")
    made = (is_snapshot and time_in(probe.path.name)) or time_in(given_id)
    stamps = [row.get("timestamp") for row in rows if keyword(row.get("role")) == "assistant"] or [
        row.get("timestamp") for row in rows[:1]
    ]
    is_timed = not probe.objects or all(map(nanoseconds, stamps))
    started, named = zone.moment(start), zone.moment(made) if is_local(start) or not start else None
    ended = zone.moment(fields.get("last_updated"))
    # `session_start` is kept through compression and forks, and is set anew when a session is resumed.
    if named and not is_timed and named <= (ended or named) and not 0 <= (started or 0) - named < 2 * _SECOND:
        started = named
    if not (logged := messages_of(rows, nanoseconds(start) or named, started or named, zone)):
        return None
    messages = [message for message in logged if not message.is_reinserted]
    first = messages[0]
    return Session(
        str(given_id or content_hash(f"{first.logged}{first.text}")),
        scope,
        started or first.time,
        max(ended or 0, *(message.time for message in messages)),
        fields,
        logged,
        messages,
        None if probe.objects else _home_of(probe),
        found.damaged,
        is_timed=is_timed,
        is_exact=is_timed and not any(map(is_local, stamps)),
        is_fork=is_snapshot and str(given_id) not in probe.path.name,
        is_given=is_given,
    )


def _home_of(probe: Probe) -> Path | None:
    folder = probe.path.resolve().parent
    if not probe.objects:  # a database
        return folder.parent.parent if folder.parent.name == "state-snapshots" else folder
    if (folder / DATABASE).exists():
        return folder
    folder = folder.parent if folder.name == "saved" else folder
    signs = (DATABASE, "memories") if folder.name in ("sessions", "session-exports") else ()
    return folder.parent if any((folder.parent / sign).exists() for sign in signs) else None


def _beside(files: list[Probe]) -> Iterator[Probe]:
    given = {probe.path.resolve() for probe in files}
    patterns = set()
    for probe in files:
        folder = probe.path.resolve().parent
        if probe.path.name == DATABASE or folder.name == "sessions":
            home = folder if probe.path.name == DATABASE else folder.parent
            patterns |= {(home, DATABASE), (home, "sessions/*")}
        elif probe.path.name.startswith("session_"):
            patterns.add((folder, "session_*"))
    paths: set[Path] = set()
    for folder, pattern in patterns:
        with contextlib.suppress(OSError):
            paths |= {path for path in folder.glob(pattern) if path.is_file() and path.resolve() not in given}
    probes = (probe_of(path)[0] for path in sorted(paths) if path.name == DATABASE or is_named_json(path))
    return filter(recognises, probes)


def _is_session(value: dict[str, Any]) -> bool:
    return "messages" in value and any(name in value for name in ("started_at", "session_start", "session"))


def _is_transcript(path: Path) -> bool:
    """The gateway's `sessions/ID.jsonl` names its session only in its own name."""
    return path.absolute().parent.name == "sessions" and path.name[:8].isdigit() and bool(time_in(path.name))


def _tables(path: Path, job: Job) -> Iterator[_Found]:
    try:
        for fields, rows in read_sessions(path):
            yield _Found(None, fields, rows)
    except sqlite.ERRORS as error:
        job.report(path, None, f"not a readable Hermes database: {error}")


def _documents(path: Path, job: Job) -> Iterator[_Found]:
    problems = len(job.problems)
    loose: dict[str, list[dict[str, Any]]] = {}
    for line, value in objects_in(path, job):
        if _is_session(value):
            yield _Found(line, mapping(value.get("session")) or value, mappings(value["messages"]))
        elif "role" in value:
            loose.setdefault(string(value.get("session_id")), []).append(value)
        else:
            job.report(path, line, "neither a Hermes session nor a message")
    named = path.name.partition(".")[0] if _is_transcript(path) else ""
    for session_id, rows in loose.items():
        fields = {"id": session_id or named, "model": rows[0].get("_model") or rows[0].get("model")}
        yield _Found(None, fields, rows, len(job.problems) > problems)
