"""Builds a run's turns, model calls and tool calls from what a log says, in the order that it says it."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mechtrace._interface import content_hash
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.compaction import fill_write, make_write
from mechtrace_attribution._importers.harness import Harness, Outcome, Place
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import count, decoded, mapping, mappings, string

_TICK = 1000
_PLACEHOLDER = re.compile(r"\{\{.*\}\}|NORMALIZED_\w+|unknown|")


def fingerprint(*values: Any) -> str:
    return content_hash(json.dumps(values, sort_keys=True))


def session_id(given: Any, path: Path) -> str:
    """A session with no id, or with a placeholder that others share, is known by its file."""
    if not _PLACEHOLDER.fullmatch(string(given)):
        return string(given)
    return fingerprint(str(path.resolve()))


def new_run(agent: str, revision: int, run_id: str, scope: str, job: Job, detail: int = 1) -> RunBuilder:
    given = job.scope_given_to(run_id)
    return RunBuilder(agent, revision, run_id, given or scope, detail=detail, scope_given=given is not None)


def tokens(prompt: Any, output: Any, cached: Any, *, more: tuple[Any, ...] = ()) -> dict[str, int | None]:
    """`more` is the input that a log counts apart from `prompt`, such as what a cache gave and took."""
    fresh = count(prompt)
    return {
        names.INPUT_TOKENS: None if fresh is None else fresh + sum(count(part) or 0 for part in more),
        names.OUTPUT_TOKENS: count(output),
        names.CACHED_TOKENS: count(cached),
    }


class Clock:
    """Keeps the log's order where it gives equal times, or none. With none at all, it starts in 1970."""

    def __init__(self, first: int | None) -> None:
        self.now = first or _TICK
        self.is_invented = first is None
        self.is_guess = True  # for the present record
        self._logged: int | None = None

    def move_to(self, time: int | None) -> None:
        follows = time is None or (self._logged is not None and time >= self._logged)
        self.now = max(self.now + _TICK, time or 0) if follows else time or 0
        self.is_guess, self._logged = time is None, time or self._logged


class Dialogue:
    """One agent's thread. Call `at` for each record of the log, then say what the record holds."""

    def __init__(self, harness: Harness, clock: Clock, top: Draft | None = None, agent_id: str = "") -> None:
        self.harness, self.run = harness, harness.run
        self.top = self.turn = top or self.run.root
        self.said: dict[str, str] = {}  # each of the user's messages as logged: their own words in it
        self._clock, self._agent_id = clock, agent_id
        self._anchor = ""
        self._turns = 0
        self._asked = 0  # when the model was last given something to answer
        self._offered = ""
        self._waiting: dict[str, deque[tuple[Draft, dict[str, Any]]]] = defaultdict(deque)

    @property
    def place(self) -> Place:
        return Place(self._anchor, self.turn, self._clock.now)

    def at(self, anchor: str, time: int | None) -> None:
        """`anchor` names the record, and must stay the same as the log grows."""
        self._anchor = anchor
        self._clock.move_to(time)
        self.run.guessed_times |= self._clock.is_invented

    def sub_agent(self, anchor: str, name: str, parent: Draft, agent_id: str = "") -> "Dialogue":
        top = self.run.add(f"agent:{anchor}", "step", f"sub-agent {name}", parent, self._clock.now)
        return Dialogue(self.harness, self._clock, top, agent_id or anchor)

    def system(self, text: str) -> None:
        self.harness.instructed(text, self.place)
        if text and self.top is self.run.root:
            self.top.texts.setdefault(names.SYSTEM_PROMPT, [{"type": "text", "content": text}])

    def user(self, *parts: str) -> None:
        """A message that the harness wrote in the user's name starts no turn."""
        if is_prompt := not all(map(self.harness.wrote, parts)):
            self._open_turn()
        own = [self.harness.heard(part, self.place) for part in parts]
        for part, words in zip(parts, own, strict=True):
            if part.strip() != words.strip():
                self.turn.add_context(part)
        text = "\n".join(filter(None, own))
        if is_prompt:
            self.turn.texts[names.INPUT] = self.said["\n".join(parts)] = text
            self.top.texts.setdefault(names.INPUT, text)

    def note(self, name: str) -> Draft:
        return self._add("step", name)

    def compacted(self, summary: str | None, kept: Iterable[str] | None = None) -> Draft:
        """If the log cannot tell which of the user's messages were `kept`, all count as kept."""
        write = make_write(self.note(""), self.run.run_id, self._agent_id)
        return fill_write(write, summary, self.said.values() if kept is None else kept)

    def tools(self, definitions: Any) -> None:
        """In OpenAI's form or flat. An offer that repeats the last one is left out."""
        flat = [mapping(given.get("function")) or given for given in mappings(definitions)]
        tools = [
            {
                "name": tool["name"],
                "description": string(tool.get("description")),
                "parameters": mapping(tool.get("parameters") or tool.get("input_schema")),
            }
            for tool in flat
            if string(tool.get("name"))
        ]
        if tools and (offered := fingerprint(tools)) != self._offered:
            self._offered = offered
            self._add("tools_offered", "tools offered").texts[names.TOOL_DEFINITIONS] = tools

    def reply(self, model: str, text: str = "", usage: dict[str, int | None] | None = None) -> Draft:
        if not self._turns:
            self._open_turn()
        reply = self._add("llm", f"chat {model}".strip())
        reply.start = min(self._asked or reply.start, reply.start)
        reply.values |= {names.MODEL: model or None} | (usage or {})
        self.says(reply, text)
        return reply

    def says(self, reply: Draft, text: str) -> None:
        self._reach(reply)
        self._asked = self._clock.now
        if text:
            said = "\n".join(filter(None, [reply.texts.get(names.OUTPUT), text]))
            reply.texts[names.OUTPUT] = self.turn.texts[names.OUTPUT] = self.top.texts[names.OUTPUT] = said

    def call(self, call_id: Any, name: Any, arguments: Any) -> Draft:
        """`arguments` may be JSON text. Some logs use one id for several calls, or give none."""
        if not self._turns:
            self._open_turn()
        if isinstance(parsed := decoded(arguments), dict):
            arguments = parsed
        anchor = f"{self._anchor}:{string(call_id)}"
        call = self.run.tool_call(anchor, string(name), arguments, self.turn, self._clock.now)
        call.values[names.TOOL_CALL_ID] = string(call_id) or None
        self.run.guessed_times |= self._clock.is_guess
        self._reach(call)
        fields = {"input": arguments} if isinstance(arguments, str) else mapping(arguments)
        queue = self._waiting[string(call_id)]
        while queue and queue[0][0].start != call.start:  # an earlier call of this id went unanswered
            queue.popleft()
        queue.append((call, fields))
        self.harness.called(call, fields)
        return call

    def result(self, call_id: Any, text: str, *, failed: bool = False, details: Any = None) -> Draft | None:
        """With no id, it answers the call that has waited longest."""
        key = string(call_id) or next(iter(self._waiting), "")
        if key not in self._waiting:
            return None
        call, arguments = self._waiting[key].popleft()
        if not self._waiting[key]:
            del self._waiting[key]
        self._clock.now += _TICK
        self._reach(call)
        self._asked = self._clock.now
        call.whole, call.texts[names.TOOL_RESULT] = True, text
        call.error = (text or "failed") if failed else None
        self.harness.answered(call, arguments, Outcome(text, mapping(details)))
        return call

    def _open_turn(self) -> None:
        self._turns += 1
        self.turn, self._asked = self.top, self._clock.now
        self.turn = self._add("step", f"turn {self._turns}", "turn")
        self.harness.turn_began(self.turn)

    def _add(self, kind: str, name: str, role: str = "") -> Draft:
        draft = self.run.add(f"{role or kind}:{self._anchor}", kind, name, self.turn, self._clock.now)
        self._reach(draft)
        return draft

    def _reach(self, draft: Draft) -> None:
        for span in (draft, self.turn, self.top):
            span.reach(self._clock.now)
