"""Agno: the runs of agents and teams, and the user memories in any of its databases."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from agno.agent import Agent
from agno.db.base import AsyncBaseDb, BaseDb
from agno.db.schemas import UserMemory
from agno.memory import MemoryManager
from agno.team import Team

import mechtrace as mt
from mechtrace import Call, Integration, Memory, Turn

_UPKEEP = ("create_user_memories", "update_memory_task", "optimize_memories", "clear_user_memories")
_FILTERS = ("agent_id", "team_id", "topics", "search_content", "limit", "page")


class Agno(Integration):
    source = "agno"
    instrumentors = ("agno",)

    def install(self) -> None:
        for runner in (Agent, Team):
            for method in ("run", "arun", "continue_run", "acontinue_run"):
                self.trace_turns(runner, method, _turn)
        for db in (BaseDb, AsyncBaseDb):
            self.trace(db, "get_user_memories", self.search)
            self.trace(db, "get_user_memory", self.get)
            self.trace(db, "upsert_user_memory", self.upsert)
            for method in ("delete_user_memory", "delete_user_memories", "clear_memories"):
                self.trace(db, method, self.delete)
        self.trace(BaseDb, "upsert_memories", self.upsert)
        for method in _UPKEEP:
            self.trace_upkeep(MemoryManager, method)
            self.trace_upkeep(MemoryManager, f"a{method}")

    def search(self, call: Call) -> Iterator[None]:
        given = call.arguments
        user, is_whole = given.get("user_id"), not any(map(given.get, _FILTERS))
        query = given.get("search_content")
        with self.reading([user] if user else [], query=query, user=user, complete=is_whole) as found:
            yield
            if isinstance(call.result, tuple):  # rows, and how many there are in all
                rows, total = call.result
                kept = found(map(_memory, rows), lambda memory: _rebuilt(memory).to_dict())
                call.result = kept, total + len(kept) - len(rows)
            else:
                call.result = found(map(_memory, call.result or []), _rebuilt)

    def get(self, call: Call) -> Iterator[None]:
        user, as_row = call.arguments.get("user_id"), not call.arguments.get("deserialize", True)
        with self.reading([user] if user else [], key=call.arguments["memory_id"], user=user) as found:
            yield
            rebuild = (lambda memory: _rebuilt(memory).to_dict()) if as_row else _rebuilt
            call.result = next(iter(found([_memory(call.result)] if call.result else [], rebuild)), None)

    def upsert(self, call: Call) -> Iterator[None]:
        call.result = given = call.arguments.get("memory") or call.arguments["memories"]
        with self.writing(call) as changes:
            try:
                yield
                if given and not call.result:
                    call.error = RuntimeError("the database stored nothing")
            finally:  # the database gives an id to a memory that has none
                changes += map(_memory, given if isinstance(given, list) else [given])

    def delete(self, call: Call) -> Iterator[None]:
        """What `clear_memories` removed shows at each user's next listing."""
        given = call.arguments
        keys = [given["memory_id"]] if "memory_id" in given else given.get("memory_ids", [])
        with self.writing(call) as changes:
            changes += (
                Memory(key, None, [given["user_id"]] if given.get("user_id") else None) for key in keys
            )
            yield


def _turn(call: Call) -> Turn:
    runner, given = call.target, call.arguments
    paused = given.get("run_response")
    return Turn(
        runner.name or type(runner).__name__.lower(),
        getattr(given.get("input"), "content", given.get("input")),
        given.get("user_id") or getattr(paused, "user_id", None) or runner.user_id,
        given.get("session_id") or getattr(paused, "session_id", None) or runner.session_id,
        _reply,
    )


def _reply(outputs: list[Any]) -> object:
    """Agno reports a failure in its result, and does not raise it."""
    last, events = outputs[-1], [str(getattr(one, "event", "")) for one in outputs]
    if getattr(last, "status", None) == "ERROR" or events[-1].endswith("RunError"):
        return RuntimeError(last.content)
    if not events[-1] or events[-1].endswith("RunCompleted"):
        return getattr(last, "content", None)
    own = "TeamRunContent" if "TeamRunContent" in events else "RunContent"
    return "".join(str(one.content or "") for one, event in zip(outputs, events, strict=True) if event == own)


def _memory(stored: UserMemory | Mapping[str, Any]) -> Memory:
    fields = stored if isinstance(stored, Mapping) else vars(stored)
    return Memory(fields.get("memory_id"), fields.get("memory"), [fields.get("user_id") or "default"], stored)


def _rebuilt(memory: Memory) -> UserMemory:
    if memory.original is None:
        return UserMemory(memory.content, memory.key, user_id=next(iter(memory.namespace or ()), None))
    stored = (
        UserMemory.from_dict({**memory.original}) if isinstance(memory.original, Mapping) else memory.original
    )
    return dataclasses.replace(stored, memory=memory.content)


instrument = functools.partial(mt.instrument, Agno)
