"""Replays all the sessions of one home in order of time, since each edit rests on those before it."""

import functools
from collections.abc import Callable
from pathlib import Path

from mechtrace._interface import AGENT, effects, prompt
from mechtrace_attribution._importers.hermes.conversation import EXACT, Conversation
from mechtrace_attribution._importers.hermes.memory import MemoryFile
from mechtrace_attribution._importers.hermes.skills import Skills
from mechtrace_attribution._importers.run_builder import RunBuilder


def replay(scope: str, conversations: list[Conversation], homes: set[Path]) -> RunBuilder:
    """Gives each run its reads and writes, and returns those that the home shows and no log has."""
    calls = sorted((call for c in conversations for call in c.calls), key=lambda call: call.span.end)
    edits = [call for call in calls if call.span.name == "memory"]
    files, skills = [MemoryFile(target, edits) for target in prompt.SOURCES], Skills()
    stores: list[MemoryFile | Skills] = [*files, skills]
    handlers = {
        "skills_list": effects.skills_listed,
        "skill_view": skills.viewed,
        "skill_manage": skills.managed,
        "session_search": effects.history_searched,
    }

    steps: list[tuple[int, Callable[[], None]]] = []
    for c in (c for c in conversations if c.turns):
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

    outside = RunBuilder(AGENT, EXACT, "", scope)
    outside.has_root = False
    for store in stores if len(homes) == 1 else ():
        store.compare_with(next(iter(homes)), outside, scope)
    return outside
