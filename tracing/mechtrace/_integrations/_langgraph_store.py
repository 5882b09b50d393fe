"""Traces the reads and writes of every `BaseStore`.

`batch` alone would not do: some stores implement `get` and `put` directly, and `AsyncBatchedBaseStore`
runs its batches in a background task, outside the caller's run.
"""

import asyncio
import contextlib
import functools
import json
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from types import ModuleType
from typing import Any

import orjson
from langgraph.store.base import NOT_PROVIDED, BaseStore, GetOp, Item, PutOp, SearchItem, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore

import mechtrace as mt
from mechtrace._core import _recorder
from mechtrace._core._imports import when_imported
from mechtrace._integrations import _searches
from mechtrace._integrations._namespaces import Namespace, Namespaces, placed
from mechtrace._integrations._searches import Hit
from mechtrace._integrations._shared import (
    chosen_scope,
    current_run,
    joining_run,
    remember,
    skippable,
    within_run,
)
from mechtrace._integrations._wrapping import (
    Call,
    arguments,
    is_own_work,
    side_by_side,
    trace_method,
    with_subclasses,
)
from mechtrace._spans._state import Delete, Read, Write
from mechtrace._warnings import warn_once

StateOp = GetOp | SearchOp | PutOp

namespaces = Namespaces("langgraph")
# By run id: the rank of the namespace that gave the run its scope.
_ranks: OrderedDict[str, tuple[int, ...]] = OrderedDict()


@functools.cache
def install() -> None:
    with_subclasses(BaseStore, _trace_class)
    when_imported("langmem.knowledge.extraction", _trace_manager)


def _trace_manager(module: ModuleType) -> None:
    """LangMem's manager searches in order to revise, and the agent gets none of its hits."""
    for name in ("invoke", "ainvoke"):
        trace_method(module.MemoryStoreManager, name, lambda call: contextlib.nullcontext(), upkeep=True)


def _trace_class(cls: type[Any]) -> None:
    for name in ("get", "search", "put", "delete", "batch"):
        for form in (name, f"a{name}"):
            trace_method(cls, form, _batch if name == "batch" else _single)


@contextlib.contextmanager
def _single(call: Call) -> Iterator[None]:
    method = call.method.removeprefix("a")
    call.skipped = method in ("put", "delete") and not mt.writes_allowed()
    if method in ("get", "search") and is_own_work():
        yield
        return
    op = _op_of(method, call)
    with _spans(call.target, [op]) as (block,):
        yield
        call.result = _result(op, block, call.result)


@contextlib.contextmanager
def _batch(call: Call) -> Iterator[None]:
    if _is_background_task(call):  # each of its operations is traced where it was asked for
        yield
        return
    ops = list(arguments(call, "ops")["ops"])
    real = [n for n, op in enumerate(ops) if not isinstance(op, PutOp) or mt.writes_allowed()]
    if call.args:
        call.args = ([ops[n] for n in real], *call.args[1:])
    else:
        call.kwargs["ops"] = [ops[n] for n in real]
    traced = {n: op for n, op in enumerate(ops) if isinstance(op, PutOp if is_own_work() else StateOp)}
    with _spans(call.target, list(traced.values())) as blocks:
        yield
        given = dict(zip(real, call.result, strict=True))
        call.result = [given.get(n) for n in range(len(ops))]
        for (n, op), block in zip(traced.items(), blocks, strict=True):
            call.result[n] = _result(op, block, call.result[n])


def _is_background_task(call: Call) -> bool:
    store = call.target
    batched = call.method == "abatch" and isinstance(store, AsyncBatchedBaseStore)
    if batched and not hasattr(store, "_task"):
        warn_once(f"with this version of LangGraph, a {type(store).__name__}'s calls may be recorded twice")
    return batched and asyncio.current_task() is getattr(store, "_task", None)


def _op_of(method: str, call: Call) -> StateOp:
    config = call.target.ttl_config or {}
    if (refresh := call.kwargs.get("refresh_ttl")) is None:
        refresh = config.get("refresh_on_read", True)
    if method == "search":
        given = arguments(call, "namespace_prefix")
        options = {name: given[name] for name in ("query", "filter", "limit", "offset") if name in given}
        return SearchOp(given["namespace_prefix"], **options, refresh_ttl=refresh)
    given = arguments(call, "namespace", "key", "value")
    if method == "get":
        return GetOp(given["namespace"], given["key"], refresh)
    if (ttl := given.get("ttl", NOT_PROVIDED)) is NOT_PROVIDED:
        ttl = config.get("default_ttl")
    return PutOp(given["namespace"], given["key"], given["value"] if method == "put" else None, ttl=ttl)


@contextlib.contextmanager
def _spans(store: BaseStore, ops: list[StateOp]) -> Iterator[list[Read | Write | Delete]]:
    blocks = [_block(store, op) for op in ops]
    first = blocks[0]._fields if blocks else {}
    # Outside a graph, a write begins no run: filling a store would count as runs that never read it.
    reads = any(isinstance(block, Read) for block in blocks)
    with within_run("store", input=first.get("query")) if reads else joining_run():
        for op, block in zip(ops, blocks, strict=True):
            _offer_scope(op, placed(block, namespaces.place(op[0]))._fields["scope"])
        with side_by_side(blocks):
            yield blocks


def _offer_scope(op: StateOp, scope: str | None) -> None:
    """A run with no scope of its own takes that of the namespace most likely to be its user's."""
    if scope is None or (run := current_run()) is None or not (run.scope_pending or run.id in _ranks):
        return
    namespace, name = tuple(op[0]), _recorder.capture().name
    chosen = chosen_scope(namespaces.choose, None, namespace) is not None
    is_users = not run.users.isdisjoint(map(name, namespace))
    if run.users and not (is_users or chosen):
        return
    rank = chosen, is_users, len(namespace), isinstance(op, PutOp)
    if run.scope_pending or rank > _ranks[run.id]:
        run.scope, run.scope_pending = name(scope), False
        remember(_ranks, run.id, rank)


def _block(store: BaseStore, op: StateOp) -> Read | Write | Delete:
    if not isinstance(op, PutOp):
        read = mt.memory_read(query=op.query) if isinstance(op, SearchOp) else mt.memory_read(key=str(op.key))
        read._fields["refreshes"] = op.refresh_ttl and _refreshes(store)
        return read
    if op.value is None:
        return skippable(mt.memory_delete(key=str(op.key)))
    recorder = _recorder.active
    expiry = None if op.ttl is None or recorder is None else recorder.now() / 1e9 + op.ttl * 60
    return skippable(mt.memory_write(key=str(op.key), content=_as_stored(op.value), expires_at=expiry))


def _refreshes(store: BaseStore) -> bool:
    """Whether a read that asks for it restarts an item's time to live. SQLite's store must be told to."""
    if any(kind.__module__.startswith("langgraph.store.sqlite") for kind in type(store).__mro__):
        return bool((store.ttl_config or {}).get("refresh_on_read"))
    return store.supports_ttl


def _as_stored(value: Any) -> Any:
    """As a database gives the value back: with times in ISO 8601, and with text for every key."""
    try:
        return orjson.loads(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS))
    except TypeError:  # only a store in memory can hold it, and gives it back as it is
        return value


def _result(op: StateOp, block: Read | Write | Delete, result: Any) -> Any:
    if not isinstance(block, Read):
        return result
    return _searched(op, block, result) if isinstance(op, SearchOp) else _got(op[0], block, result)


def _got(namespace: Namespace, read: Read, item: Item | None) -> Item | None:
    live = None if item is None else {"key": read.key, "value": _as_stored(item.value)}
    record = read.returned(live)
    if record is live or record is None:
        return item if record else None
    return Item(**_fields(namespace, read.key, record["value"], item))


def _searched(op: SearchOp, read: Read, items: list[SearchItem]) -> list[SearchItem]:
    prefix = tuple(op.namespace_prefix)
    read._fields["complete"] = not (op.query or op.filter or op.offset) and len(items) < op.limit
    live = [
        Hit(
            str(i.key),
            _as_stored(i.value),
            namespaces.place(i.namespace),
            i,
            i.namespace[: len(prefix)] == prefix,
        )
        for i in items
    ]
    hits = _searches.returned(read, live)
    return items if _searches.unchanged(hits, live) else [_search_item(hit, prefix) for hit in hits]


def _search_item(hit: Hit, prefix: Namespace) -> SearchItem:
    item: SearchItem | None = hit.live
    if item is None:
        namespace = namespaces.namespace(hit.place, prefix)
        return SearchItem(**_fields(namespace, str(hit.key), hit.content, None), score=1.0)
    if _as_stored(item.value) == hit.content:
        return item
    return SearchItem(**_fields(item.namespace, item.key, hit.content, item), score=item.score)


def _fields(namespace: Namespace, key: str, content: Any, live: Item | None) -> dict[str, Any]:
    now = datetime.now(UTC)
    return {
        "namespace": namespace,
        "key": key,
        "value": _value(content, {} if live is None else live.value),
        "created_at": now if live is None else live.created_at,
        "updated_at": now if live is None else live.updated_at,
    }


def _value(content: Any, live: Mapping[str, Any]) -> Any:
    """A value is a dict. A recording has it as JSON; other text replaces the live one's longest text."""
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(parsed := json.loads(content), dict):
            return parsed
    if isinstance(content, Mapping):
        return content
    # LangMem's managers keep the text one level down, beside the name of its schema.
    if isinstance(live.get("content"), Mapping):
        return {**live, "content": _value(content, live["content"])}
    texts = [name for name, value in live.items() if isinstance(value, str)]
    return {**live, max(texts, key=lambda name: len(live[name]), default="content"): content}
