"""Joins trajectories, their continuations and their sub-agents into runs."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.atif.agents import AGENTS
from mechtrace_attribution._importers.atif.compactions import Compactions
from mechtrace_attribution._importers.dialogue import (
    Clock,
    Dialogue,
    fingerprint,
    new_run,
    session_id,
    tokens,
)
from mechtrace_attribution._importers.harness import Harness
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import objects_in
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import (
    keyword,
    mapping,
    mappings,
    message_text,
    nanoseconds,
    string,
)

NAME = "ATIF"
_REVISION = 3
_CONTINUED = re.compile(r"[.-]cont-(\d{1,9})(?=(?:\.json)?$)")
MAX_DEPTH = 50
_MAX_DETAIL = 40


@dataclass(eq=False)
class _Document:
    path: Path
    fields: dict[str, Any]

    @property
    def agent(self) -> dict[str, Any]:
        return mapping(self.fields.get("agent"))

    @functools.cached_property
    def steps(self) -> list[dict[str, Any]]:
        """Its own: a continuation or a sub-agent starts with steps that another document has."""
        return [step for step in mappings(self.fields.get("steps")) if not step.get("is_copied_context")]

    def beside(self, reference: Any) -> str:
        return os.path.normpath(self.path.parent / string(reference))


def recognises(probe: Probe) -> bool:
    return any(map(_is_trajectory, probe.objects))


def group(probe: Probe) -> str:
    return _run_id(next(filter(_is_trajectory, probe.objects)), probe.path)


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    related = defaultdict(list)
    for probe in files:
        related[group(probe)].append(probe.path.resolve())
    for paths in related.values():
        runs: dict[str, dict[str, _Document]] = defaultdict(dict)
        for path in paths:
            for line, fields in objects_in(path, job):
                if _is_trajectory(fields) and isinstance(fields.get("steps"), list):
                    # Many trajectories with no id can share a JSON Lines file.
                    run_id = _run_id(fields, path if line == 1 else path / str(line))
                    runs[run_id][fingerprint(fields)] = _Document(path, fields)
                else:
                    job.report(
                        path, line, "not an ATIF trajectory: it needs schema_version and a list of steps"
                    )
        for run_id, documents in runs.items():
            yield from _run(run_id, sorted(documents.values(), key=_position), job)


def _is_trajectory(fields: dict[str, Any]) -> bool:
    return keyword(fields.get("schema_version")).startswith("atif")


def _run_id(fields: dict[str, Any], path: Path) -> str:
    """Harbor numbers a continuation in its file's name, and may do so in its session's id too."""
    given = string(fields.get("session_id") or fields.get("trajectory_id"))
    return session_id(_CONTINUED.sub("", given), path.with_name(_CONTINUED.sub("", path.name)))


def _position(document: _Document) -> tuple[int, int]:
    numbered = _CONTINUED.search(document.path.name) or _CONTINUED.search(
        string(document.fields.get("session_id"))
    )
    has_copies = len(document.steps) < len(mappings(document.fields.get("steps")))
    return int(numbered[1]) if numbered else 0, has_copies


def _run(run_id: str, documents: list[_Document], job: Job) -> Iterator[TracesData]:
    called = {d.beside(ref.get("trajectory_path")) for d in documents for ref in _references(d.steps)}
    documents.sort(key=lambda document: str(document.path) in called)
    first = documents[0]
    agent = keyword(first.agent.get("name")).replace("_", "-").replace(" ", "-") or "agent"
    if RunBuilder(agent, _REVISION, run_id, "").trace_id in job.traces:
        return  # Harbor keeps the agent's own log beside this one, and that says more
    # Harbor gives each trial a new container, so trials share no state.
    scope = first.path.parent.parent.name if first.path.parent.name == "agent" else agent
    run = new_run("atif", _REVISION, run_id, scope or agent, job, min(len(documents), _MAX_DETAIL))
    run.root.name = string(first.agent.get("name")) or agent
    times = (nanoseconds(step.get("timestamp")) for document in documents for step in document.steps)
    talk = Dialogue(
        AGENTS.get(agent.removesuffix("-agent"), Harness)(run), Clock(next(filter(None, times), None))
    )
    reader = _Reader(documents, job, Compactions(agent.removesuffix("-agent")))
    for document in documents:
        reader.read(document, talk, 0)
    yield from run.batches()


def _results(step: dict[str, Any]) -> list[dict[str, Any]]:
    return mappings(mapping(step.get("observation")).get("results"))


def _references(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    results = (result for step in steps for result in _results(step))
    return [ref for result in results for ref in mappings(result.get("subagent_trajectory_ref"))]


class _Reader:
    def __init__(self, documents: list[_Document], job: Job, compactions: Compactions) -> None:
        self._job, self._compactions = job, compactions
        self._files = {str(document.path): document for document in documents}
        self._done: set[_Document] = set()
        self._steps: set[str] = set()

    def read(self, document: _Document, talk: Dialogue, depth: int) -> None:
        if document in self._done:
            return
        self._done.add(document)
        if depth > MAX_DEPTH:
            self._job.report(document.path, None, f"sub-agents are nested over {MAX_DEPTH} deep")
            talk.run.incomplete = True
            return
        embedded = [
            _Document(document.path, f) for f in mappings(document.fields.get("subagent_trajectories"))
        ]
        by_id = {string(inner.fields.get("trajectory_id")): inner for inner in embedded}
        threads, continuation = {"": talk}, _position(document)[0]
        for position, step in enumerate(document.steps):
            said = [step.get(name) for name in ("step_id", "timestamp", "message", "tool_calls")]
            anchor = fingerprint(document.fields.get("trajectory_id"), continuation, said)
            if depth == 0 and anchor in self._steps:  # from an earlier copy of the same document
                continue
            self._steps.add(anchor)
            talk.at(anchor, nanoseconds(step.get("timestamp")))
            if position == 0:
                talk.tools(document.agent.get("tool_definitions"))
                self._compactions.continued(talk, mappings(document.fields.get("steps")))
            thread = _thread_of(step, threads, anchor)
            change, rest = self._compactions.take(thread, step)
            for ref, parent in _step(thread, rest, string(document.agent.get("model_name")), change):
                inner = by_id.get(string(ref.get("trajectory_id")))
                if ref.get("trajectory_path") and inner is None:
                    inner = self._files.get(document.beside(ref["trajectory_path"]))
                self._sub_agent(inner, thread, parent, depth)
        for inner in embedded:
            self._sub_agent(inner, talk, talk.top, depth)

    def _sub_agent(self, document: _Document | None, talk: Dialogue, parent: Draft, depth: int) -> None:
        if document is None or document in self._done:
            return
        anchor = fingerprint(parent.anchor, document.fields.get("trajectory_id"), document.path.name)
        name, agent_id = string(document.agent.get("name")), string(document.fields.get("trajectory_id"))
        inner = talk.sub_agent(anchor, name, parent, agent_id)
        self.read(document, inner, depth + 1)
        parent.reach(inner.top.end)


def _thread_of(step: dict[str, Any], threads: dict[str, Dialogue], anchor: str) -> Dialogue:
    """Claude Code's sub-agents are among the main agent's steps."""
    extra, main = mapping(step.get("extra")), threads[""]
    name = (string(extra.get("agent_id")) or "sidechain") if extra.get("is_sidechain") else ""
    if name not in threads:
        threads[name] = main.sub_agent(name, name, main.turn)
    if name:
        threads[name].at(anchor, nanoseconds(step.get("timestamp")))
    return threads[name]


def _step(
    talk: Dialogue, step: dict[str, Any], model: str, change: Draft | None
) -> list[tuple[dict[str, Any], Draft]]:
    """Returns the step's references to sub-agents, each with the span that started it."""
    source, text = keyword(step.get("source")), message_text(step.get("message"))
    top, calls = talk.turn, mappings(step.get("tool_calls"))
    if source == "agent":
        if step.get("llm_call_count") != 0:
            used = mapping(step.get("metrics"))
            usage = tokens(
                used.get("prompt_tokens"), used.get("completion_tokens"), used.get("cached_tokens")
            )
            talk.reply(string(step.get("model_name")) or model, text, usage)
        top = talk.turn
    elif change and not text:
        top = change
    elif source == "user":
        talk.user(text)
    else:
        talk.system(text)
    for call in calls:
        talk.call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
    started, results = [], _results(step)
    for result in results:
        content, extra = message_text(result.get("content")), mapping(result.get("extra"))
        failed = extra.get("is_error") is True or extra.get("tool_result_is_error") is True
        # With several calls, a result that names none may be any one's, or all of theirs.
        is_answer = bool(result.get("source_call_id")) or len(calls) in (1, len(results))
        span = talk.result(result.get("source_call_id"), content, failed=failed) if is_answer else None
        if span is None and content:
            talk.note("observation").texts[names.OUTPUT] = content
        started += [(ref, span or top) for ref in mappings(result.get("subagent_trajectory_ref"))]
    return started
