"""Turns one agent's flat list of records into turns, model calls and tool calls."""

import itertools
from typing import Any, NamedTuple

from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.claude_code import prompts
from mechtrace_attribution._importers.claude_code.state import State
from mechtrace_attribution._importers.compaction import fill_write, make_write, split_summary
from mechtrace_attribution._importers.harness import Outcome, Place
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import count, mapping, mappings, message_text, string


class Record(NamedTuple):
    id: str
    time: int
    fields: dict[str, Any]


class Thread:
    def __init__(self, run: RunBuilder, state: State, agent: str, top: Draft) -> None:
        self.top = top
        self.calls: dict[str, Draft] = {}
        self.launched: dict[str, Draft] = {}  # sub-agent id: the call that started it
        self._run, self._state, self._agent = run, state, agent
        self._turn = top
        self._turns = 0
        self._replies: dict[str, Draft] = {}
        self._waiting: dict[str, tuple[Draft, dict[str, Any], str]] = {}  # with its arguments and folder
        self._previous_time = 0
        self._said: dict[str, str] = {}  # by the id of each record so far: the user's own words, if any
        self._boundary: tuple[Draft, dict[str, Any]] | None = None  # a compaction awaiting its summary

    def read(self, records: list[Record]) -> None:
        self._state.contents.clear()  # another thread's calls may have come before or after these
        said = [record for record in records if _is_said(record.fields)]
        following = {id(record): after for record, after in itertools.pairwise(said)}
        for record in records:
            kind, message = record.fields["type"], mapping(record.fields.get("message"))
            self._state.cwd = string(record.fields.get("cwd")) or self._state.cwd
            self._said.setdefault(record.id, "")
            if kind == "attachment":
                self._state.attached(mapping(record.fields.get("attachment")), self._place(record))
            elif kind == "system" and record.fields.get("subtype") == "compact_boundary":
                self._boundary = self._compaction(record), mapping(record.fields.get("compactMetadata"))
                fill_write(self._boundary[0], None, self._kept(self._boundary[1], ""))
            elif kind in ("user", "assistant"):
                if kind == "user":
                    self._user(record, message, following.get(id(record)))
                else:
                    self._assistant(record, message)
                self._turn.reach(record.time)
                self.top.reach(record.time)
                self._previous_time = record.time

    def _place(self, record: Record) -> Place:
        return Place(f"{self._agent}:{record.id}", self._turn, record.time)

    def _add(self, record: Record, kind: str, name: str, start: int) -> Draft:
        return self._run.add(f"{kind}:{self._agent}:{record.id}", kind, name, self._turn, start)

    def _compaction(self, record: Record) -> Draft:
        write = make_write(self._add(record, "step", "", record.time), self._run.run_id, self._agent)
        write.whole = False
        return write

    def _summary(self, record: Record, text: str) -> None:
        write, metadata = self._boundary or (self._compaction(record), None)
        summary, bare = split_summary("claude-code", text)
        fill_write(write, summary or bare, self._kept(metadata, text)).whole = True
        self._boundary = None

    def _kept(self, metadata: dict[str, Any] | None, summary: str) -> list[str]:
        ids = None if metadata is None else _preserved(metadata, summary, list(self._said))
        return [self._said[i] for i in (self._said if ids is None else ids)]

    def _user(self, record: Record, message: dict[str, Any], following: Record | None) -> None:
        results = [block for block in mappings(message.get("content")) if block.get("type") == "tool_result"]
        text = message_text(message.get("content"))
        for block in results:
            self._result(record, block)
        if results:
            return
        if record.fields.get("isCompactSummary"):
            self._summary(record, text)
            return
        own = self._state.heard(text, self._place(record))
        is_from_task = mapping(record.fields.get("origin")).get("kind") == "task-notification"
        if notice := "task notification" if is_from_task else prompts.notice(prompts.without_preamble(text)):
            self._add(record, "step", notice, record.time)
        elif prompts.slash_command(text) and not (
            text.startswith("<command-message>") or _answers(following)
        ):
            self._add(record, "step", own.partition(" ")[0], record.time).whole = False
        elif not (record.fields.get("isMeta") or self._state.wrote(text)):
            self._turns += 1
            self._turn = self.top
            self._turn = self._add(record, "step", f"turn {self._turns}", record.time)
            self._turn.texts[names.INPUT] = self._said[record.id] = own
            self.top.texts.setdefault(names.INPUT, own)
        if (notice or own != text) and not text.startswith(prompts.SKILL_BODY):
            self._turn.add_context(text)

    def _assistant(self, record: Record, message: dict[str, Any]) -> None:
        """One reply is split over rows with one message id. Each repeats the usage, and the last is right."""
        reply_id, model = string(message.get("id")) or record.id, string(message.get("model"))
        reply = self._replies.get(reply_id)
        if reply is None:
            start = min(self._previous_time or record.time, record.time)
            reply = self._add(record._replace(id=reply_id), "llm", f"chat {model}".strip(), start)
            self._replies[reply_id] = reply
        reply.reach(record.time)
        reply.values |= {names.MODEL: model or None} | _tokens(mapping(message.get("usage")))
        if text := message_text(message.get("content")):
            said = "\n".join(filter(None, [reply.texts.get(names.OUTPUT), text]))
            reply.texts[names.OUTPUT] = self._turn.texts[names.OUTPUT] = self.top.texts[names.OUTPUT] = said
        if record.fields.get("isApiErrorMessage"):
            reply.error = text or "API error"
        for position, block in enumerate(mappings(message.get("content"))):
            call_id = string(block.get("id")) or f"{self._agent}:{record.id}:{position}"
            if block.get("type") == "tool_use" and call_id not in self.calls:
                call = self._run.tool_call(
                    call_id, string(block.get("name")), block.get("input"), self._turn, record.time
                )
                self.calls[call_id] = call
                self._waiting[call_id] = (call, mapping(block.get("input")), self._state.cwd)
                self._state.called(call, mapping(block.get("input")))

    def _result(self, record: Record, block: dict[str, Any]) -> None:
        call_id = string(block.get("tool_use_id")) or next(iter(self._waiting), "")
        if call_id not in self._waiting:
            return
        call, arguments, self._state.cwd = self._waiting.pop(call_id)
        text, details = message_text(block.get("content")), mapping(record.fields.get("toolUseResult"))
        call.reach(record.time)
        call.whole = True
        call.texts[names.TOOL_RESULT] = text
        if block.get("is_error"):
            call.error = text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>") or "failed"
        if agent := string(details.get("agentId")):
            self.launched.setdefault(agent, call)
        refused = "toolDenialKind" in record.fields or text.startswith("The user doesn't want")
        self._state.answered(call, arguments, Outcome(text, details, refused))


def _preserved(metadata: dict[str, Any], summary: str, ids: list[str]) -> list[str] | None:
    """Which of these records a compaction kept, or None if it kept some and the log cannot tell which."""
    segment, listed = mapping(metadata.get("preservedSegment")), mapping(metadata.get("preservedMessages"))
    uuids = set(map(string, listed["uuids"])) if isinstance(listed.get("uuids"), list) else set()
    head, tail = segment.get("headUuid"), segment.get("tailUuid")
    if head in ids and tail in ids:
        uuids.update(ids[ids.index(head) : ids.index(tail) + 1])
    keeps_some = segment or listed or "messagesSummarized" in metadata or "preserved verbatim." in summary
    return [i for i in ids if i in uuids] or (None if keeps_some else [])


def _is_said(fields: dict[str, Any]) -> bool:
    return fields["type"] in ("user", "assistant") or fields.get("subtype") == "local_command"


def _answers(record: Record | None) -> bool:
    """A command for the model is followed by its text or a reply. One such as /clear is not."""
    fields = record.fields if record else {}
    text = message_text(mapping(fields.get("message")).get("content"))
    return fields.get("type") == "assistant" or bool(
        fields.get("isMeta") and not text.startswith(prompts.LOCAL)
    )


def _tokens(usage: dict[str, Any]) -> dict[str, int | None]:
    if not usage:
        return {}
    cached, written = (
        count(usage.get("cache_read_input_tokens")),
        count(usage.get("cache_creation_input_tokens")),
    )
    fresh = count(usage.get("input_tokens"))
    return {
        names.INPUT_TOKENS: None if fresh is None else fresh + (cached or 0) + (written or 0),
        names.OUTPUT_TOKENS: count(usage.get("output_tokens")),
        names.CACHED_TOKENS: cached,
    }
