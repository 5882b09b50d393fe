"""Builds one run from all the transcripts of a session."""

import itertools
import re
from typing import Any

from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.dialogue import Clock, Dialogue, fingerprint, new_run, tokens
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.openclaw.sources import Transcript
from mechtrace_attribution._importers.openclaw.tools import OpenClaw, Pi
from mechtrace_attribution._importers.run_builder import RunBuilder
from mechtrace_attribution._importers.values import (
    keyword,
    mapping,
    mappings,
    message_text,
    nanoseconds,
    string,
)

_REVISION = 3
_AGENT = re.compile(r".*/agents/([^/]+)/(?:[^/]+|sessions/cold)/[^/]+")
_TYPES = ("message", "compaction", "reset")


def run_of(name: str, transcripts: list[Transcript], job: Job) -> RunBuilder:
    # Where copies of an entry differ, the live one is taken.
    transcripts = sorted(transcripts, key=lambda t: (_began(t) or 0, t.path.suffix != ".jsonl"))
    paths = [transcript.path.resolve() for transcript in transcripts]
    is_pi = ".pi" in paths[0].parts
    agent = next((match[1] for path in paths if (match := _AGENT.fullmatch(path.as_posix()))), "")
    run = new_run("openclaw", _REVISION, name, "pi" if is_pi else f"openclaw/{agent}".rstrip("/"), job)
    run.root.name = "pi" if is_pi else "openclaw"
    run.incomplete = any(transcript.damaged for transcript in transcripts)
    kind = Pi if is_pi else OpenClaw
    talk = Dialogue(kind(run), Clock(next(filter(None, map(_began, transcripts)), None)))
    model, seen, header = "", set[str](), None
    for transcript in transcripts:
        for position, entry in enumerate(transcript.entries):
            if entry["type"] == "model_change":
                model = string(entry.get("modelId"))
            anchor = fingerprint(entry.get("id"), entry.get("timestamp"), entry.get("message"))
            if entry["type"] not in _TYPES or _is_copy(entry, anchor, transcript, seen):
                continue
            if entry["type"] == "reset" or transcript.header != header:  # what it knew of files is old
                header, talk.harness = transcript.header, kind(run, string(transcript.header.get("cwd")))
            talk.at(anchor, nanoseconds(entry.get("timestamp")))
            if entry["type"] == "reset":
                talk.note("session reset")
            elif entry["type"] == "compaction":
                talk.compacted(string(entry.get("summary")), _kept(talk, transcript.entries[: position + 1]))
            else:
                _message(talk, mapping(entry.get("message")), model)
    return run


def _began(transcript: Transcript) -> int | None:
    times = (
        nanoseconds(record.get("timestamp"))
        for record in itertools.chain([transcript.header], transcript.entries)
    )
    return next(filter(None, times), None)


def _is_copy(entry: dict[str, Any], anchor: str, transcript: Transcript, seen: set[str]) -> bool:
    time, message = nanoseconds(entry.get("timestamp")), mapping(entry.get("message"))
    # A fork starts with its origin's entries, at their old times.
    if transcript.header.get("parentSession") and time and time < (_began(transcript) or 0):
        return True
    marks = {anchor}
    if time and entry.get("id"):  # a repair or a migration may have changed the message
        marks.add(fingerprint(entry["id"], time))
    # To shorten an old result, OpenClaw appends all later messages again as new entries.
    if message.get("timestamp") and keyword(message.get("role")) != "toolresult":
        marks.add(fingerprint(message))
    if entry["type"] == "compaction" and entry.get("tokensBefore"):
        marks.add(fingerprint(entry.get("summary"), entry["tokensBefore"]))
    is_new = seen.isdisjoint(marks)
    seen |= marks
    return not is_new


def _kept(talk: Dialogue, entries: list[dict[str, Any]]) -> list[str] | None:
    """The last entry is the compaction. To keep nothing, it names itself as the first entry kept."""
    ids, first = [entry.get("id") for entry in entries], entries[-1].get("firstKeptEntryId")
    if isinstance(tail := entries[-1].get("retainedTail"), list):
        messages = mappings(tail)
    elif first and first in ids:
        messages = [mapping(entry.get("message")) for entry in entries[ids.index(first) :]]
    else:
        return None
    asked = (message for message in messages if keyword(message.get("role")) == "user")
    return [talk.said.get(message_text(message.get("content")), "") for message in asked]


def _message(talk: Dialogue, message: dict[str, Any], model: str) -> None:
    role, text = keyword(message.get("role")), message_text(message.get("content"))
    if role == "user":
        is_internal = mapping(message.get("provenance")).get("kind") == "internal_system"
        talk.user("" if is_internal else text)
        # A turn that the harness began has no input, so the run's is still to come.
        if not talk.top.texts.get(names.INPUT):
            talk.top.texts.pop(names.INPUT, None)
    elif role == "toolresult":
        failed = message.get("isError") is True
        talk.result(message.get("toolCallId"), text, failed=failed, details=message.get("details"))
    elif role == "assistant":
        used = mapping(message.get("usage"))
        cache = (used.get("cacheRead"), used.get("cacheWrite"))
        usage = tokens(used.get("input"), used.get("output"), cache[0], more=cache)
        reply = talk.reply(string(message.get("model")) or model, text, usage)
        if message.get("stopReason") == "error":
            reply.error = string(message.get("errorMessage")) or "failed"
        for block in mappings(message.get("content")):
            if keyword(block.get("type")) in ("toolcall", "tooluse", "functioncall"):
                talk.call(block.get("id"), block.get("name"), block.get("arguments", block.get("input")))
