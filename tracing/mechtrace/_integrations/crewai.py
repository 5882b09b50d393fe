"""CrewAI: the kickoffs of crews, agents and flows, and its `Memory` on any storage."""

import functools
import importlib.util
import re
from collections.abc import Iterator
from typing import Any

from crewai import Agent, Crew, Flow
from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory as CrewMemory

import mechtrace as mt
from mechtrace import Call, Integration, Memory, Turn

_MAX_LISTED = 10_000
# In a path, what follows one of these says whose memory it is.
_OWNER = re.compile(r"(?:user|customer|client|tenant|account|org|team|project|session)s?")


class CrewAi(Integration):
    source = "crewai"
    # OpenInference has CrewAI's tasks and tools. Its model calls are those of the provider's client.
    instrumentors = ("crewai", "openai", *filter(importlib.util.find_spec, ["anthropic"]))

    def install(self) -> None:
        for runner in (Crew, Agent, Flow):
            for method in ("kickoff", "kickoff_async", "akickoff"):
                self.trace_turns(runner, method, _turn)
        self.trace(CrewMemory, "recall", self.recall)
        self.trace(CrewMemory, "list_records", self.recall)
        for method in (
            "remember",
            "remember_many",
            "update",
            "forget",
            "reset",
            "reset_all",
            "extract_memories",
        ):
            self.trace_upkeep(CrewMemory, method, self.trace_storage)

    def trace_storage(self, call: Call) -> Iterator[None]:
        """A model decides what `remember` adds, merges and deletes, so only the storage knows."""
        storage = type(call.target._storage)
        for method in ("save", "update"):
            self.trace(storage, method, self.save)
        for method in ("delete", "reset"):
            self.trace(storage, method, self.delete)
        yield

    def recall(self, call: Call) -> Iterator[None]:
        given = call.arguments
        path = f"{call.target.root_scope or ''}/{given.get('scope') or ''}"
        with self.reading(_namespace(path), query=given.get("query"), user=given.get("source")) as found:
            yield
            memories = [_memory(getattr(one, "record", one), one) for one in call.result]
            call.result = found(memories, _match if call.method == "recall" else _record)

    def save(self, call: Call) -> Iterator[None]:
        with self.writing(call) as changes:
            changes += map(
                _memory, call.arguments.get("records") or filter(None, [call.arguments.get("record")])
            )
            yield

    def delete(self, call: Call) -> Iterator[None]:
        """The storage says only how many went, so its records are looked up before and after."""

        def stored() -> dict[str, MemoryRecord]:
            if keys := call.arguments.get("record_ids"):
                records = filter(None, map(call.target.get_record, keys))
            else:
                records = call.target.list_records(call.arguments.get("scope_prefix"), _MAX_LISTED)
            return {record.id: record for record in records}

        before, call.result = stored(), 0 if call.method == "delete" else None
        with self.writing(call) as changes:
            yield
            if len(before) < _MAX_LISTED:
                changes += (
                    Memory(key, None, _memory(before[key]).namespace) for key in before.keys() - stored()
                )


def _turn(call: Call) -> Turn | None:
    runner = call.target
    if getattr(runner, "stream", False):  # it starts a thread, which calls `kickoff` again
        return None
    inputs = call.arguments.get("inputs") or {}
    name = getattr(runner, "role", None) or getattr(runner, "name", None) or type(runner).__name__
    asked = (
        call.arguments.get("messages")
        or inputs
        or [task.description for task in getattr(runner, "tasks", [])]
    )
    return Turn(name, asked or None, inputs.get("user_id"), reply=_reply)


def _reply(outputs: list[Any]) -> object:
    return getattr(outputs[-1], "raw", outputs[-1])


def _namespace(path: str) -> list[str]:
    """A model files memories under topics of its own, which are left out so that they can be compared."""
    labels = [label for label in path.split("/") if label]
    owners = [at + 2 for at, label in enumerate(labels) if _OWNER.fullmatch(label)]
    return labels[: max([2, *owners])]


def _memory(record: MemoryRecord, original: Any = None) -> Memory:
    private_to = [record.source] if record.private and record.source else []
    return Memory(record.id, record.content, [*_namespace(record.scope), *private_to], original)


def _record(memory: Memory) -> MemoryRecord:
    if (record := getattr(memory.original, "record", memory.original)) is None:
        return MemoryRecord(
            id=memory.key, content=memory.content, scope="/" + "/".join(memory.namespace or ())
        )
    return record.model_copy(update={"content": memory.content})


def _match(memory: Memory) -> MemoryMatch:
    return MemoryMatch(record=_record(memory), score=getattr(memory.original, "score", 1.0))


instrument = functools.partial(mt.instrument, CrewAi)
