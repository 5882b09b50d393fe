"""Reads a mapping file into rules, and says on which line it is wrong."""

import difflib
import functools
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BeforeValidator, PlainValidator, ValidationInfo
from yaml import MappingNode, Node

from mechtrace._capture._content import well_formed
from mechtrace._conventions import READ_KINDS, WRITE_KINDS
from mechtrace._mapping._rules import Place, ToolRule
from mechtrace._validation import Many, Mistake, Model, entries, one_or_more, text, validate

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


def read_rules(path: Path) -> dict[str, list[ToolRule]]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"{path}: a mapping file may have at most {MAX_BYTES:,} bytes")
        return _rules_in(data)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except Mistake as error:
        raise ValueError(f"{path}:{error.line}: {error}") from None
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
    start = entries(document, "the file starts with 'tools:'", lambda key: _one_of(key, ["tools"], "a field"))
    if "tools" not in start or start["tools"].value == "":
        return {}
    rules, count = {}, 0
    shape = f"'tools' holds lines such as save_note: {_EXAMPLE}"
    for name, node in entries(start["tools"], shape, _text).items():
        nodes = one_or_more(node)
        if (count := count + len(nodes)) > MAX_RULES:
            raise Mistake(node, f"a mapping file may have at most {MAX_RULES:,} rules")
        rules[name] = [_tool_rule(name, one) for one in nodes]
        for earlier, later in zip(rules[name], nodes[1:], strict=False):
            if not earlier.when:
                raise Mistake(later, f"this rule of {name} can never apply: the one before has no 'when'")
    return rules


def _text(node: Node) -> str:
    if len(value := text(node, "one name or value is needed here")) > MAX_TEXT:
        raise Mistake(node, f"a name or value may have at most {MAX_TEXT:,} characters")
    return well_formed(value.strip())


def _one_of(node: Node, known: Collection[str], what: str) -> str:
    if (name := _text(node)) in known:
        return name
    close = difflib.get_close_matches(name.lower(), known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
    raise Mistake(node, f"{name!r} is not {what}: {'put a space after the colon' if ':' in name else hint}")


def _place(node: Node) -> Place:
    """The place of a bare name has no root yet."""
    steps = _text(node).split(".")
    if not all(steps) or any(mark in node.value for mark in "[]*") or steps[0] == "$":
        raise Mistake(node, f"{node.value!r} is not a name, or a path such as result.notes.0.body")
    if len(steps) > MAX_STEPS:
        raise Mistake(node, f"a path may have at most {MAX_STEPS} steps")
    return Place(_ROOTS[steps[0]], tuple(steps[1:])) if steps[0] in _ROOTS else Place("", tuple(steps))


def _argument(node: Node) -> Place:
    if (place := _place(node)).root not in ("", "arguments"):
        raise ValueError("'when' can only look at the arguments")
    return Place("arguments", place.steps)


def _conditions(node: Node) -> list[tuple[Node, Node]]:
    count, shape = 0, "'when' names arguments and their values, such as {action: add}"
    for value in entries(node, shape, _text).values():
        if (count := count + (len(one_or_more(value)) or 1)) > MAX_VALUES:
            raise Mistake(value, f"'when' may have at most {MAX_VALUES} values")
    return list(node.value)


def _flag(node: Node, info: ValidationInfo) -> bool:
    if (word := _text(node).lower()) not in ("true", "yes", "false", "no"):
        raise ValueError(f"{info.field_name} is true or false")
    return word in ("true", "yes")


_Text = Annotated[str, PlainValidator(_text)]
_Place = Annotated[Place | None, PlainValidator(_place)]
_Condition = tuple[
    Annotated[Place, PlainValidator(_argument)], Annotated[Many[_Text], BeforeValidator(one_or_more)]
]


class _Rule(Model):
    kind: _Text = ""
    when: Annotated[Many[_Condition], BeforeValidator(_conditions)] = ()
    query: _Place = None
    scope: _Place = None
    items: _Place = None
    hits: _Place = None
    error: _Place = None
    ok: _Place = None
    key: _Place = None
    content: _Place = None
    source: _Text | None = None
    empty: _Text | None = None
    complete: Annotated[bool, PlainValidator(_flag)] = False
    clear: Annotated[bool, PlainValidator(_flag)] = False

    @classmethod
    def fields_in(cls, node: Node) -> dict[str, Node]:
        """Which fields a rule may have depends on its kind."""
        known = sorted(cls.known())
        given = entries(node, "", lambda key: _one_of(key, known, "a field"))
        if "kind" in given:
            kind = _one_of(given["kind"], _KINDS, "a kind")
            for key, _ in node.value:
                _one_of(key, _FIELDS[kind], f"a field of a {kind}")
        return given


def _tool_rule(tool: str, node: Node) -> ToolRule:
    if not isinstance(node, MappingNode):
        raise Mistake(node, f"{tool} needs a rule such as {_EXAMPLE}")
    rule = validate(_Rule, node)
    if not (kind := rule.kind):
        raise Mistake(node, f"{tool} needs a kind: {', '.join(_KINDS)}")
    places = _places(rule)
    if kind in WRITE_KINDS and rule.clear == bool(rule.key or rule.content or rule.items):
        needs = "content or a key" if kind.endswith("write") else "a key"
        raise Mistake(node, f"{tool} needs {needs}" + (", or else clear: true" * (kind == "memory_delete")))
    source = None if "source" in places else rule.source
    return ToolRule(kind, places, rule.when, source, rule.empty, rule.complete, rule.clear)


def _places(rule: _Rule) -> dict[str, Place]:
    """A bare name is looked for where that field of that kind of call would be."""
    reads, given = rule.kind in READ_KINDS, rule.given
    by_key = rule.key and not given.keys() & {"hits", "query", "complete"} and rule.kind != "skill_list"
    several = not by_key if reads else "items" in given
    homes = {
        **dict.fromkeys(("query", "scope", "items"), "arguments"),
        **dict.fromkeys(("hits", "error", "ok"), "result"),
        "key": "item" if several else "arguments",
        "content": "item" if several or reads else "arguments",
    }
    typed = {name: getattr(rule, name) for name in homes if name in given}
    places = {name: Place(root or homes[name], steps) for name, (root, steps) in typed.items()}
    if rule.source and rule.source.startswith(("arguments.", "result.")):
        places["source"] = _place(given["source"])
    for name, place in places.items():
        if place.root == "item" and homes[name] != "item" and not (name == "scope" and reads):
            raise Mistake(given[name], f"{name} cannot come from a hit or item here")
        if reads and name in ("hits", "content") and place.root == "arguments":
            raise Mistake(given[name], f"a read gives its {name} in its result, not in its arguments")
        if reads and several and name == "content" and place.root == "result":
            raise Mistake(given[name], "content is a field of each hit; 'hits' says where those are")
    if reads and several:
        places["items"] = places.pop("hits", Place("result"))
    return places
