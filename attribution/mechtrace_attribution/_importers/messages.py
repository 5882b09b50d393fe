"""Imports plain OpenAI-style message lists: each conversation is one run."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace_attribution._importers.dialogue import Clock, Dialogue, fingerprint, new_run, tokens
from mechtrace_attribution._importers.harness import Harness
from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.json_files import values_in
from mechtrace_attribution._importers.run_builder import RunBuilder
from mechtrace_attribution._importers.values import (
    keyword,
    mapping,
    mappings,
    message_text,
    nanoseconds,
    string,
)

NAME = "message list"
_REVISION = 1
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ITEMS = ("function_call", "function_call_output", "reasoning")  # of the Responses API; they have no role
_BODIES = ("content", "tool_calls", "function_call")


def recognises(probe: Probe) -> bool:
    """The loosest of all, so it is asked last."""
    return any(_is_message(v) or any(map(_is_message, mappings(v.get("messages")))) for v in probe.objects)


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for probe in files:
        openings: Counter[str] = Counter()
        for conversation, damaged in _conversations(probe.path, job):
            # Its file and its opening are all that stays the same as a conversation grows.
            opening = fingerprint(conversation["messages"][0])
            openings[opening] += 1
            run_id = _given_id(conversation) or fingerprint(
                str(probe.path.resolve()), opening, openings[opening]
            )
            run = new_run("messages", _REVISION, run_id, "messages", job)
            run.incomplete = damaged
            _build(run, conversation)
            yield from run.batches()


def _is_message(value: dict[str, Any]) -> bool:
    return keyword(value.get("role")) in _ROLES and any(name in value for name in _BODIES)


def _given_id(value: dict[str, Any]) -> str:
    return string(value.get("conversation_id") or value.get("session_id"))


def _conversations(path: Path, job: Job) -> Iterator[tuple[dict[str, Any], bool]]:
    """A list of messages is one, as is an object that has one, and the loose messages of a file."""
    loose: dict[str, list[Any]] = {}
    problems = len(job.problems)
    for line, value in values_in(path, job):
        is_several = isinstance(value, list) and any(
            isinstance(v, list) or "messages" in mapping(v) for v in value
        )
        for given in value if is_several else [value]:
            fields = {"messages": given} if isinstance(given, list) else mapping(given)
            if not isinstance(fields.get("messages"), list):
                loose.setdefault(_given_id(fields), []).extend(_valid([given], path, line, job))
            elif messages := _valid(fields["messages"], path, line, job):
                yield fields | {"messages": messages}, len(messages) < len(fields["messages"])
    for name, messages in loose.items():
        if messages:
            yield {"conversation_id": name, "messages": messages}, len(job.problems) > problems


def _valid(given: list[Any], path: Path, line: int, job: Job) -> list[dict[str, Any]]:
    kept = []
    for number, value in enumerate(given, 1):
        if keyword(mapping(value).get("role")) in _ROLES or mapping(value).get("type") in _ITEMS:
            kept.append(value)
        else:
            which = f"message {number}" if len(given) > 1 else "it"
            job.report(path, line, f"{which} has none of the roles {', '.join(_ROLES)}")
    return kept


def _build(run: RunBuilder, conversation: dict[str, Any]) -> None:
    messages = conversation["messages"]
    times = [nanoseconds(message.get("timestamp") or message.get("created_at")) for message in messages]
    talk = Dialogue(Harness(run), Clock(next(filter(None, times), None)))
    run.root.values |= _usage(conversation)
    for position, (message, time) in enumerate(zip(messages, times, strict=True)):
        talk.at(fingerprint(position, message), time)
        if position == 0:
            talk.tools(conversation.get("tools") or conversation.get("functions"))
        _message(talk, message, string(message.get("model") or conversation.get("model")))


def _message(talk: Dialogue, message: dict[str, Any], model: str) -> None:
    role, content = keyword(message.get("role")), message.get("content")
    results = [block for block in mappings(content) if block.get("type") == "tool_result"]
    for block in results:
        talk.result(
            block.get("tool_use_id"), _text(block.get("content")), failed=block.get("is_error") is True
        )
    if role in ("system", "developer"):
        talk.system(message_text(content))
    elif role == "user" and (message_text(content) or not results):
        talk.user(message_text(content))
    elif role in ("tool", "function"):
        talk.result(message.get("tool_call_id"), _text(content), failed=message.get("status") == "error")
    elif role == "assistant":
        talk.reply(model, message_text(content) or string(message.get("refusal")), _usage(message))
        blocks = [block for block in mappings(content) if block.get("type") == "tool_use"]
        for call in [
            *mappings(message.get("tool_calls")),
            *mappings([message.get("function_call")]),
            *blocks,
        ]:
            named = mapping(call.get("function") or call.get("custom")) or call
            talk.call(call.get("id"), named.get("name"), named.get("arguments", named.get("input")))
    elif message.get("type") == "function_call":
        talk.call(message.get("call_id"), message.get("name"), message.get("arguments"))
    elif message.get("type") == "function_call_output":
        talk.result(message.get("call_id"), _text(message.get("output")))


def _text(content: Any) -> str:
    """A tool's result may have been saved as the value that it was."""
    return message_text(content) or ("" if content in (None, "") else json.dumps(content, ensure_ascii=False))


def _usage(fields: dict[str, Any]) -> dict[str, int | None]:
    used = mapping(fields.get("usage"))
    return tokens(
        used.get("prompt_tokens", used.get("input_tokens")),
        used.get("completion_tokens", used.get("output_tokens")),
        mapping(used.get("prompt_tokens_details")).get("cached_tokens"),
    )
