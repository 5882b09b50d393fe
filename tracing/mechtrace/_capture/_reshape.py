"""Gives a copy of what a read returned, in the same shape, with some hits dropped or changed.

`edits` has an entry for each hit, in order: KEEP, DROP, or new content. The original is never changed:
it may be the store's own object.
"""

import copy
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

from mechtrace._capture import _hits
from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import as_text

_MAX_DEPTH = 5


class Edit(Enum):
    KEEP = 1
    DROP = 2


KEEP, DROP = Edit.KEEP, Edit.DROP


def known_shape(value: Any, edits: Sequence[Any], *, listing: bool = False) -> Any:
    """For the shapes that `_hits.search_hits` knows, or with `listing`, `_hits.offered_skills`."""
    if (inner := _hits.unwrapped(value)) is not value:
        return with_field(value, "results", known_shape(inner, edits, listing=listing))
    if isinstance(value, _hits.LISTS) and not _hits.is_record(value, listing):
        present = [element for element in value if element is not None]
        pairs = zip(present, edits, strict=True)
        return same_kind(value, [_element(one, edit, listing) for one, edit in pairs if edit is not DROP])
    if isinstance(value, Mapping) and not _hits.is_record(value, listing):
        names = [name for name, content in value.items() if listing or content is not None]
        changed = _mutable(value)
        for name, edit in zip(names, edits, strict=True):
            if edit is DROP:
                del changed[name]
            elif edit is not KEEP:
                changed[name] = edit
        return changed
    if edits[0] is DROP:
        return "" if isinstance(value, str) else None
    return _element(value, edits[0], listing)


def own_shape(
    value: Any, hits: Sequence[Item], edits: Sequence[Any], find: Callable[[Any], list[Item] | None]
) -> Any:
    """For a shape that only `items=` can read. Tries likely copies until `find` sees the wanted hits."""
    pairs = list(zip(hits, edits, strict=True))
    wanted = [as_text(hit.content if edit is KEEP else edit) for hit, edit in pairs if edit is not DROP]
    swaps = {as_text(hit.content): edit for hit, edit in pairs if not isinstance(edit, Edit)}
    for candidate in _without(value, pairs, find):
        try:
            changed = _swapped(candidate, swaps, _MAX_DEPTH) if swaps else candidate
            if [as_text(hit.content) for hit in find(changed) or []] == wanted and find(changed) is not None:
                return changed
        except Exception:
            continue
    raise TypeError(f"cannot take hits out of a {type(value).__name__}")


def same_kind(original: Any, elements: list[Any]) -> Any:
    return type(original)(elements) if type(original) in (tuple, set, frozenset) else elements


def with_field(record: Any, name: Any, value: Any) -> Any:
    if isinstance(record, Mapping | sqlite3.Row):
        changed = _mutable(record)
        changed[name] = value
    elif hasattr(record, "_replace"):
        changed = record._replace(**{name: value})
    else:
        changed = copy.copy(record)
        object.__setattr__(changed, name, value)  # it may be frozen
    return changed


def _mutable(mapping: Any) -> Any:
    return copy.copy(mapping) if isinstance(mapping, dict) else dict(mapping)


def _element(element: Any, edit: Any, listing: bool) -> Any:
    if edit is KEEP:
        return element
    if isinstance(element, str):
        return element if listing else edit  # a listing of bare names has no description to change
    name = _hits.content_field(element, listing)
    return element if name is None else with_field(element, name, edit)


def _without(
    value: Any, pairs: list[tuple[Item, Any]], find: Callable[[Any], list[Item] | None]
) -> Iterator[Any]:
    kept = [edit is not DROP for _, edit in pairs]
    if all(kept):
        yield value
        return
    for depth in range(_MAX_DEPTH):
        yield _thinned(value, kept, depth)
    if isinstance(value, list | tuple):  # `items=` passes over some elements
        dropped = {as_text(hit.content) for hit, edit in pairs if edit is DROP}
        held = [{as_text(hit.content) for hit in find(same_kind(value, [one])) or []} for one in value]
        yield same_kind(value, [one for one, own in zip(value, held, strict=True) if not own & dropped])
    if not any(kept):
        yield None


def _thinned(value: Any, kept: list[bool], depth: int) -> Any:
    """Drops by position from each collection at this depth that has one element for each hit."""
    if depth:
        return _mapped(value, lambda child: _thinned(child, kept, depth - 1))
    if isinstance(value, list | tuple) and len(value) == len(kept):
        return same_kind(value, [element for element, keep in zip(value, kept, strict=True) if keep])
    if isinstance(value, Mapping) and len(value) == len(kept):
        return {name: value[name] for name, keep in zip(value, kept, strict=True) if keep}
    return value


def _swapped(value: Any, swaps: dict[str | None, Any], depth: int) -> Any:
    new = swaps.get(as_text(value), UNSET)
    if new is not UNSET or not depth:
        return value if new is UNSET else new
    return _mapped(value, lambda child: _swapped(child, swaps, depth - 1))


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple | sqlite3.Row) and not hasattr(value, "_asdict"):
        elements = [change(element) for element in value]
        if all(new is old for new, old in zip(elements, value, strict=True)):
            return value
        return elements if isinstance(value, list) else tuple(elements)
    named = value._asdict() if hasattr(value, "_asdict") else getattr(value, "__dict__", {})
    for name, old in list((value if isinstance(value, Mapping) else named).items()):
        if (new := change(old)) is not old:
            value = with_field(value, name, new)
    return value
