"""Records a call of a mapped tool as the read or write that it is, and applies interventions to it."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol

import mechtrace as mt
from mechtrace import _conventions as names
from mechtrace import _mapping
from mechtrace._capture._capture import UNSET, Capture, Item
from mechtrace._core import _plan, _recorder
from mechtrace._export._inbox import store_path
from mechtrace._integrations._shared import skippable, suppress_errors
from mechtrace._mapping._rules import Operation, ToolMap
from mechtrace._reruns import _tool_gate
from mechtrace._spans._block import Attributes
from mechtrace._spans._state import Delete, Read, Write
from mechtrace._warnings import warn_once

SKIPPED = "ok"


class ToolError(Exception):
    """A failure that the tool reported in its result."""


class Results(Protocol):
    """A framework's form of a tool's result."""

    def plain(self, result: Any) -> Any:
        """As text or JSON values; UNSET if the call is not over."""

    def error(self, result: Any) -> BaseException | None: ...
    def changed(self, result: Any, plain: Any) -> Any: ...
    def skipped(self) -> Any: ...


class Mapping:
    """The file that `mapping=` names, else the store's own."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._named = None if path is None else _mapping.load(path)
        self._found: tuple[object, ToolMap] | None = None

    def tools(self) -> ToolMap:
        if self._named is not None:
            return self._named
        recorder, rerun = _recorder.active, _plan.rerun()
        place = (recorder and recorder.settings.store, rerun and rerun.store)
        if self._found is None or self._found[0] != place:
            # A rerun's process may not know the user's store, but its own is inside that one.
            around = list(Path(place[1]).parents) if isinstance(place[1], str) else []
            stores = [folder for folder in around if (folder / "inbox").is_dir()]
            self._found = place, _first_map([*stores, place[0] or store_path(None)])
        return self._found[1]


def _first_map(stores: list[Any]) -> ToolMap:
    try:
        return next((tools for store in stores if (tools := _mapping.of_store(store)).rules), ToolMap())
    except (ValueError, OSError) as error:
        warn_once(f"no tool is mapped, because of {error}")
        return ToolMap()


class _Items:
    """A write or delete of several items."""

    items: list[Item] | None = None

    def _with_items(self, attributes: Attributes, kind: str, capture: Capture) -> Attributes:
        if self.items is not None:
            attributes[names.fields_of(kind).records] = capture.records(self.items)
        return attributes


class _Write(Write, _Items):
    def _closing(self, capture: Capture) -> Attributes:
        return self._with_items(super()._closing(capture), self._kind, capture)


class _Delete(Delete, _Items):
    def _closing(self, capture: Capture) -> Attributes:
        return self._with_items(super()._closing(capture), self._kind, capture)


async def mapped_call(
    tools: ToolMap,
    name: str,
    arguments: Any,
    call: Callable[[], Awaitable[Any]],
    results: Results,
    scope: object = None,
    source: str | None = None,
) -> Any:
    """`scope` and `source` apply where the mapping names none."""
    if (asked := tools.operation(name, arguments)) is None:
        _tool_gate.check(name)
        return await call()
    block, failure = _block_for(asked, scope, source), None
    block._begin(None)
    try:
        if not isinstance(block, Read):
            _wrote(block, asked)
            if not mt.writes_allowed():
                return results.skipped()
        with _tool_gate.reading(name):
            result = await call()
        with suppress_errors(f"the result of {name} could not be mapped"):
            done = tools.operation(name, arguments, results.plain(result)) or asked
            failure = results.error(result) or (ToolError(done.error) if done.error else None)
            block._fields |= {"scope": done.scope or scope, "source": done.source or source}
            if not isinstance(block, Read):
                _wrote(block, done)
            elif failure is None and (filtered := _filtered(block, name, done)) is not UNSET:
                return results.changed(result, filtered)
        return result
    except BaseException as error:
        failure = error
        raise
    finally:
        block._end(failure)


def _block_for(asked: Operation, scope: object, source: str | None) -> Read | _Write | _Delete:
    place = {"key": asked.key, "scope": asked.scope or scope, "source": asked.source or source}
    if asked.kind in names.READ_KINDS:
        return Read(asked.kind, query=asked.query, complete=asked.complete, items=None, **place)
    change: _Write | _Delete
    if asked.kind.endswith("write"):
        skippable(change := _Write(asked.kind, content=UNSET, **place))
    else:
        skippable(change := _Delete(asked.kind, **place | ({"key": UNSET} if asked.clear else {})))
    return change


def _wrote(block: _Write | _Delete, operation: Operation) -> None:
    if not operation.clear:
        block.key = operation.key
    if operation.items is not None:
        deleted = isinstance(block, _Delete)
        block.items = [
            Item(item.key, UNSET if item.content is None else item.content, deleted=deleted)
            for item in operation.items
        ]


def _filtered(read: Read, name: str, done: Operation) -> Any:
    """The result as the agent is to get it; UNSET to leave it as it is."""
    if done.items is None:
        warn_once(f"the mapping does not find the hits in what {name} returned, so they are not observable")
        if (read_filter := read._filter_in_force()) is not None:
            read_filter._unknown(done)
        return UNSET
    kept = read.returned(done.items, items=list)
    return UNSET if kept is done.items else done.result_with(kept or [])
