"""Sorts the records of transcript files into sessions, and each session's into its agents' threads."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import content_hash
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.claude_code import disk
from mechtrace_attribution._importers.claude_code.copies import AGENT, CONVERSATION, Owners, precedence
from mechtrace_attribution._importers.claude_code.folders import Folders, indexes_in, slug
from mechtrace_attribution._importers.claude_code.state import State
from mechtrace_attribution._importers.claude_code.thread import Record, Thread
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import object_beside_log, objects_in
from mechtrace_attribution._importers.run_builder import RunBuilder
from mechtrace_attribution._importers.stored import stored_spans
from mechtrace_attribution._importers.values import keyword, mapping, nanoseconds, string

NAME = "Claude Code"
_REVISION = 3
_MAIN = ""


@dataclass
class _Session:
    project: str = ""
    folder: Path | None = None  # that of its main transcript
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
    if not files:
        return
    related: dict[str, list[Path]] = defaultdict(list)
    ranks = {probe.path: precedence(probe) for probe in files}
    for probe in sorted(files, key=lambda probe: ranks[probe.path]):
        related[group(probe)].append(probe.path)
    stored = stored_spans(job.segments).filter(pl.col("resource").str.contains(f'"{AGENT}"'))
    owners = Owners(stored, [rank[0] for rank in ranks.values()], set(related))
    logged, beside = disk.Logged(stored), {}
    for paths in related.values():
        sessions: dict[str, _Session] = defaultdict(_Session)
        for path in sorted(paths, key=lambda path: (path.name.startswith("agent-"), path)):
            _load(path, sessions, job)
        for session_id, session in sessions.items():
            given = job.scope_given_to(session_id)
            folders = Folders(session.project or names.DEFAULT_SCOPE, _indexes(session), given)
            store = disk.Store(given or folders.project, folders.file_of(folders.project, "").source)
            run = RunBuilder(AGENT, _REVISION, session_id, store.scope, scope_given=given is not None)
            _fill(run, session_id, session, State(run, folders), owners, job)
            logged.add(run.drafts, store.scope)
            if session.folder and session.folder.name == session.project:
                beside[session.folder.parent / folders.project / "memory"] = None if folders.moved else store
            yield from run.batches()
    outside = RunBuilder(AGENT, _REVISION, "", "")
    outside.has_root = False
    for folder, place in beside.items():
        if place is not None:
            logged.compare_with(folder, place, outside)
    yield from outside.batches()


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
        if record["type"] not in CONVERSATION:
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
            session.project = session.project or project or slug(string(record.get("cwd")))
    meta = object_beside_log(path.with_suffix(".meta.json")) if own_agent else {}
    for session_id in touched:
        sessions[session_id].damaged |= len(job.problems) > problems
        if own_agent:
            sessions[session_id].meta[own_agent] = meta
        else:
            sessions[session_id].folder = path.resolve().parent


def _indexes(session: _Session) -> tuple[str, ...]:
    records = (record for records in session.threads.values() for record in records)
    return tuple(path for record in records for path in indexes_in(mapping(record.fields.get("attachment"))))


def _fill(
    run: RunBuilder, session_id: str, session: _Session, state: State, owners: Owners, job: Job
) -> None:
    run.incomplete, run.has_root = session.damaged, _MAIN in session.threads
    _read_threads(run, session, state)
    said = [r.time for r in session.threads.get(_MAIN, ()) if r.fields["type"] in ("user", "assistant")]
    if origin := owners.settle(run, session_id):
        run.labels["parent_session_id"] = origin
        turns = (draft for draft in run.drafts if draft.parent is run.root and names.INPUT in draft.texts)
        if first := next((draft for draft in turns if draft.name.startswith("turn ")), None):
            run.root.texts[names.INPUT] = first.texts[names.INPUT]
        if not run.drafts and run.trace_id in job.traces:  # an older importer stored its copies
            run.add("copy", "step", f"copy of {origin}", run.root, run.root.end)
        said = [min(draft.start for draft in run.drafts)] if said and run.drafts else []
    if said:
        state.note_unlogged_loads(said[0], set(run.drafts))


def _read_threads(run: RunBuilder, session: _Session, state: State) -> None:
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
