"""Reads a JSON list of memories: a mem0 export, the items of a LangGraph store, or anyone's own."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._interface import as_text, content_hash
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.snapshots.documents import fields_of, reporter
from mechtrace_attribution._importers.snapshots.snapshot import (
    Entry,
    Name,
    Snapshot,
    check_count,
    listed,
    plain,
)
from mechtrace_attribution._importers.snapshots.times import time_of
from mechtrace_attribution._importers.values import count, keyword, string

MEM0, LANGGRAPH, OTHER = "mem0", "LangGraph store", "memory list"
_SOURCES = {MEM0: "mem0", LANGGRAPH: "langgraph", OTHER: ""}

# Of each group, the first field that has a value counts.
_LISTS = ("memories", "results", "facts", "items", "entries", "data", "memory")
_TEXTS = ("memory", "fact", "text", "content", "value", "data", "note", "pagecontent", "document")
_IDS = ("id", "memoryid", "uuid", "key")
_OWNERS = ("userid", "user", "username", "owner", "agentid", "agent", "scope")
_TIMES = ("updatedat", "updated", "modifiedat", "createdat", "created", "timestamp", "time", "date", "ts")
_DELETED = ("deleted", "isdeleted", "deletedat")
_USUAL = {
    *(*_TEXTS, *_IDS, *_OWNERS, *_TIMES, *_DELETED),
    *("metadata", "tags", "category", "categories", "type", "kind", "source", "namespace", "hash"),
    *("score", "importance", "confidence", "embedding", "runid", "sessionid"),
}
_PHRASE = re.compile(r"\w\W?\s+\W?\w|[\u0e00-\u0e7f\u3040-\u9fff]{3}")
_SAYS_SO = re.compile(r"memor(?:y|ies)|mem0|(?<![a-z])facts", re.IGNORECASE)
_ITEMS_TO_TELL = 100


class _Item(NamedTuple):
    value: Any
    line: int
    field: str
    number: int
    around: dict[str, Any]  # These are the fields of the object that holds its list.


def read(path: Path, values: list[tuple[int, Any]], job: Job, *, is_known: bool) -> Snapshot | None:
    """A file that `is_known` to be a store, from an earlier import, need not look like one any more."""
    items = list(_items(values, is_lines=len(values) > 1 or path.suffix.lower() in (".jsonl", ".ndjson")))
    is_empty = not items and any(_list_in(value) is not None for _, value in values)
    format = _format_of(path, items[:_ITEMS_TO_TELL], is_known) or (OTHER if is_known and is_empty else None)
    if format is None:
        return None
    check_count(path, len(items))
    entries, report = [], reporter(path, job)
    copies: Counter[Name] = Counter()
    for item in items:
        try:
            entries.append(_entry(item, copies))
        except ValueError as error:
            report(item.line, item.field, item.number, str(error))
    is_full = not job.problems and not (items and _is_page(items))
    return listed(format, path, entries, _SOURCES[format], is_full=is_full)


def _list_in(value: Any) -> tuple[str, list[Any]] | None:
    fields = {"": value} if isinstance(value, list) else fields_of(value)
    return next(((name, fields[name]) for name in ("", *_LISTS) if isinstance(fields.get(name), list)), None)


def _items(values: list[tuple[int, Any]], *, is_lines: bool) -> Iterator[_Item]:
    for line, value in values:
        around = fields_of(value)
        if (found := _list_in(value)) and not (is_lines and _text(around)):
            yield from (_Item(item, line, found[0], n, around) for n, item in enumerate(found[1]))
        elif is_lines:
            yield _Item(value, line, "", 0, {})


def _format_of(path: Path, items: list[_Item], is_known: bool) -> str | None:
    objects = [fields_of(item.value) for item in items]
    if any(map(_is_langgraph, objects)):
        return LANGGRAPH
    for fields in objects:
        is_dated = "createdat" in fields and not {"hash", "userid", "agentid"}.isdisjoint(fields)
        if is_dated and "id" in fields and string(fields.get("memory")):
            return MEM0
    if not items:
        return None
    says_so = is_known or bool(_SAYS_SO.search(f"{path.name} {items[0].field}"))
    likely = sum(_looks_like_memory(item.value, says_so) for item in items)
    return OTHER if 2 * likely >= len(items) or (says_so and likely) else None


def _is_langgraph(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("namespace"), list) and {"key", "value"} <= fields.keys()


def _looks_like_memory(value: Any, says_so: bool) -> bool:
    """Unless something calls it a memory, it must have no field that a memory would not have."""
    fields = fields_of(value)
    is_usual = fields.keys() <= _USUAL
    is_phrase = _PHRASE.search((string(value) or _text(fields))[:1000])
    return bool(is_phrase) and (says_so or is_usual or "memory" in fields or "fact" in fields)


def _is_page(items: list[_Item]) -> bool:
    """The mem0 platform gives its memories a page at a time, with their total."""
    if total := count(items[0].around.get("count", items[0].around.get("total"))):
        return total > len(items)
    return bool(items[0].around.get("previous") or items[-1].around.get("next"))


def _entry(item: _Item, copies: Counter[Name]) -> Entry:
    fields = fields_of(item.value)
    known = fields_of(fields.get("metadata")) | {k: v for k, v in fields.items() if v is not None}
    if _is_langgraph(fields):
        text, owner = as_text(fields["value"]) or "", "/".join(map(str, fields["namespace"]))
    else:
        text, owner = string(item.value) or _text(fields), _id(known, _OWNERS) or _id(item.around, _OWNERS)
    is_deleted = any(keyword(str(fields.get(name) or "no")) not in ("no", "false", "0") for name in _DELETED)
    if not (text.strip() or is_deleted):
        raise ValueError("it has no text; give a string, or an object with a `memory`, `text` or `content`")
    time = time_of(next((known[name] for name in _TIMES if known.get(name)), None))
    if not (key := _id(fields, _IDS)):
        # With no id, it is known by its text. A second copy must stay apart, for the audit to find it.
        key = content_hash(plain(text))
        copies[name := Name(key, owner)] += 1
        key += f"-{copies[name]}" if copies[name] > 1 else ""
    return Entry(Name(key, owner), None if is_deleted else plain(text), time, is_timed=bool(time))


def _text(fields: dict[str, Any]) -> str:
    return next((text for name in _TEXTS if (text := string(fields.get(name)))), "")


def _id(fields: dict[str, Any], names: tuple[str, ...]) -> str:
    for value in map(fields.get, names):
        if type(value) in (str, int, float) and (text := str(value).strip()):
            return text.removesuffix(".0") if type(value) is float else text
    return ""
