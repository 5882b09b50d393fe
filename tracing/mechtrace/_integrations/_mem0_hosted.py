"""mem0's hosted `MemoryClient` and `AsyncMemoryClient`.

The service queues an `add`, and does not say what it extracted. Asking would cost the user calls. So a memory
is put down to an `add` when a later read shows that it was created just after it, for the same owner.
"""

import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from mem0 import AsyncMemoryClient, MemoryClient  # type: ignore[import-untyped]

from mechtrace import Call, Integration, Memory
from mechtrace._integrations._mem0_records import Ids, Record, ids_in, labels_of, record
from mechtrace._integrations._shared import remember

# In seconds: how far the service's clock may be behind, and how long it may take over an `add`.
_SKEW, _QUEUED = 2, 300


class _Add(NamedTuple):
    sent: float
    record: Callable[[list[Memory]], None]


class Mem0Hosted(Integration):
    source = "mem0"

    def install(self) -> None:
        self._adds: OrderedDict[str, deque[_Add]] = OrderedDict()  # by the first id that each named
        self._seen: OrderedDict[str, None] = OrderedDict()
        for client in (MemoryClient, AsyncMemoryClient):
            self.trace(client, "add", self.add)
            self.trace(client, "search", self.search)
            self.trace(client, "get_all", self.search)
            self.trace(client, "get", self.get)
            for method in ("update", "batch_update", "delete", "batch_delete"):
                self.trace(client, method, self.change)
            for method in ("delete_all", "delete_users", "reset"):
                self.trace(client, method, self.clear)

    def add(self, call: Call) -> Iterator[None]:
        ids, call.result = _asked(call), {"status": "SUCCEEDED", "results": []}
        with self.writing(call, user=ids.get("user_id")) as changes:
            sent = time.time()
            try:
                yield
            except Exception:
                changes.append(Memory(None, call.arguments["messages"], labels_of(ids)))
                raise
            for one in _results(call):
                text = one.get("memory") or (one.get("data") or {}).get("memory")
                if one.get("event") == "DELETE" or (text and one.get("event") != "NONE"):
                    changes.append(
                        Memory(one["id"], None if one.get("event") == "DELETE" else text, labels_of(ids))
                    )
                    remember(self._seen, one["id"], None)
            if ids and not changes and not call.skipped:
                adds = self._adds.get(owner := labels_of(ids)[0]) or remember(
                    self._adds, owner, deque(maxlen=100)
                )
                adds.append(_Add(sent, self.written_later()))

    def search(self, call: Call) -> Iterator[None]:
        ids = _asked(call)
        # Without a user, the first label is no prefix of what is stored under one.
        namespace = labels_of(ids) if "user_id" in ids else ()
        with self.reading(namespace, query=call.arguments.get("query"), user=ids.get("user_id")) as found:
            yield
            given = found([self._memory(one, ids) for one in _results(call)], lambda one: _rebuilt(one, ids))
            call.result = call.result | {"results": given} if isinstance(call.result, dict) else given

    def get(self, call: Call) -> Iterator[None]:
        with self.reading((), key=str(call.arguments["memory_id"])) as found:
            yield
            call.result = next(
                iter(found([self._memory(call.result, {})], lambda one: _rebuilt(one, {}))), None
            )

    def change(self, call: Call) -> Iterator[None]:
        call.result, deletes = {"message": "Done."}, call.method.endswith("delete")
        with self.writing(call) as changes:
            try:
                yield
            finally:
                namespace = labels_of(ids_in(call.result)) or None
                for one in call.arguments.get("memories") or [_options(call)]:
                    if deletes or one.get("text") is not None:
                        changes.append(
                            Memory(str(one["memory_id"]), None if deletes else one["text"], namespace)
                        )

    def clear(self, call: Call) -> Iterator[None]:
        ids, call.result = _asked(call), {"message": "Done."}
        with self.writing(call, user=ids.get("user_id")) as changes:
            changes += [Memory(None, None, labels_of(ids))] if ids else []
            yield

    def _memory(self, stored: Record, asked: Ids) -> Memory:
        labels = labels_of(ids_in(stored) or asked)
        memory = Memory(str(stored["id"]), stored["memory"], labels or None, stored)
        if labels and stored["id"] not in self._seen and stored.get("created_at"):
            remember(self._seen, stored["id"], None)
            created = datetime.fromisoformat(stored["created_at"]).timestamp()
            adds = [one for one in self._adds.get(labels[0], ()) if -_SKEW <= created - one.sent <= _QUEUED]
            if adds:
                next((one for one in reversed(adds) if one.sent <= created), adds[0]).record([memory])
        return memory


def _options(call: Call) -> Record:
    options = call.arguments.get("options")
    return (options.model_dump(exclude_unset=True) if options else {}) | call.arguments


def _asked(call: Call) -> Ids:
    given = _options(call)
    return ids_in(given) or ids_in(given.get("filters") or {})


def _results(call: Call) -> list[Record]:
    return list((call.result.get("results") if isinstance(call.result, dict) else call.result) or [])


def _rebuilt(memory: Memory, asked: Ids) -> Any:
    return record(memory.key, memory.content, memory.original, asked | {"score": 1.0})
