"""Replays all the sessions of one home in order of time, since each edit rests on those before it."""

import functools
from collections.abc import Callable
from typing import Any

from mechtrace._capture import Item
from mechtrace_attribution._ingest.hermes import prompt
from mechtrace_attribution._ingest.hermes.conversation import AGENT, REVISION, Call, Conversation
from mechtrace_attribution._ingest.hermes.memory import MemoryFile
from mechtrace_attribution._ingest.hermes.skills import Skills
from mechtrace_attribution._ingest.hermes.sources import Session
from mechtrace_attribution._ingest.run_builder import RunBuilder
from mechtrace_attribution._ingest.values import mappings, message_text, string


def runs_of(scope: str, sessions: list[Session]) -> list[RunBuilder]:
    conversations = [Conversation(session, scope) for session in sessions]
    calls = sorted((call for c in conversations for call in c.calls), key=lambda call: call.span.end)
    edits = [call for call in calls if call.span.name == "memory"]
    files, skills = [MemoryFile(target, edits) for target in prompt.SOURCES], Skills()
    stores: list[MemoryFile | Skills] = [*files, skills]
    handlers = {
        "skills_list": skills.listed,
        "skill_view": skills.viewed,
        "skill_manage": skills.managed,
        "session_search": _searched_history,
    }

    steps: list[tuple[int, Callable[[], None]]] = []
    for c in conversations:
        steps += [(c.turns[0].span.start, functools.partial(store.session_began, c)) for store in stores]
    for file in files:
        steps += [
            (call.span.end, functools.partial(file.edited, call)) for call in edits if file.is_target_of(call)
        ]
    steps += [
        (c.span.end, functools.partial(handlers[c.span.name], c)) for c in calls if c.span.name in handlers
    ]
    for _, step in sorted(steps, key=lambda step: step[0]):
        step()

    outside = RunBuilder(AGENT, REVISION, "", scope)
    outside.has_root = False
    homes = {session.home for session in sessions if session.home}
    for store in stores if len(homes) == 1 else ():
        store.compare_with(next(iter(homes)), outside, scope)
    return [*(c.run for c in conversations), outside]


def _searched_history(call: Call) -> None:
    span = call.span
    span.kind, span.query = "session_lookup", string(call.arguments.get("query")) or None
    if call.took_effect:
        found = mappings(call.result["results"]) if "results" in call.result else [call.result]
        span.items = [Item(hit.get("session_id"), _recalled(hit)) for hit in found]


def _recalled(hit: dict[str, Any]) -> str:
    messages = (
        message
        for part in ("bookend_start", "messages", "bookend_end")
        for message in mappings(hit.get(part))
    )
    texts = [message_text(message.get("content")) for message in messages]
    return "\n".join(filter(None, texts)) or string(
        hit.get("snippet") or hit.get("preview") or hit.get("title")
    )
