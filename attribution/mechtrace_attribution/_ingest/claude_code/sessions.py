"""Sorts the records of transcript files into sessions, and each session's into its agents' threads."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace import _conventions as names
from mechtrace._content import content_hash
from mechtrace_attribution._ingest.claude_code.state import State
from mechtrace_attribution._ingest.claude_code.thread import Record, Thread
from mechtrace_attribution._ingest.job import Job, Probe
from mechtrace_attribution._ingest.json_files import object_beside_log, objects_in
from mechtrace_attribution._ingest.run_builder import RunBuilder
from mechtrace_attribution._ingest.values import keyword, mapping, nanoseconds, string

NAME = "Claude Code"
_REVISION = 1
_MAIN = ""
_CONVERSATION = ("user", "assistant", "attachment", "system")


@dataclass
class _Session:
    project: str = ""
    damaged: bool = False
    threads: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))
    seen: set[tuple[str, str]] = field(default_factory=set)
    meta: dict[str, dict[str, object]] = field(default_factory=dict)


def recognises(probe: Probe) -> bool:
    return any(
        ("type" in record and ("sessionId" in record or "parentUuid" in record))
        or record.get("type") == "file-history-snapshot"
        or "leafUuid" in record
        for record in probe.objects
    )


def group(probe: Probe) -> str:
    ids = (string(record.get("sessionId")) for record in probe.objects)
    return _parent_session(probe.path) or next(filter(None, ids), probe.path.stem)


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    related: dict[str, list[Path]] = defaultdict(list)
    for probe in files:
        related[group(probe)].append(probe.path)
    for paths in related.values():
        sessions: dict[str, _Session] = defaultdict(_Session)
        for path in sorted(paths, key=lambda path: path.name.startswith("agent-")):
            _load(path, sessions, job)
        for session_id, session in sessions.items():
            yield from _run(session_id, session, job).batches()


def _parent_session(path: Path) -> str | None:
    """A sub-agent's file is somewhere under <session id>/subagents/."""
    return next(
        (folder.parent.name for folder in path.resolve().parents[:3] if folder.name == "subagents"), None
    )


def _project_folder(path: Path) -> str:
    folders = path.resolve().parents[:6]
    return next(
        (f.name for f in folders if f.parent.name == "projects" and re.match("-|[A-Z]--", f.name)), ""
    )


def _load(path: Path, sessions: dict[str, _Session], job: Job) -> None:
    problems, parent, project = len(job.problems), _parent_session(path), _project_folder(path)
    own_agent = path.stem.removeprefix("agent-") if path.stem.startswith("agent-") else ""
    session_id, time, touched = path.stem, None, set()
    for line, record in objects_in(path, job):
        time = nanoseconds(record.get("timestamp")) or time
        record["type"] = keyword(record.get("type"))
        if record["type"] not in _CONVERSATION:
            continue
        copied_from = string(mapping(record.get("forkedFrom")).get("sessionId"))  # a fork repeats its origin
        session_id = parent or copied_from or string(record.get("sessionId")) or session_id
        touched.add(session_id)
        session = sessions[session_id]
        if time is None:
            job.report(path, line, f"the timestamp {str(record.get('timestamp'))[:40]!r} is not ISO 8601")
            continue
        body = json.dumps([mapping(record.get("message")).get("content"), record.get("attachment")])
        identity = (string(record.get("uuid")) or str(time), content_hash(body))
        if identity not in session.seen:  # a resumed session may repeat records
            session.seen.add(identity)
            agent = own_agent or (string(record.get("agentId")) if record.get("isSidechain") else _MAIN)
            session.threads[agent].append(Record(identity[0], time, record))
            session.project = (
                session.project or project or re.sub(r"\W|_", "-", string(record.get("cwd")), flags=re.A)
            )
    meta = object_beside_log(path.with_suffix(".meta.json")) if own_agent else {}
    for session_id in touched:
        sessions[session_id].damaged |= len(job.problems) > problems
        if own_agent:
            sessions[session_id].meta[own_agent] = meta


def _run(session_id: str, session: _Session, job: Job) -> RunBuilder:
    project = session.project or names.DEFAULT_SCOPE
    given = job.scope_given_to(session_id)
    run = RunBuilder("claude-code", _REVISION, session_id, given or project, scope_given=given is not None)
    run.incomplete, run.has_root = session.damaged, _MAIN in session.threads
    state = State(run, project, given)
    threads = {}
    for agent, records in session.threads.items():
        top = run.root
        if agent != _MAIN:
            name = string(session.meta.get(agent, {}).get("agentType")) or agent
            top = run.add(f"agent:{agent}", "step", f"sub-agent {name}", run.root, records[0].time)
        threads[agent] = Thread(run, state, agent, top)
        threads[agent].read(records)
    launched = {agent: call for thread in threads.values() for agent, call in thread.launched.items()}
    calls = {call_id: call for thread in threads.values() for call_id, call in thread.calls.items()}
    for agent, thread in threads.items():
        if agent != _MAIN:
            call = launched.get(agent) or calls.get(string(session.meta.get(agent, {}).get("toolUseId")))
            thread.top.parent, thread.top.whole = call or run.root, call is not None
    if _MAIN in threads and (first_time := threads[_MAIN].first_time) is not None:
        state.note_unlogged_loads(first_time)
    return run
