"""Gives the sessions in any of the forms that Hermes saves them in."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._content import content_hash
from mechtrace._integrations.hermes.home import DATABASE, scope_of, stored_text
from mechtrace_attribution._ingest.hermes.database import read_sessions
from mechtrace_attribution._ingest.job import Job, Probe
from mechtrace_attribution._ingest.json_files import objects_in
from mechtrace_attribution._ingest.values import (
    decoded,
    keyword,
    mapping,
    mappings,
    nanoseconds,
    string,
)

_ONE_TRANSACTION_NS = 1_000_000


class Message(NamedTuple):
    role: str
    text: str
    time: int
    calls: list[dict[str, Any]]
    call_id: str
    compacted: bool


@dataclass
class Session:
    id: str
    scope: str
    started: int
    fields: dict[str, Any]
    messages: list[Message]
    home: Path | None  # if it came from a home's database
    damaged: bool
    scope_given: bool = False

    def fullness(self) -> tuple[int, bool]:
        """An export may be older than the database, and leaves out compacted messages."""
        return max(message.time for message in self.messages), self.home is not None


def recognises(probe: Probe) -> bool:
    if probe.head.startswith(b"SQLite format 3"):
        return probe.path.name.startswith("state")
    return any(_is_session(value) or _is_message(value) for value in probe.objects)


def sessions_in(probe: Probe, job: Job) -> Iterator[Session]:
    path = probe.path
    home = path.resolve().parent if (path.parent / DATABASE).exists() or not probe.objects else None
    for line, fields, rows, damaged in _documents(path, job) if probe.objects else _tables(path, job):
        started = nanoseconds(fields.get("started_at") or fields.get("session_start"))
        messages = _messages(rows, started)
        if rows and not messages:
            job.report(path, line, "a session has no usable timestamp")
        if messages:
            first = messages[0]
            session_id = str(
                fields.get("id") or fields.get("session_id") or content_hash(f"{first.time}{first.text}")
            )
            scope = scope_of(home, string(fields.get("profile_name")))
            own_home = None if probe.objects else home
            yield Session(
                session_id, scope, min(started or first.time, first.time), fields, messages, own_home, damaged
            )


_Found = tuple[int | None, dict[str, Any], list[dict[str, Any]], bool]


def _is_session(value: dict[str, Any]) -> bool:
    return "messages" in value and any(name in value for name in ("started_at", "session_start", "session"))


def _is_message(value: dict[str, Any]) -> bool:
    return all(name in value for name in ("role", "tool_name", "timestamp"))


def _tables(path: Path, job: Job) -> Iterator[_Found]:
    try:
        for fields, rows in read_sessions(path):
            yield None, fields, rows, False
    except (sqlite3.Error, IndexError, UnicodeDecodeError) as error:
        job.report(path, None, f"not a readable Hermes database: {error}")


def _documents(path: Path, job: Job) -> Iterator[_Found]:
    problems = len(job.problems)
    loose: dict[str, list[dict[str, Any]]] = {}
    for line, value in objects_in(path, job):
        if _is_session(value):
            yield line, mapping(value.get("session")) or value, mappings(value["messages"]), False
        elif "role" in value:
            loose.setdefault(string(value.get("session_id")), []).append(value)
        else:
            job.report(path, line, "neither a Hermes session nor a message")
    for session_id, rows in loose.items():
        yield None, {"id": session_id, "model": rows[0].get("_model")}, rows, len(job.problems) > problems


def _messages(rows: list[dict[str, Any]], time: int | None) -> list[Message]:
    messages = []
    for row in rows:
        time = nanoseconds(row.get("timestamp")) or time
        if time is not None:
            calls, call_id = mappings(decoded(row.get("tool_calls"))), string(row.get("tool_call_id"))
            messages.append(
                Message(
                    keyword(row.get("role")),
                    stored_text(row.get("content")),
                    time,
                    calls,
                    call_id,
                    bool(decoded(row.get("compacted"))),
                )
            )
    return _without_reinserted(messages)


def _without_reinserted(messages: list[Message]) -> list[Message]:
    """Compaction inserts the messages that it keeps again, with their old time or all at one new time."""
    archived: dict[tuple[str, ...], int] = {}
    kept = []
    for position, message in enumerate(messages):
        ids = (message.call_id, *(string(call.get("id")) for call in message.calls))
        identity = (message.role, "" if any(ids) else message.text, *ids)
        neighbours = messages[max(position - 1, 0) : position] + messages[position + 1 : position + 2]
        in_bulk = any(abs(other.time - message.time) < _ONE_TRANSACTION_NS for other in neighbours)
        if identity in archived and (any(ids) or in_bulk or archived[identity] == message.time):
            continue
        if message.compacted:
            archived[identity] = message.time
        kept.append(message)
    return kept
