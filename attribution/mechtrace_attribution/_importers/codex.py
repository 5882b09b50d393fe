"""Imports Codex rollouts: each session is one run, and a fork is a run of what it added."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import UNSET, Item
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.compaction import split_summary
from mechtrace_attribution._importers.dialogue import (
    Clock,
    Dialogue,
    fingerprint,
    new_run,
    session_id,
    tokens,
)
from mechtrace_attribution._importers.file_harness import FileHarness, skill_at
from mechtrace_attribution._importers.harness import Outcome, Place
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import objects_in
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import (
    decoded,
    keyword,
    mapping,
    mappings,
    message_text,
    nanoseconds,
    string,
)

NAME = "Codex"
_REVISION = 3
_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # a UUID of version 7 starts with its time
_COPYING_NS = 500_000_000

_MEMORY = re.compile(r"(?:^|/)(?:\.codex[^/]*|\$\{?CODEX_HOME\}?)/memories/(.+)")
_INSTRUCTIONS = "# AGENTS.md instructions"
_SUMMARY = ("========= MEMORY_SUMMARY BEGINS =========", "========= MEMORY_SUMMARY ENDS =========")
# How the messages begin that Codex writes in the user's name.
_CONTEXT = re.compile(
    r"\s*+(?:# AGENTS\.md instructions"
    r"|<(?:environment_context|user_instructions|turn_aborted|subagent_notification|recommended_plugins"
    r"|user_shell_command|hook_prompt|agent_message_board_notification|codex_internal_context"
    r"|goal_context)[ >]|<(external_[^<>]++)>.*</\1>\s*+\Z"
    r"|Warning: (?:apply_patch was requested via|The maximum number of unified exec processes"
    r"|Your account was flagged for potentially))",
    re.IGNORECASE | re.DOTALL,
)
_USER_COMMAND = "<user_shell_command>\n<command>\n"
_OFFER = re.compile(r"^- (\S+): (.*)\(file: ([^()\n]+)\)$", re.MULTILINE)
_INVOKED = re.compile(r"<skill>\s*<name>([^<]+)</name>\s*(?:<path>([^<]*)</path>)?")
_FAILED = re.compile(
    r"^(?:Process exited with code|Exit code:) -?[1-9]|\A(?:Script failed|apply_patch verification failed)"
    r"|\A(?:\w+ failed|patch rejected|aborted by user|exec command rejected)",
    re.MULTILINE,
)


class _Record(NamedTuple):
    type: str
    time: int | None
    payload: dict[str, Any]


@dataclass
class _Session:
    meta: dict[str, Any]
    records: list[_Record] = field(default_factory=list)

    def owns(self, meta: dict[str, Any]) -> bool:
        """A resumed session repeats its own heading, and a fork those of its origins."""
        origin = self.meta.get("forked_from_id")
        if origin and (meta.get("id") == origin or self.records[-1].type == "session_meta"):
            return True
        return meta.get("id") == self.meta.get("id") and bool(self.meta)


def recognises(probe: Probe) -> bool:
    return any(record.get("type") in _TYPES and "payload" in record for record in probe.objects)


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for probe in files:
        problems = len(job.problems)
        for session in _sessions(probe.path, job):
            run = new_run("codex", _REVISION, session_id(session.meta.get("id"), probe.path), "codex", job)
            run.incomplete = len(job.problems) > problems
            _Thread(run, session).read()
            yield from run.batches()


def _sessions(path: Path, job: Job) -> list[_Session]:
    sessions, total = [_Session({})], None
    for _, line in objects_in(path, job):
        record = _Record(
            keyword(line.get("type")), nanoseconds(line.get("timestamp")), mapping(line.get("payload"))
        )
        if record.type == "session_meta" and not sessions[-1].owns(record.payload):
            sessions.append(_Session(record.payload))
        elif record.payload.get("type") == "token_count":  # it is repeated whenever rate limits are
            now = mapping(record.payload.get("info")).get("total_token_usage") or total
            if now == total:
                continue
            total = now
        if record.type in _TYPES:
            sessions[-1].records.append(record)
    return sessions


def _own(session: _Session) -> Iterator[_Record]:
    """A fork first repeats its origin, stamped with the time of copying. Its turns' ids tell them apart."""
    own_id, is_fork = string(session.meta.get("id")), bool(session.meta.get("forked_from_id"))
    is_copy, by_id, previous = False, False, 0
    for record in session.records:
        turn_id = string(record.payload.get("turn_id"))
        if record.type == "session_meta":
            is_copy |= is_fork and record.payload.get("id") != own_id
        elif is_fork and _TIMED_ID.match(turn_id) and _TIMED_ID.match(own_id):
            is_copy, by_id = turn_id[:13] < own_id[:13], True
        elif not by_id and (record.time or 0) > previous + _COPYING_NS:
            is_copy = False
        previous = record.time or previous
        if not is_copy:
            yield record


def _parts(message: dict[str, Any]) -> list[str]:
    blocks = [string(block.get("text")) for block in mappings(message.get("content"))]
    return blocks or [string(message.get("content"))]


class _Thread:
    def __init__(self, run: RunBuilder, session: _Session) -> None:
        self._session, self._harness = session, Codex(run)
        first = next((record.time for record in session.records if record.time), None)
        self._talk = Dialogue(self._harness, Clock(first))
        self._model = ""
        self._reply: Draft | None = None  # the one whose tokens have not been counted yet
        self._counts_tokens = self._is_answered = False

    def read(self) -> None:
        meta, talk = self._session.meta, self._talk
        self._harness.cwd = string(meta.get("cwd"))
        talk.system(string(mapping(meta.get("base_instructions")).get("text")))
        spawn = mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))
        if parent := string(meta.get("forked_from_id") or spawn.get("parent_thread_id")):
            talk.run.labels["parent_session_id"] = parent
        for record in _own(self._session):
            payload, kind = record.payload, keyword(record.payload.get("type"))
            if record.type == "turn_context":
                self._model = string(payload.get("model")) or self._model
                self._harness.cwd = string(payload.get("cwd")) or self._harness.cwd
            elif record.type in ("response_item", "compacted") or kind == "token_count":
                talk.at(fingerprint(record.time, kind, payload.get("call_id")), record.time)
                if record.type == "compacted":
                    self._compacted(payload)
                else:
                    self._item(kind, payload)

    def _item(self, kind: str, item: dict[str, Any]) -> None:
        if kind == "token_count":
            self._counted(mapping(mapping(item.get("info")).get("last_token_usage")))
        elif kind == "message" and keyword(item.get("role")) != "assistant":
            self._message(item)
        elif kind in ("message", "reasoning"):
            self._talk.says(
                self._open_reply(), message_text(item.get("content")) if kind == "message" else ""
            )
        elif kind.endswith("_call"):
            self._talk.says(self._open_reply(), "")
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            call = self._talk.call(item.get("call_id"), item.get("name") or kind[: -len("_call")], arguments)
            call.whole = kind == "web_search_call"  # run by the provider, which logs no result
        elif kind.endswith("_output"):
            output = item.get("output", item.get("tools"))
            text = message_text(output) or (json.dumps(output) if output else "")
            self._talk.result(item.get("call_id"), text)
            self._is_answered = True

    def _message(self, item: dict[str, Any]) -> None:
        parts = _parts(item)
        if keyword(item.get("role")) == "user":
            self._reply = None
            self._talk.user(*parts)
        else:
            self._talk.system("\n".join(parts))

    def _compacted(self, payload: dict[str, Any]) -> None:
        """The message is empty if the provider made the summary, which is then encrypted."""
        summary, bare = split_summary("codex", string(payload.get("message")))
        history = payload.get("replacement_history")
        kept = [
            "\n".join(part for part in _parts(item) if part and not self._harness.wrote(part))
            for item in mappings(history)
            if keyword(item.get("role")) == "user" and _parts(item) != [bare]
        ]
        self._talk.compacted(summary or bare, kept if isinstance(history, list) else None)

    def _open_reply(self) -> Draft:
        """A reply may stream on after a call's result, so that ends it only where no tokens are counted."""
        if self._reply is None or (self._is_answered and not self._counts_tokens):
            self._reply, self._is_answered = self._talk.reply(self._model), False
            self._reply.whole = False
        return self._reply

    def _counted(self, used: dict[str, Any]) -> None:
        reply = self._reply or self._open_reply()
        reply.values |= tokens(
            used.get("input_tokens"), used.get("output_tokens"), used.get("cached_input_tokens")
        )
        reply.whole, self._reply, self._counts_tokens = True, None, True


class Codex(FileHarness):
    # Codex condenses its memory folder into the summary in the background, and logs none of that.
    unlogged = (None,)

    def memory_at(self, path: str) -> str | None:
        return match[1] if (match := _MEMORY.search(path)) else None

    def instructed(self, text: str, place: Place) -> None:
        if listing := text.partition("<skills_instructions>")[2].partition("</skills_instructions>")[0]:
            offers = {skill_at(path) or name: about.strip() for name, about, path in _OFFER.findall(listing)}
            self.offered([Item(key, about or UNSET) for key, about in offers.items()], place)
        if summary := text.partition(_SUMMARY[0])[2].partition(_SUMMARY[1])[0].strip():
            self.loaded("memory", "memory_summary.md", summary, place).values[names.FROZEN] = True

    def wrote(self, text: str) -> bool:
        return (
            bool(_CONTEXT.match(text) or _INVOKED.match(text)) or split_summary("codex", text)[0] is not None
        )

    def heard(self, text: str, place: Place) -> str:
        if text.startswith(_INSTRUCTIONS):
            heading, _, body = text.partition("\n")
            key = posixpath.join(heading.partition(" for ")[2], "AGENTS.md")
            self.loaded("memory", key, body.strip(), place).source = "instructions"
        elif match := _INVOKED.match(text):
            self.loaded("skill", skill_at(match[2] or "") or match[1], text[match.end() :].strip(), place)
        elif text.startswith(_USER_COMMAND):
            self.user_ran(text.removeprefix(_USER_COMMAND).partition("\n</command>")[0], place)
        return "" if self.wrote(text) else text

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        """There is no error flag. A result has a heading, or is JSON with an exit code."""
        exit_code = mapping(mapping(decoded(outcome.text)).get("metadata")).get("exit_code")
        if exit_code or _FAILED.search(outcome.text[:2000].partition("\nOutput:")[0]):
            call.error = outcome.text
        super().answered(call, arguments, outcome)
