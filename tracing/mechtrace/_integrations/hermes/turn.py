"""Traces one turn of a session, or one background review: its prompt's reads, and its model calls."""

import json
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture._capture import Item
from mechtrace._capture._values import mapping, message_text
from mechtrace._core._context import Node
from mechtrace._integrations.hermes import effects, home, prompt, request
from mechtrace._integrations.hermes.filtering import filter_hits
from mechtrace._integrations.hermes.session import Session
from mechtrace._integrations.hermes.spans import Run, Span, any_anchor


class Turn:
    def __init__(self, session: Session, message: str, outer: Node | None, *, is_review: bool) -> None:
        self.session, self.is_review = session, is_review
        self.run = Run(session.id, home.scope_of(session.home), outer)
        self._root = Span("step" if outer else "run", home.AGENT, None, "run")
        self.span = Span("step", "background review", self._root)
        self._prompt: tuple[str, str] | None = None  # as Hermes built it, and as it is sent
        self._tools: list[dict[str, Any]] = []
        self._model_call: Span | None = None
        self._message: str | None = message

    def begin(self) -> None:
        """Waits for the first request to the model: by then Hermes has saved the user's message."""
        message, self._message = self._message, None
        if message is None:
            return
        session = self.session
        if not self.is_review:
            self.span.anchor = session.next_turn(message)
            self.span.name, self.span.texts[names.INPUT] = f"turn {session.turns}", message
        for name in prompt.invoked_skills(message):
            anchor = f"invoked:{self.span.anchor.removeprefix('turn:')}:{name}"
            self.run.record(
                Span("skill_read", f"skill_read {name}", self.span, anchor, key=name, items=[Item(name)])
            )

    def read_prompt(self, built: str) -> str:
        """Gives the system prompt to send. It is read once a turn, and again if compression rebuilds it."""
        if self._prompt is None or self._prompt[0] != built:
            anchor, sent = any_anchor() if self._prompt else self.span.anchor, built
            for target in prompt.SOURCES:
                sent = self._read_memory(sent, target, anchor)
            self._prompt = built, self._read_skills(sent, anchor)
        return self._prompt[1]

    def model_called(self, model: str, sent: request.Request) -> None:
        self.model_failed("Hermes could not use the reply")
        if (tools := request.tools(sent)) != self._tools:
            self._tools = tools
            self.run.record(
                Span("tools_offered", "tools_offered", self.span, texts={names.TOOL_DEFINITIONS: tools})
            )
        self._model_call = call = Span("llm", f"chat {model}".strip(), self.span)
        call.values[names.MODEL], call.texts[names.INPUT] = model or None, request.whole_prompt(sent)

    def model_answered(self, reply: object, usage: object) -> None:
        call, self._model_call = self._model_call, None
        if call is not None:
            call.texts[names.OUTPUT] = message_text(getattr(reply, "content", None))
            call.values |= {
                names.INPUT_TOKENS: mapping(usage).get("prompt_tokens"),
                names.OUTPUT_TOKENS: mapping(usage).get("output_tokens"),
                names.CACHED_TOKENS: mapping(usage).get("cache_read_tokens") or None,
            }
            self.run.record(call)

    def model_failed(self, error: str) -> None:
        call, self._model_call = self._model_call, None
        if call is not None:
            call.error = error
            self.run.record(call)

    def answered(self, text: str) -> None:
        self.span.texts[names.OUTPUT] = text
        if not self.is_review:
            self.session.output = text

    def end(self, error: str | None) -> None:
        """Any turn may be the session's last, so each records the session's span."""
        self.begin()
        self.model_failed("there was no reply")
        self.span.error, session, root = error, self.session, self._root
        self.run.record(self.span)
        root.start = min(session.started, self.span.start)
        root.texts = {names.INPUT: session.input, names.OUTPUT: session.output}
        root.values[names.LABELS] = json.dumps(session.labels) if session.labels else None
        self.run.record(root)

    def _read_memory(self, text: str, target: str, anchor: str) -> str:
        source, entries = prompt.SOURCES[target], prompt.memory_entries(text, target)
        read = Span("memory_read", f"{source} in the prompt", self.span, f"{anchor}:{target}", source=source)
        on_disk, given = home.memory_on_disk(self.session.home, target), None
        # Sub-agents and scheduled jobs are given no memory, which says nothing of the file.
        if entries is not None and (entries or not on_disk or self.session.turns > 1):
            read.items = [effects.memory_item(e) for e in entries if not e.startswith(prompt.BLOCKED)]
            given = filter_hits(read, self.run)
        is_whole = read.items is not None and {item.content for item in read.items} == set(on_disk)
        self._record_frozen(read, complete=is_whole)
        return text if given is None else prompt.with_memory(text, target, list(given.values()))

    def _read_skills(self, text: str, anchor: str) -> str:
        if (index := prompt.skill_index(text)) is None:
            return text
        read = Span("skill_list", "skills in the prompt", self.span, f"{anchor}:skills")
        read.items = effects.skill_items(dict.fromkeys(prompt.skills_named_only(text), "") | index)
        given = filter_hits(read, self.run)
        self._record_frozen(read, complete=self.session.turns == 1 and not self.is_review)
        return text if given is None else prompt.with_skills(text, given)

    def _record_frozen(self, read: Span, *, complete: bool) -> None:
        read.values |= {names.FROZEN: True, names.COMPLETE: (complete and not read.intervention) or None}
        self.run.record(read)
