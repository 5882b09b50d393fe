"""Reads a mapping file into rules, and says on which line it is wrong."""

import difflib
import functools
from collections.abc import Collection
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from mechtrace._capture._content import well_formed
from mechtrace._conventions import READ_KINDS, WRITE_KINDS
from mechtrace._mapping._rules import Place, ToolRule

MAX_BYTES = 100_000
MAX_RULES = 1000
MAX_VALUES = 100
# With these, no alias can make much of a small file.
MAX_TEXT = 1000
MAX_STEPS = 30
_EXAMPLE = "{kind: memory_write, key: title, content: body}"
_KINDS = sorted(READ_KINDS | WRITE_KINDS)
_COMMON = ("kind", "when", "key", "scope", "source", "error", "ok")
_OF_READS = (*_COMMON, "query", "hits", "content", "empty", "complete")
_FIELDS = {
    **dict.fromkeys(READ_KINDS, _OF_READS),
    "memory_write": (*_COMMON, "items", "content"),
    "skill_write": (*_COMMON, "items", "content"),
    "memory_delete": (*_COMMON, "items", "clear"),
    "skill_delete": (*_COMMON, "items"),
}
_ROOTS = {"arguments": "arguments", "result": "result", "hit": "item", "item": "item"}


class _Mistake(Exception):
    def __init__(self, node: Node, message: str) -> None:
        super().__init__(f"{node.start_mark.line + 1}: {message}")


def read_rules(path: Path) -> dict[str, list[ToolRule]]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"{path}: a mapping file may have at most {MAX_BYTES:,} bytes")
        return _rules_in(data)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except _Mistake as error:
        raise ValueError(f"{path}:{error}") from None
    except yaml.MarkedYAMLError as error:
        unclosed = "flow" in (error.context or "") or "quoted" in (error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        raise ValueError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ValueError(f"{path}: this is not UTF-8 text, or it has control characters") from None
    except RecursionError:
        raise ValueError(f"{path}: this is nested too deeply to be a mapping file") from None


@functools.lru_cache(maxsize=4)  # an open store looks at its file on every call
def _rules_in(data: bytes) -> dict[str, list[ToolRule]]:
    try:
        document = yaml.compose(data, yaml.BaseLoader)
    except (ValueError, OverflowError):
        raise yaml.MarkedYAMLError(problem="a \\U escape or a number is out of range") from None
    if document is None:
        return {}
    tools = _pairs(document, "the file starts with 'tools:'", ("tools",)).get("tools")
    if tools is None or tools.value == "":
        return {}
    rules, count = {}, 0
    for name, node in _pairs(tools, f"'tools' holds lines such as save_note: {_EXAMPLE}").items():
        nodes = node.value if isinstance(node, SequenceNode) else [node]
        if (count := count + len(nodes)) > MAX_RULES:
            raise _Mistake(node, f"a mapping file may have at most {MAX_RULES:,} rules")
        rules[name] = [_rule(name, one) for one in nodes]
        for earlier, later in zip(rules[name], nodes[1:], strict=False):
            if not earlier.when:
                raise _Mistake(later, f"this rule of {name} can never apply: the one before has no 'when'")
    return rules


def _rule(tool: str, node: Node) -> ToolRule:
    shape = f"{tool} needs a rule such as {_EXAMPLE}"
    given = _pairs(node, shape, sorted({name for names in _FIELDS.values() for name in names}))
    if "kind" not in given:
        raise _Mistake(node, f"{tool} needs a kind: {', '.join(_KINDS)}")
    kind = _one_of(given["kind"], _KINDS, "a kind")
    _pairs(node, shape, _FIELDS[kind], f"a field of a {kind}")
    complete, clear = (
        name in given and _text(given[name]).lower() in ("true", "yes") for name in ("complete", "clear")
    )
    for name in given.keys() & {"complete", "clear"}:
        if _text(given[name]).lower() not in ("true", "yes", "false", "no"):
            raise _Mistake(given[name], f"{name} is true or false")
    places = _places(kind, given)
    if kind in WRITE_KINDS and clear == bool(places.keys() & {"key", "content", "items"}):
        needs = "content or a key" if kind.endswith("write") else "a key"
        raise _Mistake(node, f"{tool} needs {needs}" + (", or else clear: true" * (kind == "memory_delete")))
    source = _text(given["source"]) if "source" in given and "source" not in places else None
    empty = _text(given["empty"]) if "empty" in given else None
    return ToolRule(kind, places, _conditions(given.get("when")), source, empty, complete, clear)


def _places(kind: str, given: dict[str, Node]) -> dict[str, Place]:
    """A bare name is looked for where that field of that kind of call would be."""
    reads = kind in READ_KINDS
    by_key = "key" in given and not given.keys() & {"hits", "query", "complete"} and kind != "skill_list"
    several = not by_key if reads else "items" in given
    homes = {
        **dict.fromkeys(("query", "scope", "items"), "arguments"),
        **dict.fromkeys(("hits", "error", "ok"), "result"),
        "key": "item" if several else "arguments",
        "content": "item" if several or reads else "arguments",
    }
    if "source" in given and _text(given["source"]).startswith(("arguments.", "result.")):
        homes["source"] = "arguments"
    places = {name: _place(given[name], home) for name, home in homes.items() if name in given}
    for name, place in places.items():
        if place.root == "item" and homes[name] != "item" and not (name == "scope" and reads):
            raise _Mistake(given[name], f"{name} cannot come from a hit or item here")
        if reads and name in ("hits", "content") and place.root == "arguments":
            raise _Mistake(given[name], f"a read gives its {name} in its result, not in its arguments")
        if reads and several and name == "content" and place.root == "result":
            raise _Mistake(given[name], "content is a field of each hit; 'hits' says where those are")
    if reads and several:
        places["items"] = places.pop("hits", Place("result"))
    return places


def _place(node: Node, home: str) -> Place:
    steps = _text(node).split(".")
    if not all(steps) or any(mark in node.value for mark in "[]*") or steps[0] == "$":
        raise _Mistake(node, f"{node.value!r} is not a name, or a path such as result.notes.0.body")
    if len(steps) > MAX_STEPS:
        raise _Mistake(node, f"a path may have at most {MAX_STEPS} steps")
    return Place(_ROOTS[steps[0]], tuple(steps[1:])) if steps[0] in _ROOTS else Place(home, tuple(steps))


def _conditions(node: Node | None) -> list[tuple[Place, list[str]]]:
    if node is None:
        return []
    _pairs(node, "'when' names arguments and their values, such as {action: add}")
    conditions, count = [], 0
    for name, value in node.value:
        place, values = _place(name, "arguments"), value.value if isinstance(value, SequenceNode) else [value]
        if place.root != "arguments":
            raise _Mistake(name, "'when' can only look at the arguments")
        if (count := count + (len(values) or 1)) > MAX_VALUES:
            raise _Mistake(value, f"'when' may have at most {MAX_VALUES} values")
        conditions.append((place, [_text(one) for one in values]))
    return conditions


def _pairs(node: Node, shape: str, known: Collection[str] = (), what: str = "a field") -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        raise _Mistake(node, shape)
    pairs: dict[str, Node] = {}
    for key, value in node.value:
        name = _one_of(key, known, what) if known else _text(key)
        if name in pairs:
            raise _Mistake(key, f"{name!r} is given twice")
        pairs[name] = value
    return pairs


def _one_of(node: Node, known: Collection[str], what: str) -> str:
    if (name := _text(node)) in known:
        return name
    close = difflib.get_close_matches(name.lower(), known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
    raise _Mistake(node, f"{name!r} is not {what}: {'put a space after the colon' if ':' in name else hint}")


def _text(node: Node) -> str:
    if not isinstance(node, ScalarNode) or not node.value.strip():
        raise _Mistake(node, "one name or value is needed here")
    if len(node.value) > MAX_TEXT:
        raise _Mistake(node, f"a name or value may have at most {MAX_TEXT:,} characters")
    return well_formed(node.value.strip())
