"""Turns a session's messages into turns, model calls and tool calls."""

import json
from collections import defaultdict, deque
from typing import Any, NamedTuple

from mechtrace._interface import AGENT, HermesCall, Item, prompt
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.compaction import fill_write, make_write
from mechtrace_attribution._importers.hermes.copies import is_random
from mechtrace_attribution._importers.hermes.session import Message, Session, Window, function_of
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import count, decoded, mapping, string

# The importer's revisions. A source with exact times has the higher, so that its spans replace the other's.
# Both must be above all that an earlier release gave: stored.py lists those.
INEXACT, EXACT = 5, 6


class Turn(NamedTuple):
    span: Draft
    compacted: bool


def added_anchor(message: Message, call: dict[str, Any]) -> str:
    """Names a call that only a further file of its session has."""
    call_id = string(call.get("id"))
    return call_id if is_random(call_id) else f"{message.key}:{call_id}"


class Conversation:
    def __init__(self, session: Session, scope: str) -> None:
        self.session = session
        self.run = RunBuilder(
            AGENT,
            EXACT if session.is_exact else INEXACT,
            session.id,
            scope,
            detail=2 if session.home else 1,
            scope_given=session.scope_given,
        )
        self.turns: list[Turn] = []
        self.calls: list[HermesCall] = []
        self.invoked: list[Draft] = []
        self.windows: dict[Draft | None, Window | None] = {}  # of the turns and calls
        self._waiting: dict[str, deque[tuple[HermesCall, Draft]]] = defaultdict(deque)
        self._copies: set[Draft] = set()
        self._describe_run()
        previous = latest = session.started
        for message in session.messages:
            if message.role == "summary":  # one that was merged into an older message may have its time
                self._compaction(message, max(message.time, latest + 1))
                continue
            if message.role == "user" or not self.turns:
                self._open_turn(message)
            turn = self.turns[-1].span
            if message.role == "assistant":
                self._reply(message, previous)
                self._ask(message, turn)
            elif message.role == "tool":
                self._result(message)
            elif message.role == "note":
                turn.add_context(message.text)
            if not message.is_copy and message.role in ("user", "assistant", "tool"):
                self._copies.discard(turn)  # compression may come in the middle of a turn
                turn.reach(message.time)
                latest = max(latest, message.time)
            previous = message.time
        for other in session.others:
            self._add_calls_of(other)
        self._finish()

    def _describe_run(self) -> None:
        fields, root = self.session.fields, self.run.root
        root.start, self.run.incomplete = self.session.started, self.session.damaged
        root.reach(0 if self.session.is_timed else self.session.ended)
        root.values |= {
            names.INPUT_TOKENS: count(fields.get("input_tokens")),
            names.OUTPUT_TOKENS: count(fields.get("output_tokens")),
        }
        if stored := string(fields.get("system_prompt")):
            root.texts[names.SYSTEM_PROMPT] = [{"type": "text", "content": stored}]
        labels = {
            name: value for name in ("source", "parent_session_id") if (value := string(fields.get(name)))
        }
        root.texts[names.LABELS] = json.dumps(labels) if labels else None

    def _finish(self) -> None:
        """Copies were drafted too, since the id of a span may rest on how many came before it."""
        self.run.leave_out(self._copies)
        self.turns = [turn for turn in self.turns if turn.span not in self._copies]
        self.invoked = [read for read in self.invoked if read not in self._copies]
        for number, (turn, _) in enumerate(self.turns, 1):
            turn.name = f"turn {number}"
            if names.INPUT in turn.texts:
                self.run.root.texts.setdefault(names.INPUT, turn.texts[names.INPUT])

    def _add_calls_of(self, other: Session) -> None:
        self._waiting.clear()
        for message in (message for message in other.messages if not message.is_copy):
            if message.role == "assistant":
                self._ask(message, self.run.root, is_added=True)
            elif message.role == "tool":
                self._result(message)

    def _note(self, draft: Draft, message: Message) -> Draft:
        self.windows[draft] = message.window
        if message.is_copy:
            self._copies.add(draft)
        return draft

    def _compaction(self, message: Message, time: int) -> None:
        write = make_write(self.run.add(message.key, "step", "", self.run.root, time), self.session.id)
        fill_write(self._note(write, message), message.text, message.kept)

    def _open_turn(self, message: Message) -> None:
        turn = self.run.add(f"turn:{message.logged}", "step", "turn", self.run.root, message.time)
        self.turns.append(Turn(self._note(turn, message), message.compacted))
        if message.role != "user":
            self._copies.add(turn)  # until it has a message, as it may begin with the gateway's own record
            return
        turn.texts[names.INPUT] = message.text
        for key in prompt.invoked_skills(message.text):
            read = self.run.add(
                f"invoked:{message.logged}:{key}", "skill_read", f"skill_read {key}", turn, message.time
            )
            read.key, read.items = key, [Item(key)]
            self.invoked.append(self._note(read, message))

    def _reply(self, message: Message, previous: int) -> None:
        turn, model = self.turns[-1].span, string(self.session.fields.get("model"))
        start = min(previous, message.time)
        reply = self.run.add(
            f"reply:{message.logged}", "llm", f"chat {model}".strip(), turn, start, message.time
        )
        self._note(reply, message).values[names.MODEL] = model or None
        if message.text and not message.is_copy:
            reply.texts[names.OUTPUT] = turn.texts[names.OUTPUT] = self.run.root.texts[names.OUTPUT] = (
                message.text
            )

    def _ask(self, message: Message, parent: Draft, *, is_added: bool = False) -> None:
        for given in message.calls:  # an earlier call of this id went unanswered
            self._waiting.pop(string(given.get("id")), None)
        for position, given in enumerate(message.calls):
            function, call_id = function_of(given), string(given.get("id"))
            anchor = added_anchor(message, given) if is_added else call_id or f"{message.logged}:{position}"
            arguments = decoded(function.get("arguments"))
            span = self.run.tool_call(anchor, string(function.get("name")), arguments, parent, message.time)
            span.values[names.TOOL_CALL_ID] = call_id or anchor
            call = HermesCall(self._note(span, message), mapping(arguments))
            self.calls += [] if message.is_copy else [call]
            self._waiting[call_id].append((call, span))

    def _result(self, message: Message) -> None:
        call_id = message.call_id or next(iter(self._waiting), "")
        if waiting := self._waiting.get(call_id):
            call, span = waiting.popleft()
            call.answered(message.text)
            span.whole = True
            span.reach(message.time)
            if not waiting:
                del self._waiting[call_id]
