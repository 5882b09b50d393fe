"""Makes the turns of a chat from spans. Each thing is said once, though each prompt repeats all before it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mechtrace._interface import READ_KINDS, WRITE_KINDS, decoded
from mechtrace._interface import conventions as names
from mechtrace_attribution._calls import messages
from mechtrace_attribution._calls.messages import Message
from mechtrace_attribution._views.memories import Mark, Memories, Memory

# A row of the tree with its texts, its `role` in the chat, and its `level`, which counts sub-agents.
Span = dict[str, Any]


class Said(NamedTuple):
    """A message, with the memories in its text."""

    role: str
    text: str
    marks: list[Mark]


@dataclass
class Turn:
    """`kind` is user, assistant, prompt, agent, tool, read, write or error."""

    kind: str
    span: Span
    text: str = ""
    result: str | None = None
    prompt: list[Said] = field(default_factory=list)  # what is new in it
    memories: list[Memory] = field(default_factory=list)  # in the whole prompt, or read or written


class Chat:
    def __init__(self, memories: Memories, spans: list[Span], *, has_turns: bool, is_resumed: bool) -> None:
        """A log `has_turns` if it has a span for each. Any page but the first `is_resumed`."""
        self._memories, self._has_turns, self._is_resumed = memories, has_turns, is_resumed
        # For each tool that has spans, whether they have its results.
        self._tools = {span["tool_name"]: span["output"] is not None for span in spans if span["tool_name"]}
        self._seen: set[str] = set()
        self._asked, self._answer, self._error = "", "", ""

    def turns(self, span: Span) -> Iterator[Turn]:
        attributes, role = json.loads(span["attributes"] or "{}"), span["role"]
        if span["tool_name"] and span["output"]:
            self._seen.add(span["output"].strip())
        if role in ("run", "turn", "agent"):
            yield from self._opening(span, attributes)
        elif role == "llm":
            yield from self._call(span, attributes)
        elif role in READ_KINDS:
            if role != "skill_list" and (span["hits"] is not None or span["tool_name"] or span["failed"]):
                yield Turn(
                    "read",
                    span,
                    span["query"] or span["source"] or "",
                    span["error"],
                    memories=span["returned"],
                )
        elif role in WRITE_KINDS:
            stored = [
                Memory(one["content"] or "", one["id"] or "", None, None) for one in span["records"] or ()
            ]
            yield Turn("write", span, span["input"] or "", span["error"], memories=stored)
        elif role == "tool":
            yield Turn("tool", span, span["input"] or "", span["error"] or span["output"])
        elif role == "error" and span["error"] != self._error:  # an error rises through its callers
            yield Turn("error", span, "", span["error"])
        elif (
            role == "answer"
            and not self._has_turns
            and (span["output"] or "").strip() not in ("", self._answer)
        ):
            yield Turn("assistant", span | {"failed": False}, span["output"])
        if span["failed"] and role not in ("run", "turn", "agent", "answer"):
            self._error = span["error"]

    def _opening(self, span: Span, attributes: dict[str, Any]) -> Iterator[Turn]:
        added, calm = decoded(attributes.get(names.CONTEXT)), span | {"failed": False, "findings": []}
        context = (
            [{"role": "context", "content": str(one)} for one in added] if isinstance(added, list) else []
        )
        if prompt := self._new([self._said(one, None) for one in (*messages.system(attributes), *context)]):
            yield Turn("prompt", calm, prompt=prompt, memories=_among(prompt))
        given = messages.of(span["input"] or "")
        text = next((text_of(one) for one in reversed(given) if one["role"] == "user"), span["input"] or "")
        if span["role"] == "agent":
            yield Turn("agent", span, text)
        elif text and not (span["role"] == "run" and self._has_turns):
            self._asked = text.strip()
            yield Turn("user", calm, text)
        self._seen.add(text.strip())

    def _call(self, span: Span, attributes: dict[str, Any]) -> Iterator[Turn]:
        sent = messages.recorded(attributes, span["own_input"]) or messages.of(span["input"] or "")
        called = {call["id"]: call["function"]["name"] for one in sent for call in one.get("tool_calls", ())}
        whole = [self._said(one, span) for one in sent]
        # What follows the model's last message is what this call answers.
        start = max((at + 1 for at, one in enumerate(whole) if one.role == "assistant"), default=0)
        if self._is_resumed and start:
            self._seen.update(one.text.strip() for one in whole[:start])
            self._answer, self._is_resumed = whole[start - 1].text.strip(), False
        follows_reply = start > 0 and whole[start - 1].text.strip() == self._answer
        for message, said in zip(sent, whole, strict=True):
            name = called.get(message.get("tool_call_id"), "A tool")
            if said.role == "tool" and self._new([said]) and not self._tools.get(name):
                yield Turn("tool", span | {"tool_name": name, "failed": False, "findings": []}, "", said.text)
        if not span["level"] and self._is_users_turn(whole[-1], follows_reply):
            self._asked = whole[-1].text.strip()
            self._seen.add(self._asked)
            yield Turn("user", span | {"failed": False, "findings": []}, self._asked)
        prompt = self._new(whole)
        replies = [self._text(one) for one in messages.replied(attributes, span["output"])]
        self._seen.update(one.strip() for one in replies)
        text = "\n".join(filter(None, replies))
        if text.strip() and not span["level"]:
            self._answer = text.strip()
        if text or prompt or span["failed"]:
            yield Turn("assistant", span, text, span["error"], prompt, _among(whole))

    def _is_users_turn(self, last: Said, follows_reply: bool) -> bool:
        """Not if it is a prompt that the agent built around the question, or around memories."""
        text = last.text.strip()
        if last.role != "user" or not text:
            return False
        wraps_question = self._asked and re.search(rf"(?<!\w){re.escape(self._asked)}(?!\w)", text)
        return follows_reply or not (text in self._seen or last.marks or wraps_question)

    def _new(self, prompt: list[Said]) -> list[Said]:
        new = [one for one in prompt if one.text.strip() and one.text.strip() not in self._seen]
        self._seen.update(one.text.strip() for one in new)
        return new

    def _said(self, message: Message, call: Span | None) -> Said:
        text = self._text(message)
        return Said(
            message["role"],
            text,
            self._memories.marks_in(text, message["role"], call["start_time"] if call else None),
        )

    def _text(self, message: Message) -> str:
        """A call of a tool that has spans is a turn of its own."""
        calls = [one["function"] for one in message.get("tool_calls", ())]
        lines = (
            f"Calls {one['name']} with {one['arguments']}" for one in calls if one["name"] not in self._tools
        )
        return "\n".join(filter(None, [text_of(message), *lines]))


def text_of(message: Message) -> str:
    omitted = (f"[{kind.replace('_', ' ')}]" for kind in message.get(messages.OMITTED, ()))
    return "\n".join(filter(None, [message["content"], *omitted]))


def _among(prompt: list[Said]) -> list[Memory]:
    return list(dict.fromkeys(mark.memory for said in prompt for mark in said.marks))
