"""Google's Agent Development Kit: a runner's invocations, and any memory service.

The kit's own services keep whole conversations. What the user stated there is memory. Questions, greetings
and the agent's replies are session history: they may repeat an old value without saying that it holds.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any

from google.adk.memory import BaseMemoryService
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.runners import Runner
from google.genai import types

import mechtrace as mt
from mechtrace import Call, Integration, Memory, Turn

# Other services extract facts on a server, and do not say which.
_VERBATIM = {"InMemoryMemoryService", "SqliteMemoryService"}
_NO_FACT = re.compile(
    r"(?i)\?$|^\W*(?:thanks?|hello|hi|hey|ok|okay|yes|no|bye|good|great)\b(?!.*\b(?:i|my)\b)"
)


class GoogleAdk(Integration):
    source = "adk"
    instrumentors = ("google_adk",)

    def install(self) -> None:
        self.trace_turns(Runner, "run_async", _turn)
        self.trace(BaseMemoryService, "search_memory", self.search)
        self.trace(BaseMemoryService, "delete_memory", self.delete)
        for method in ("add_session_to_memory", "add_events_to_memory", "add_memory"):
            self.trace(BaseMemoryService, method, self.add)

    def search(self, call: Call) -> Iterator[None]:
        query, user = call.arguments["query"], call.arguments["user_id"]
        with self.reading([call.arguments["app_name"], user], query=query, user=user) as found:
            yield
            entries = call.result.memories
            facts = [Memory(_key(one), _text(one.content), None, one) for one in entries if _is_fact(one)]
            given = found(facts, _rebuilt) + _history(query, [one for one in entries if not _is_fact(one)])
            ranks = {id(one): rank for rank, one in enumerate(entries)}
            call.result.memories = sorted(given, key=lambda one: ranks.get(id(one), len(ranks)))

    def add(self, call: Call) -> Iterator[None]:
        given = vars(call.arguments["session"]) if "session" in call.arguments else call.arguments
        namespace, entries = [given["app_name"], given["user_id"]], given.get("memories") or []
        if any(kind.__name__ in _VERBATIM for kind in type(call.target).__mro__):
            entries = entries or list(filter(_is_fact, given.get("events") or []))
        with self.writing(call, user=given["user_id"]) as changes:
            changes += (Memory(one.id, _text(one.content), namespace) for one in entries)
            yield

    def delete(self, call: Call) -> Iterator[None]:
        given = call.arguments
        with self.writing(call, user=given["user_id"]) as changes:
            if key := given.get("memory_id"):
                changes.append(Memory(key, None, [given["app_name"], given["user_id"]]))
            yield


def _history(query: str, entries: list[MemoryEntry]) -> list[MemoryEntry]:
    hits = [{"content": _text(one.content), "entry": one} for one in entries]
    with mt.session_lookup(query=query, source=GoogleAdk.source) as read:
        given = read.returned(hits)
    return [_rebuilt(Memory(None, hit["content"], None, hit.get("entry"))) for hit in given]


def _turn(call: Call) -> Turn:
    given = call.arguments
    asked = _text(given.get("new_message")) or None
    return Turn(call.target.app_name, asked, given.get("user_id"), given.get("session_id"), _reply)


def _reply(events: list[Any]) -> object:
    if events[-1].error_code:
        return RuntimeError(events[-1].error_message or events[-1].error_code)
    answers = (_text(one.content) for one in reversed(events) if one.is_final_response())
    return next(filter(None, answers), None)


def _key(entry: MemoryEntry) -> str | None:
    """The SQLite service's own ids are row numbers, which no write is told."""
    return entry.custom_metadata.get("event_id") or entry.id


def _is_fact(entry: Any) -> bool:
    sentences = re.findall(r"[^.!?]+[.!?]*", _text(entry.content).strip())
    return entry.author in ("user", None) and not all(map(_NO_FACT.search, sentences))


def _text(content: types.Content | None) -> str:
    parts = (content and content.parts) or []
    return " ".join(part.text for part in parts if part.text and not part.thought)


def _rebuilt(memory: Memory) -> MemoryEntry:
    entry: MemoryEntry | None = memory.original
    if entry is not None and _text(entry.content) == memory.content:
        return entry
    content = types.Content(role="user", parts=[types.Part(text=str(memory.content))])
    return (
        MemoryEntry(content=content, id=memory.key)
        if entry is None
        else entry.model_copy(update={"content": content})
    )


instrument = functools.partial(mt.instrument, GoogleAdk)
