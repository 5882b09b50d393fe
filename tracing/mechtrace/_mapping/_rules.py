"""The mapping file, which says which of a user's own tools are reads and writes. See docs/mapping.md.

    tools = load(store / FILE_NAME)          # ValueError, ready to show, for any mistake
    tools.has("find_notes")                  # whether the file names a tool at all
    operation = tools.operation("find_notes", arguments, result)    # None if this call is not mapped

Arguments and results are parsed JSON, or text. Before the tool has run, leave the result out: the
kind, and every field that comes from the arguments, are known by then. `operation` never raises.

`operation.items` is what was written, deleted or returned. On a read, `[]` means that nothing was
found, and None that the hits could not be located. To filter a read, drop some of its items or
`_replace` their content, and `operation.result_with(items)` gives the result with only those in it.
"""

import ast
import contextlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mechtrace._capture import _hits
from mechtrace._capture._capture import UNSET
from mechtrace._capture._content import as_text, key_text
from mechtrace._conventions import READ_KINDS

FILE_NAME = "mapping.yaml"
MCP_PREFIX = "^mcp__.+?__"
_STRUCTURE = re.compile(r"""\s*(\{\s*["'}]|\[\s*([]"'{]|\[\s*[]"'{\d]|\d+\s*(,|]\s*$)))""")
_LONGEST_LITERAL = 1_000_000

Steps = tuple[str, ...]


class Place(NamedTuple):
    root: str  # "arguments", "result", or "item" for each hit or written item
    steps: Steps = ()


class MappedItem(NamedTuple):
    key: str | None
    content: Any  # None if it is not known
    scope: str | None = None
    position: int = 0


@dataclass(frozen=True)
class ToolRule:
    kind: str
    places: Mapping[str, Place]  # by field; a read's hits are under "items"
    when: Sequence[tuple[Place, Sequence[str]]] = ()
    source: str | None = None
    empty: str | None = None
    complete: bool = False
    clear: bool = False


@dataclass(frozen=True)
class Operation:
    kind: str
    key: str | None  # the one key that the call named, if it named one
    query: str | None
    scope: str | None
    source: str | None
    items: list[MappedItem] | None
    error: str | None  # why it failed, if its result says that it did
    complete: bool
    clear: bool
    _rule: ToolRule = field(repr=False)
    _result: Any = field(repr=False)

    @property
    def content(self) -> Any:
        """Of a call with exactly one item."""
        return self.items[0].content if self.items and len(self.items) == 1 else None

    @property
    def hits_at(self) -> Steps | None:
        """Where a read's hits are in its result; None for a read by key, whose result is the hit."""
        return self._rule.places["items"].steps if "items" in self._rule.places else None

    def result_with(self, kept: Iterable[MappedItem]) -> Any:
        """A copy of a read's result with only these of its items. JSON text stays text."""
        kept, found = list(kept), self.items or []
        if kept == found or not found:
            return self._result
        steps = self.hits_at or ()
        held = _at(self._result, steps)
        listed = None if self.hits_at is None else parsed(held)
        if isinstance(listed, list | tuple):
            new: Any = [self._hit_with(listed[item.position], item) for item in kept]
            return _put(self._result, steps, _dumped(new) if isinstance(held, str) else new)
        if kept:
            return _put(self._result, steps, self._hit_with(held, kept[0]))
        return self._rule.empty or _put(self._result, steps, "" if isinstance(held, str) else None)

    def _hit_with(self, hit: Any, item: MappedItem) -> Any:
        if self.items and item == self.items[item.position]:
            return hit
        if place := self._rule.places.get("content"):
            return _put(hit, place.steps, item.content)
        name = None if self.hits_at is None else _hits.content_field(hit, self.kind == "skill_list")
        return _put(hit, (name,) if name else (), item.content)


@dataclass(frozen=True)
class ToolMap:
    rules: Mapping[str, Sequence[ToolRule]] = field(default_factory=dict)

    def has(self, tool: str) -> bool:
        return bool(self._rules_of(tool))

    def operation(self, tool: str, arguments: Any, result: Any = UNSET) -> Operation | None:
        call = {"arguments": arguments, "result": result}
        for rule in self._rules_of(tool):
            if all(_name(_find(place, call)) in values for place, values in rule.when):
                return _operation(rule, call)
        return None

    def name_of(self, tool: str) -> str:
        """The name under which the file has this tool's rules, if it has any."""
        return tool if self.rules.get(tool) else re.sub(MCP_PREFIX, "", tool)

    def _rules_of(self, tool: str) -> Sequence[ToolRule]:
        return self.rules.get(self.name_of(tool), ())


def _operation(rule: ToolRule, call: dict[str, Any]) -> Operation:
    found = {name: _find(place, call) for name, place in rule.places.items() if place.root != "item"}
    key, error, query = _name(found.get("key")), _known(found.get("error")), _known(found.get("query"))
    if found.get("ok") is False:
        error = error or _known(call["result"])
    return Operation(
        kind=rule.kind,
        key=key,
        query=None if query is None else as_text(query),
        scope=_name(found.get("scope")),
        source=rule.source or _name(found.get("source")),
        items=_returned(rule, call, key) if rule.kind in READ_KINDS else _written(rule, call),
        error=as_text(error) if error else None,
        complete=rule.complete,
        clear=rule.clear,
        _rule=rule,
        _result=call["result"],
    )


def _written(rule: ToolRule, call: dict[str, Any]) -> list[MappedItem] | None:
    given = parsed(_find(rule.places["items"], call)) if "items" in rule.places else [UNSET]
    if rule.clear or not isinstance(given, list | tuple):
        return None
    return [_item(rule, call | {"item": one}, position) for position, one in enumerate(given)]


def _returned(rule: ToolRule, call: dict[str, Any], key: str | None) -> list[MappedItem] | None:
    result = call["result"]
    if rule.empty and isinstance(result, str) and result.strip().startswith(rule.empty):
        return []
    if "items" not in rule.places:
        content = _find(rule.places.get("content", Place("result")), call | {"item": result})
        if result is None or content is None or content == "":
            return []
        scope = _item(rule, call | {"item": result}, 0).scope
        return None if content is UNSET else [MappedItem(key, content, scope)]
    held = _find(rule.places["items"], call)
    if held == "":
        return []
    hits = parsed(held)
    if not isinstance(hits, list | tuple):
        is_bare_text = isinstance(hits, str) and rule.kind != "skill_list"
        if not (is_bare_text or isinstance(hits, Mapping)):
            return None
        hits = [hits]
    items = [_item(rule, call | {"item": hit}, position) for position, hit in enumerate(hits)]
    unfound = any(item.content is None and item.key in (None, key) for item in items)
    return None if unfound else items


def _item(rule: ToolRule, call: dict[str, Any], position: int) -> MappedItem:
    one, places = call["item"], rule.places
    found = {name: _find(places[name], call) for name in ("key", "content", "scope") if name in places}
    if not any(places[name].root == "item" for name in ("key", "content") if name in places):
        found = _usual_fields(one, rule.kind) | found
    of_item = "scope" in places and places["scope"].root == "item"
    scope = _name(found["scope"]) if of_item else None
    return MappedItem(_name(found.get("key")), _known(found.get("content")), scope, position)


def _usual_fields(one: Any, kind: str) -> dict[str, Any]:
    listing = kind == "skill_list"
    if isinstance(one, Mapping):
        return {
            "key": one.get(_hits.key_field(one, listing)),
            "content": one.get(_hits.content_field(one, listing)),
        }
    if isinstance(one, str | int):
        return {"key" if listing or kind.endswith("delete") else "content": one}
    return {}


def _known(value: Any) -> Any:
    return None if value is UNSET else value


def _name(value: Any) -> str | None:
    return None if _known(value) is None or value == "" else key_text(value)


def _find(place: Place, call: Mapping[str, Any]) -> Any:
    return _at(call[place.root], place.steps)


def _at(value: Any, steps: Steps) -> Any:
    """A path leads on through JSON text, and a number in it is a place in a list."""
    for step in steps:
        value = parsed(value)
        if isinstance(value, Mapping):
            value = value.get(step, UNSET)
        elif isinstance(value, list | tuple) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return UNSET
    return value


def _put(value: Any, steps: Steps, new: Any) -> Any:
    if not steps:
        return new
    held = parsed(value)
    changed: Any
    if isinstance(held, Mapping):
        changed = {**held, steps[0]: _put(held.get(steps[0]), steps[1:], new)}
    elif isinstance(held, list | tuple):
        changed = [_put(old, steps[1:], new) if str(n) == steps[0] else old for n, old in enumerate(held)]
    else:
        return value
    return _dumped(changed) if isinstance(value, str) else changed


def parsed(value: Any) -> Any:
    """The object or list that text spells, in JSON or as Python prints it; UNSET if it is cut short."""
    if not isinstance(value, str) or not _STRUCTURE.match(value):
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value)
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if len(value) <= _LONGEST_LITERAL:
            return ast.literal_eval(value.strip())
    return UNSET


def _dumped(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
