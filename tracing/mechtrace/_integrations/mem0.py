"""Traces mem0's `Memory` and `AsyncMemory`, by what each call did, and its hosted client."""

import contextlib
import uuid
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from typing import Any

from mem0 import AsyncMemory, Memory  # type: ignore[import-untyped]

import mechtrace as mt
from mechtrace._capture._content import key_text
from mechtrace._integrations import _instrumentors, _searches
from mechtrace._integrations._mem0_hosted import Mem0Hosted
from mechtrace._integrations._mem0_records import IDS, Ids, Record, ids_in, labels_of, record
from mechtrace._integrations._namespaces import Namespaces, Place, Shared, placed
from mechtrace._integrations._searches import Hit
from mechtrace._integrations._shared import (
    asked_for,
    chosen_scope,
    joining_run,
    remember,
    skippable,
    take_scope,
    within_run,
)
from mechtrace._integrations._wrapping import Call, arguments, began_with, side_by_side, trace_method
from mechtrace._spans._state import Delete, Write
from mechtrace._warnings import warn_once

_MAX_LISTED = 10_000

_namespaces = Namespaces("")
# A look-up that finds nothing does not say whose memory it missed.
_owners: OrderedDict[str, Ids] = OrderedDict()


def instrument(
    *, scope: Callable[..., object] | None = None, shared: Shared = (), calls: bool = True
) -> None:
    """`scope` is given a dict of the `user_id`, `agent_id` and `run_id`. Calling this again replaces it."""
    global _namespaces
    _namespaces = Namespaces("", scope, shared)
    Mem0Hosted._instrument(scope=scope and (lambda labels: scope(_ids_of(labels))), shared=shared)
    # mem0 does not see the agent's model, which is most often called through one of these.
    _instrumentors.record(
        "mem0", filter(_instrumentors.is_installed, ("openai", "anthropic") if calls else ())
    )
    for cls in (Memory, AsyncMemory):
        trace_method(cls, "add", _add)
        trace_method(cls, "search", _search)
        trace_method(cls, "get_all", _search)
        trace_method(cls, "get", _get)
        trace_method(cls, "update", _update, _stored)
        trace_method(cls, "delete", _delete, _stored)
        trace_method(cls, "delete_all", _delete_all, _doomed)
        trace_method(cls, "reset", _delete_all, _doomed)


@contextlib.contextmanager
def _add(call: Call) -> Iterator[None]:
    call.skipped, call.result = not mt.writes_allowed(), {"results": []}
    given = arguments(call, "messages")
    ids, said = ids_in(given), _said(given["messages"])
    source = call.target.collection_name
    if call.skipped:
        call.result = {"results": [{"id": str(uuid.uuid4()), "memory": said, "event": "ADD"}]}
    # A write begins no run: filling a store would count as runs that never read it.
    with joining_run(_user_of(ids)), mt.step("mem0.add", input=said) as step:
        asked_for(ids.get("user_id"))
        try:
            yield
        except Exception:
            with skippable(placed(mt.memory_write(content=said), _place_of(ids, source))) as failed:
                began_with(failed, step)
                raise
        step.output = [{"id": one.get("id"), "event": one.get("event")} for one in call.result["results"]]
        for one in call.result["results"]:
            key = str(one.get("id"))
            owner = _owner_of(key, ids) if one.get("event") == "ADD" else _owners.get(key, ids)
            if (block := _change(one, given.get("expiration_date"))) is not None:
                with placed(block, _place_of(owner, source)):
                    began_with(block, step)


def _change(done: Record, expiration: object) -> Write | Delete | None:
    if done.get("event") == "DELETE":
        return skippable(mt.memory_delete(key=done["id"]))
    if done.get("event") not in ("ADD", "UPDATE"):
        return None
    expiry = _expiry(expiration)
    return skippable(mt.memory_write(key=done["id"], content=done["memory"], expires_at=expiry))


@contextlib.contextmanager
def _search(call: Call) -> Iterator[None]:
    given, source = arguments(call, "query"), call.target.collection_name
    filters, query = given.get("filters") or {}, given.get("query")
    asked = ids_in(filters)
    with (
        within_run(f"mem0.{call.method}", scope=_user_of(asked), input=query),
        placed(mt.memory_read(query=query), _place_of(asked, source)) as read,
    ):
        asked_for(asked.get("user_id"))
        yield
        live = []
        for one in call.result["results"]:
            place = _place_of(_owner_of(str(one["id"]), ids_in(one) or asked), source)
            matches = all(asked.get(name, value) == value for name, value in ids_in(one).items())
            live.append(Hit(str(one["id"]), one["memory"], place, one, matches))
        if not _searches.unchanged(hits := _searches.returned(read, live), live):
            records = [record(hit.key, hit.content, hit.live, asked | {"score": 1.0}) for hit in hits]
            call.result = call.result | {"results": records}


@contextlib.contextmanager
def _get(call: Call) -> Iterator[None]:
    key = str(arguments(call, "memory_id")["memory_id"])
    with within_run("mem0.get"), mt.memory_read(key=key, source=call.target.collection_name) as read:
        yield
        owner = _owner_of(key, call.result or {})
        placed(read, _place_of(owner, call.target.collection_name))
        take_scope(_user_of(owner))
        live = call.result and {"id": key, "memory": call.result["memory"]}
        if (given := read.returned(live)) is not live:
            call.result = given and record(key, given["memory"], call.result, {})


@contextlib.contextmanager
def _update(call: Call) -> Iterator[None]:
    call.skipped, call.result = not mt.writes_allowed(), {"message": "Memory updated successfully!"}
    given = arguments(call, "memory_id", "text", "metadata", "expiration_date", "data")
    stored, key = call._looked_up or {}, str(given["memory_id"])
    texts = (given.get("text"), given.get("data"), stored.get("data"))
    write = mt.memory_write(
        key=key,
        content=next((text for text in texts if text is not None), None),
        expires_at=_expiry(given.get("expiration_date", stored.get("expiration_date"))),
    )
    placed(write, _place_of(owner := _owner_of(key, stored), call.target.collection_name))
    with joining_run(_user_of(owner)), skippable(write):
        yield


@contextlib.contextmanager
def _delete(call: Call) -> Iterator[None]:
    call.skipped, call.result = not mt.writes_allowed(), {"message": "Memory deleted successfully!"}
    key = str(arguments(call, "memory_id")["memory_id"])
    owner = _owner_of(key, call._looked_up or {})
    delete = placed(mt.memory_delete(key=key), _place_of(owner, call.target.collection_name))
    with joining_run(_user_of(owner)), skippable(delete):
        yield


@contextlib.contextmanager
def _delete_all(call: Call) -> Iterator[None]:
    call.skipped = not mt.writes_allowed()
    call.result = None if call.method == "reset" else {"message": "Memories deleted successfully!"}
    ids, source = ids_in(arguments(call, *IDS)), call.target.collection_name
    owners = {key: _scope_of(_owner_of(key, payload)) for key, payload in (call._looked_up or {}).items()}
    cleared: dict[str | None, None] = {}
    if call.method == "reset":
        cleared = dict.fromkeys(owners.values())
    elif ids and _namespaces.choose is None:
        cleared = {_scope_of(ids): None}
    blocks = [mt.memory_delete(scope=scope, source=source) for scope in cleared]
    blocks += [
        mt.memory_delete(key=key, scope=scope, source=source)
        for key, scope in owners.items()
        if scope not in cleared
    ]
    with joining_run(_user_of(ids)), side_by_side(list(map(skippable, blocks))):
        yield


def _stored(call: Call) -> Record | None:
    found = call.target.vector_store.get(vector_id=arguments(call, "memory_id")["memory_id"])
    return None if found is None else dict(found.payload)


def _doomed(call: Call) -> dict[str, Record]:
    """What the call is about to delete, which mem0 does not report."""
    ids = ids_in(arguments(call, *IDS))
    if call.method == "delete_all" and not ids:
        return {}
    listed = call.target.vector_store.list(filters=ids, top_k=_MAX_LISTED)
    rows = listed[0] if listed and isinstance(listed[0], list | tuple) else listed
    if len(rows) >= _MAX_LISTED:
        warn_once(f"of what mem0's {call.method} deleted, only {_MAX_LISTED:,} memories were traced")
    return {str(row.id): dict(row.payload) for row in rows}


def _place_of(fields: Mapping[str, Any], source: str) -> Place:
    return Place(_scope_of(fields), source, _namespaces.unless_shared(labels_of(ids_in(fields))))


def _scope_of(fields: Mapping[str, Any]) -> str | None:
    return _chosen(ids := ids_in(fields), "/".join(labels_of(ids)))


def _user_of(ids: Ids) -> str | None:
    """The scope of a run, which blame gives back to the agent as `task.scope`."""
    return _chosen(ids, next(iter(ids.values()), None))


def _chosen(ids: Ids, default: str | None) -> str | None:
    return key_text(chosen_scope(_namespaces.choose, default, dict.fromkeys(IDS) | ids)) if ids else None


def _ids_of(labels: tuple[str, ...]) -> dict[str, str | None]:
    """For the hosted client, whose first label is taken for the user."""
    others = {f"{name}_id": value for name, _, value in (label.partition(":") for label in labels[1:])}
    return {**dict.fromkeys(IDS), "user_id": next(iter(labels), None), **others}


def _owner_of(key: str, stored: Mapping[str, Any]) -> Ids:
    return remember(_owners, key, ids_in(stored)) if stored else _owners.get(key, {})


def _said(messages: Any) -> Any:
    for message in reversed(messages if isinstance(messages, list) else [messages]):
        if isinstance(message, Mapping) and message.get("role") == "user":
            return message.get("content")
    return messages


def _expiry(day: object) -> datetime | None:
    """mem0 serves a memory until the end of its expiration date, in UTC."""
    try:
        return datetime.combine(date.fromisoformat(str(day)[:10]), time.max, UTC)
    except ValueError:
        return None
