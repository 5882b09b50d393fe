"""Finds the items in whatever a read returned. None means that the shape is not known."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mechtrace._capture._capture import UNSET, Item

_KEY = ("key", "id")
CONTENT = ("content", "text", "memory", "value", "page_content")
SKILL_KEY = ("name", *_KEY)
_DESCRIPTION = ("description", *CONTENT)
_BESIDE_CONTENT = frozenset({*CONTENT, "scope", "score", "metadata"})
LISTS: tuple[type[Any], ...] = (list, tuple, set, frozenset, type({}.values()), type({}.keys()))


def search_hits(value: object) -> list[Item] | None:
    if type(value) is list:
        return _listed(value)
    value = unwrapped(value)
    if value is None:
        return []
    if isinstance(value, str):
        return [Item(content=value)] if value else []
    if isinstance(value, Mapping):
        if record := _mapping_record(value):
            return [record]
        return [Item(key, content) for key, content in value.items() if content is not None]
    if record := _record(value):
        return [record]
    return _listed(value) if isinstance(value, LISTS) else None


def keyed_hits(key: object, value: object) -> list[Item]:
    """A value may be a record around the content, or content that looks like one: `whole` covers both."""
    if isinstance(value, str):
        return [Item(key, value)] if value else []
    hits = search_hits(value)
    if hits is None or (not hits and isinstance(value, Mapping) and len(value) > 1):
        return [Item(key, value)]
    if len(hits) == 1 and (_names(hits[0], key) or not _is_plain_dict(value)):
        return [hits[0]._replace(key=key, whole=value)]
    if not hits and not (
        isinstance(value, Mapping) and value and key not in value and "results" not in value
    ):
        return []
    if any(_names(hit, key) for hit in hits):
        return [hit._replace(whole=value) if _names(hit, key) else hit for hit in hits]
    return [Item(key, value)]


def offered_skills(value: object) -> list[Item] | None:
    """A listing gives names, or records of name and description."""
    value = unwrapped(value)
    if value is None:
        return []
    if record := _record(value, SKILL_KEY, _DESCRIPTION):
        return [record]
    if isinstance(value, Mapping):
        return [Item(name, description) for name, description in value.items()]
    if isinstance(value, LISTS):
        return _all([Item(v) if isinstance(v, str) else _record(v, SKILL_KEY, _DESCRIPTION) for v in value])
    return None


def chosen_hits(value: Any) -> list[Item] | None:
    """What `items=` gave: any shape a search may return, any iterable, or (key, content) pairs."""
    if hasattr(value, "__next__") or isinstance(value, type({}.items())):
        value = list(value)
    if isinstance(value, list | tuple) and all(type(v) is tuple and len(v) == 2 for v in value):
        return [Item(key, content) for key, content in value]
    return search_hits(value)


def is_record(value: object, listing: bool = False) -> bool:
    """One hit, as opposed to a collection of them."""
    if listing:
        return _record(value, SKILL_KEY, _DESCRIPTION) is not None
    return (_mapping_record(value) if isinstance(value, Mapping) else _record(value)) is not None


def key_field(record: object, listing: bool) -> str | None:
    return _first_set(record, SKILL_KEY if listing else _KEY)


def content_field(record: object, listing: bool) -> str | None:
    return _first_set(record, _DESCRIPTION if listing else CONTENT)


def unwrapped(value: object) -> object:
    if isinstance(value, Mapping) and isinstance(value.get("results"), list | tuple):
        return value["results"]
    return value


def _listed(values: Iterable[object]) -> list[Item] | None:
    return _all([Item(content=v) if isinstance(v, str) else _record(v) for v in values if v is not None])


def _mapping_record(value: Mapping[Any, Any]) -> Item | None:
    record = _record(value)
    if record and record.content is not UNSET and (record.key is not None or set(value) <= _BESIDE_CONTENT):
        return record
    return None


def _first_set(record: object, names: tuple[str, ...]) -> str | None:
    get = _getter(dict(record) if isinstance(record, sqlite3.Row) else record)
    return next((name for name in names if _field(get, (name,)) is not None), None)


def _record(value: object, keys: tuple[str, ...] = _KEY, contents: tuple[str, ...] = CONTENT) -> Item | None:
    if isinstance(value, sqlite3.Row):
        value = dict(value)
    get = value.get if type(value) is dict else _getter(value)
    key, content = _field(get, keys), _field(get, contents)
    if key is None and content is None:
        return None
    if (scope := get("scope")) is not None and not isinstance(scope, str | int):
        scope = None
    return Item(key, UNSET if content is None else content, scope, value)


def _getter(value: object) -> Callable[[str], object]:
    return value.get if isinstance(value, Mapping) else lambda name: getattr(value, name, None)


def _field(get: Callable[[str], object], names: tuple[str, ...]) -> object:
    for name in names:
        found = get(name)
        if found is not None and not callable(found):
            return found
    return None


def _all(items: list[Item | None]) -> list[Item] | None:
    known = list(filter(None, items))
    return known if len(known) == len(items) else None


def _names(hit: Item, key: object) -> bool:
    return hit.key is not None and str(hit.key) == str(key)


def _is_plain_dict(value: object) -> bool:
    record = _record(value)
    return isinstance(unwrapped(value), Mapping) and (record is None or record.content is UNSET)
