"""Imports DeepSeek Harness event logs: each session, a sub-agent's too, is one run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import UNSET, Item
from mechtrace_attribution._importers.dialogue import (
    Clock,
    Dialogue,
    fingerprint,
    new_run,
    session_id,
    tokens,
)
from mechtrace_attribution._importers.file_harness import FileHarness
from mechtrace_attribution._importers.harness import Outcome
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import objects_in
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import (
    count,
    keyword,
    mapping,
    mappings,
    message_text,
    nanoseconds,
    string,
)

NAME = "DeepSeek Harness"
_REVISION = 3
_EVENTS = (
    "user/message",
    "assistant/message",
    "request/header",
    "tool/call",
    "tool/result",
    "compaction/summary",
)
_FROM_USER = ("user", "")
_HISTORY = (
    "session_search",
    "session_trace",
    "session_event_search",
    "session_event_read",
    "session_event_trace",
)


def recognises(probe: Probe) -> bool:
    return any(
        (record.get("type") == "session" and "createdAt" in record and "timestamp" not in record)
        or (record.get("type") in _EVENTS and "data" in record)
        for record in probe.objects
    )


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for probe in files:
        problems = len(job.problems)
        for header, events in _sessions(probe.path, job):
            run = new_run(
                "deepseek-harness", _REVISION, session_id(header.get("id"), probe.path), "deepseek", job
            )
            run.incomplete = len(job.problems) > problems
            _build(run, header, events)
            yield from run.batches()


def _sessions(path: Path, job: Job) -> list[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Leaves out the seed: the events that a fork took over from its parent."""
    sessions: list[tuple[dict[str, Any], list[dict[str, Any]]]] = [({}, [])]
    seed = 0
    for _, event in objects_in(path, job):
        kind, number = keyword(event.get("type")), count(event.get("seq"))
        if kind == "session":
            sessions.append((event, []))
            seed = count(event.get("seedLength")) or 0
        elif kind == "session/end-seed" and seed and number is None:  # with no numbers, only this marks it
            sessions[-1][1].clear()
            seed = 0
        elif kind in _EVENTS and (number is None or number >= seed):
            sessions[-1][1].append(event | {"type": kind})
    return sessions


def _build(run: RunBuilder, header: dict[str, Any], events: list[dict[str, Any]]) -> None:
    harness = _DeepSeek(run)
    harness.cwd = string(header.get("cwd"))
    if parent := string(header.get("parentSession")):
        run.labels["parent_session_id"] = parent
    times = [nanoseconds(event.get("time")) for event in events]
    talk = Dialogue(harness, Clock(next(filter(None, times), None) or nanoseconds(header.get("createdAt"))))
    run.guessed_times = not any(times)
    seen = set()
    in_context: list[tuple[int | None, str]] = []  # the user's messages, with their numbers
    for event, time in zip(events, times, strict=True):
        kind, data = event["type"], mapping(event.get("data"))
        anchor = fingerprint(kind, event.get("seq"), data)
        if anchor in seen:
            continue
        seen.add(anchor)
        talk.at(anchor, time)
        if kind == "user/message" and keyword(mapping(data.get("source")).get("kind")) in _FROM_USER:
            in_context.append((count(event.get("seq")), message_text(data.get("content"))))
        elif kind == "compaction/summary":
            # Its `shadowedRange` is one of positions, which an earlier compaction puts out of numeric order.
            numbers = data.get("shadowedSeqs")
            shadowed = set(map(count, numbers if isinstance(numbers, list) else ())) - {None}
            in_context = [(number, text) for number, text in in_context if number not in shadowed]
            talk.compacted(message_text(data.get("summary")), [text for _, text in in_context])
        _event(talk, kind, data)


def _event(talk: Dialogue, kind: str, data: dict[str, Any]) -> None:
    message = mapping(data.get("message"))
    source = mapping(message.get("source"))
    if kind == "user/message":
        _user(talk, data)
    elif kind == "request/header":
        talk.system(string(mapping(data.get("header")).get("system")))
        talk.tools(mapping(data.get("header")).get("tools"))
    elif kind == "assistant/message":
        talk.reply(string(source.get("model")), _said(message.get("content")), _usage(data))
    elif kind == "compaction/summary":
        if "usage" in data:
            talk.reply(string(data.get("model")), "", _usage(data))
    elif kind == "tool/call":
        talk.call(data.get("callId"), data.get("name"), data.get("arguments"))
    else:
        blocks = mappings(message.get("content"))
        text = "\n".join(message_text(block.get("content")) for block in blocks)
        talk.result(source.get("callId"), text, failed=any(block.get("isError") is True for block in blocks))


def _user(talk: Dialogue, message: dict[str, Any]) -> None:
    source, text = mapping(message.get("source")), message_text(message.get("content"))
    kind = keyword(source.get("kind"))
    if kind in _FROM_USER:
        talk.user(text)
    elif kind == "skill-catalog":
        entries = [entry for entry in mappings(source.get("entries")) if string(entry.get("name"))]
        talk.harness.offered(
            [Item(e["name"], string(e.get("description")) or UNSET) for e in entries], talk.place
        )
    elif kind == "skill-invocation":
        talk.harness.loaded("skill", string(source.get("name")), text, talk.place)
    elif kind == "agent-instructions":
        for change in mappings(source.get("changes")):
            if change.get("action") != "remove":
                talk.harness.loaded(
                    "memory", string(change.get("path")), text, talk.place
                ).source = "instructions"


def _said(content: Any) -> str:
    return message_text([block for block in mappings(content) if block.get("type") != "reasoning"])


def _usage(data: dict[str, Any]) -> dict[str, int | None]:
    used = mapping(data.get("usage"))
    cache = (used.get("cacheReadTokens"), used.get("cacheWriteTokens"))
    return tokens(used.get("inputTokens"), used.get("outputTokens"), cache[0], more=cache)


class _DeepSeek(FileHarness):
    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        if call.name == "skill":
            call.kind, call.key = "skill_read", string(arguments.get("name")) or None
            call.name = f"skill {call.key or ''}".strip()
            call.items = None if call.error else [Item(call.key)]
        elif call.name in _HISTORY:
            call.kind, call.query = "session_lookup", string(arguments.get("query")) or None
            found = Item(string(arguments.get("session_id")) or None, outcome.text)
            call.items = None if call.error else [found]
        else:
            super().answered(call, arguments, outcome)
