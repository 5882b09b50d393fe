"""The base class of an integration. docs/writing-an-integration.md shows how to extend it."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import mechtrace as mt
from mechtrace._core import _recorder
from mechtrace._integrations import _instrumentors, _searches
from mechtrace._integrations._namespaces import Namespace, Namespaces, Shared, placed
from mechtrace._integrations._searches import Hit
from mechtrace._integrations._shared import asked_for, joining_run, remember, skippable, within_run
from mechtrace._integrations._turns import TracedTurn, Turn, as_turn
from mechtrace._integrations._wrapping import (
    Call,
    call_of,
    is_own_work,
    replace_method,
    trace_method,
    with_subclasses,
)
from mechtrace._spans._state import Delete, Read, Write


@dataclass(frozen=True)
class Memory:
    """One item of a framework's store. Among a write's changes, one with no content is a delete.

    With no key either, it clears its namespace.
    """

    key: str | None
    content: Any = None
    namespace: Sequence[str] | None = None  # by default the one in which this key was last seen
    original: Any = None  # the framework's own object


Handler = Callable[[Call], Iterator[None]]
Found = Callable[[Iterable[Memory], Callable[[Memory], Any]], list[Any]]

_installed: dict[type, "Integration"] = {}


class Integration:
    """Traces a framework's memory. Define `install` in a subclass, and give that class to `instrument`."""

    source: ClassVar[str] = ""
    # The libraries whose calls OpenInference records, by their names in `openinference.instrumentation`.
    instrumentors: Sequence[str] = ()

    _namespaces: Namespaces
    _last_seen: OrderedDict[str | None, Namespace]  # where each key was last seen
    _patched: set[tuple[type, str]]

    def install(self) -> None:
        """Calls `trace`, `trace_upkeep` and `trace_turns` for the framework's methods. It runs once."""
        raise NotImplementedError(f"{type(self).__name__} must define install")

    def trace(self, cls: type, method: str, handler: Handler) -> None:
        """Runs `handler` around each outermost call of the method, sync or async, in subclasses too.

        A handler is a generator function of the `Call`. The method runs at its one `yield`.
        """
        self._patch(cls, method, lambda one: trace_method(one, method, contextlib.contextmanager(handler)))

    def trace_upkeep(self, cls: type, method: str, handler: Handler | None = None) -> None:
        """For a method that revises memory. Its writes are traced, but not its reads or its model calls."""
        tracer = contextlib.contextmanager(handler) if handler else lambda call: contextlib.nullcontext()
        self._patch(cls, method, lambda one: trace_method(one, method, tracer, upkeep=True))

    def trace_turns(self, cls: type, method: str, describe: Callable[[Call], Turn | None]) -> None:
        """Makes each call of the method a run, unless one is open or `describe` gives None."""

        def wrap(original: Any) -> Any:
            def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> TracedTurn:
                call = call_of(original, method, args[0], args[1:], kwargs)
                return TracedTurn(lambda: None if is_own_work() else describe(call))

            return as_turn(original, begin)

        self._patch(cls, method, lambda one: replace_method(one, method, wrap))

    @contextlib.contextmanager
    def reading(
        self,
        namespace: Sequence[str],
        *,
        query: object = None,
        key: str | None = None,
        user: object = None,
        complete: bool = False,
    ) -> Iterator[Found]:
        """A search of a namespace and all below it, or a look-up by `key`. `user` is whom it asks for.

        It gives a function, `found(memories, rebuild)`, which returns the framework's objects that the agent
        is to get. `rebuild` makes one from a `Memory` whose content was replaced, or that only a replay has.
        """
        if is_own_work():
            yield lambda memories, _: [memory.original for memory in memories]
            return
        prefix = tuple(map(str, namespace)) or self._last_seen.get(key, ())
        place = self._namespaces.place(prefix)
        with within_run(self._namespaces.source, scope=user or place.scope, input=query):
            asked_for(user)
            with placed(mt.memory_read(key=key, query=query, complete=complete), place) as read:
                yield functools.partial(self._found, read, prefix)

    @contextlib.contextmanager
    def writing(self, call: Call, *, user: object = None) -> Iterator[list[Memory]]:
        """Gives a list, to which the changes are added before the call or after it.

        In a rerun that must not write, this sets `call.skipped`, and the caller gets `call.result` as it is.
        """
        call.skipped, changes, began = not mt.writes_allowed(), list[Memory](), _now()
        with joining_run(user):
            asked_for(user)
            try:
                yield changes
            except Exception as error:
                call.error = error
                raise
            finally:
                self._record(changes, began, None, call.error)

    def written_later(self) -> Callable[[list[Memory]], None]:
        """For a store that tells only later what it saved. It is recorded as written here and now."""
        now = _now()
        return mt.bind(lambda changes: self._record(changes, now, now, None))

    @classmethod
    def _instrument(
        cls, *, scope: Callable[..., object] | None = None, shared: Shared = (), calls: bool = True
    ) -> None:
        self = _installed.get(cls) or cls()
        self._namespaces = Namespaces(self.source or cls.__name__.lower(), scope, shared)
        if cls not in _installed:
            self._last_seen, self._patched = OrderedDict(), set()
            self.install()
            _installed[cls] = self
        _instrumentors.record(cls.__qualname__, self.instrumentors if calls else ())

    def _patch(self, cls: type, method: str, patch: Callable[[type], None]) -> None:
        if (cls, method) not in self._patched:
            self._patched.add((cls, method))
            with_subclasses(cls, patch)

    def _namespace_of(self, memory: Memory, default: Namespace = ()) -> Namespace:
        if memory.namespace is None:
            return self._last_seen.get(memory.key, default)
        namespace = tuple(map(str, memory.namespace))
        return namespace if memory.key is None else remember(self._last_seen, memory.key, namespace)

    def _found(
        self, read: Read, prefix: Namespace, memories: Iterable[Memory], rebuild: Callable[[Memory], Any]
    ) -> list[Any]:
        located = [(memory, self._namespace_of(memory, prefix)) for memory in memories]
        live = [
            Hit(m.key, m.content, self._namespaces.place(where), m, {*prefix} <= {*where})
            for m, where in located
        ]
        hits = _searches.returned(read, live) if read.key is None else _searches.looked_up(read, live)
        given = []
        for hit in hits:
            if hit.live is not None and hit.content is hit.live.content:
                given.append(hit.live.original)
            else:
                where = self._namespaces.namespace(hit.place, prefix)
                given.append(rebuild(Memory(hit.key, hit.content, where, hit.live and hit.live.original)))
        return given

    def _record(
        self, changes: list[Memory], began: int, ended: int | None, failure: Exception | None
    ) -> None:
        for number, memory in enumerate(changes):
            block: Write | Delete = mt.memory_write(key=memory.key, content=memory.content)
            if memory.content is None:
                block = mt.memory_delete() if memory.key is None else mt.memory_delete(key=memory.key)
            skippable(placed(block, self._namespaces.place(self._namespace_of(memory))))._begin(None)  # type: ignore[type-var]
            if block._open is not None:
                block._open[1].start, block._open[1].end = began, ended and ended + number
            block._end(failure)


def _now() -> int:
    return 0 if _recorder.active is None else _recorder.active.now()
