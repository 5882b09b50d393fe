"""Turns the stored calls of a mapping file's tools into reads and writes."""

import itertools
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from mechtrace._interface import (
    FORMAT_FILE,
    HASH_PREFIX,
    MCP_PREFIX,
    READ_KINDS,
    UNSET,
    WRITE_KINDS,
    MappedItem,
    Operation,
    ToolMap,
    ToolRule,
    as_text,
    content_hash,
    count_words,
    of_store,
    parsed,
    well_formed,
)
from mechtrace_attribution._audit import mapping_check
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.reruns import BLAME, EXPERIMENTS
from mechtrace_attribution._store.schema import RECORD

_HASHED = re.compile(HASH_PREFIX + "[0-9a-f]{16}")
_NAMES = ("kind", "key", "source", "query", "scope", "error")
_SCHEMA = pa.schema(
    dict.fromkeys(("trace_id", "span_id", "mapped_fields", *_NAMES), pa.string())
    | dict.fromkeys(("complete", "clears", "vague"), pa.bool_())
    | {"records": pa.list_(RECORD)}
)


def mapping_of(store: Path) -> ToolMap:
    """An experiment or a blame goes by the mapping file of the store that it is kept in."""
    is_rerun = store.parent.name in (EXPERIMENTS, BLAME) and (store.parent.parent / FORMAT_FILE).exists()
    try:
        return of_store(store.parent.parent if is_rerun else store)
    except ValueError as error:
        raise MechtraceError(str(error)) from None


def parameters(tools: ToolMap) -> dict[str, Any]:
    """For sql/third_party/calls.sql."""
    return {"tools": list(tools.rules), "prefix": MCP_PREFIX, "kinds": [*READ_KINDS, *WRITE_KINDS]}


def operations(tools: ToolMap, calls: Iterable[pa.RecordBatch]) -> pa.Table:
    """A row for each call. One that stays a tool call has no kind."""
    batches = [
        pa.RecordBatch.from_pylist([_row(tools, call) for call in batch.to_pylist()], _SCHEMA)
        for batch in calls
    ]
    return pa.Table.from_batches(batches, _SCHEMA)


def _row(tools: ToolMap, call: dict[str, Any]) -> dict[str, Any]:
    rules = tools.rules.get(tools.name_of(call["tool"]), ())
    arguments, result = (_value(call[name], call["third_party"]) for name in ("arguments", "result"))
    if call["third_party"]:
        result = _unwrapped(result, rules)
    if call["raw_arguments"] or call["raw_result"]:
        # A rule may also go through the wrapping that a library puts around a call.
        raw = [_value(call[name], True) for name in ("raw_arguments", "raw_result")]
        forms = itertools.product((arguments, raw[0]), (result, raw[1]))
        arguments, result = max(forms, key=lambda form: mapping_check.fields_found(rules, *form))
    done = tools.operation(call["tool"], arguments, result)
    failed = call["failed"] or (done is not None and done.error is not None)
    row = {name: call[name] for name in ("trace_id", "span_id")}
    row["mapped_fields"] = mapping_check.fields_of(rules, arguments, UNSET if failed else result)
    if done is None or (call["unanswered"] and done.kind in WRITE_KINDS):
        return row
    texts = {name: well_formed(text) for name in _NAMES if (text := getattr(done, name)) is not None}
    return (
        row
        | texts
        | {
            "complete": done.complete,
            "clears": done.clear,
            "vague": _is_vague(done),
            "records": None if done.items is None else [_record(item) for item in done.items],
        }
    )


def _value(text: str | None, third_party: bool) -> Any:
    if text is None or _HASHED.fullmatch(text):
        return UNSET
    if text == "null" or (third_party and text.startswith('"')):
        try:
            return json.loads(text)
        except ValueError:
            return text
    return text


def _unwrapped(result: Any, rules: Sequence[ToolRule]) -> Any:
    """Google ADK puts any result but a dict in {"result": ...}. A rule may name that field, or not."""
    if not isinstance(result, str) or not result.startswith('{"result":'):
        return result
    is_named = any(place.steps[:1] == ("result",) for rule in rules for place in rule.places.values())
    whole = parsed(result)
    return whole["result"] if not is_named and isinstance(whole, dict) and len(whole) == 1 else result


def _is_vague(done: Operation) -> bool:
    """Whether it changed something without saying what."""
    if done.kind in READ_KINDS or done.clear:
        return False
    if done.items is None:
        return done.key is None
    return any(item.key is None and item.content is None for item in done.items)


def _record(item: MappedItem) -> dict[str, Any]:
    record: dict[str, Any] = {
        "id": item.key and well_formed(item.key),
        "scope": item.scope and well_formed(item.scope),
    }
    if item.content is None or (text := as_text(item.content)) is None:
        return record
    # What was written as an object may come back as JSON text.
    if isinstance(whole := parsed(item.content), dict | list) and whole is not item.content:
        record["whole_hash"] = content_hash(as_text(whole) or "")
    return record | {"content": text, "hash": content_hash(text), "words": count_words(text)}
