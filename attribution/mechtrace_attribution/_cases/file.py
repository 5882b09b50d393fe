"""Reads and writes the YAML of a case."""

import os
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from mechtrace._interface import READ_KINDS
from mechtrace_attribution import _yaml
from mechtrace_attribution._errors import MechtraceError

Case = dict[str, Any]

FORMAT = 1
PRIVATE = "holds the user's text and memories. mechtrace forget does not reach it"
_MAX_BYTES = 20 * 2**20
_TEXT, _MAYBE_TEXT = {"type": "string"}, {"type": ["string", "null"]}
_WORD = {"type": ["string", "number"]}


def _object(*required: str, **properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def _list(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


_HIT = _object(key=_MAYBE_TEXT, content=_MAYBE_TEXT, scope=_TEXT, is_record={"type": "boolean"})
_READ = _object(
    "kind", "hits", kind={"enum": sorted(READ_KINDS)}, source=_TEXT, key=_TEXT, query=_TEXT, hits=_list(_HIT)
)
_MESSAGE = {
    "type": "object",
    "required": ["role", "content"],
    "properties": {"role": _TEXT, "content": _MAYBE_TEXT},
}
_SCHEMA = _object(
    format={"enum": [FORMAT, str(FORMAT)]},
    run=_TEXT,
    scope=_TEXT,
    input=_TEXT,
    expect=_list({"anyOf": [_WORD, _list(_TEXT)]}),
    reject=_list(_WORD),
    grader=_TEXT,
    reads=_list(_READ),
    call={"type": "object", "required": ["messages"], "properties": {"messages": _list(_MESSAGE)}},
)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        """Text of several lines is written as it reads."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def text_of(case: Case) -> str:
    text = yaml.dump(
        {"format": FORMAT} | case, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110
    )
    return f"# A case for mechtrace replay. This file {PRIVATE}.\n{text}"


def save(path: Path, case: Case) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(
            path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            file.write(text_of(case))
    except OSError as error:
        raise MechtraceError(f"cannot write the case: {error}") from None


def load(path: Path) -> Case:
    case = _yaml.load(path, "case", _MAX_BYTES)
    if not case:
        raise MechtraceError(f"{path} is empty")
    if isinstance(case, dict):
        if isinstance(case.get("format"), int) and case["format"] > FORMAT:
            raise MechtraceError(f"{path} was saved by a newer mechtrace: upgrade it")
        case = {str(name).lower(): value for name, value in case.items() if value is not None}
        case |= {
            name: [case[name]] for name in ("expect", "reject") if not isinstance(case.get(name, []), list)
        }
    if problem := jsonschema.exceptions.best_match(
        jsonschema.Draft202012Validator(_SCHEMA).iter_errors(case)
    ):
        steps = [*problem.absolute_path]
        if problem.validator == "additionalProperties":
            steps.append(next(name for name in problem.instance if name not in problem.schema["properties"]))
        line = _node_at(_yaml.compose(path, "case", _MAX_BYTES), steps).start_mark.line if case else 0
        raise MechtraceError(f"{path}, line {line + 1}: {problem.message[-200:]}")
    for name in ("expect", "reject"):
        # A number is taken as it was typed, since YAML would read 007 as 7.
        typed = any(isinstance(one, int | float) for one in case.get(name, ()))
        node = _node_at(_yaml.compose(path, "case", _MAX_BYTES), [name]) if typed else None
        given = case.get(name, ()) if node is None else _as_typed(node)
        case[name] = tuple(tuple(one) if isinstance(one, list) else one for one in given if one)
    if not (case["expect"] or case["reject"] or case.get("grader")):
        raise MechtraceError(f"{path} does not say what a good answer is: give it expect, reject or grader")
    return dict(case)


def _as_typed(node: Any) -> list[Any]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [_as_typed(one) if isinstance(one, yaml.SequenceNode) else one.value for one in nodes]


def _node_at(node: Any, steps: Any) -> Any:
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            node = next((value for name, value in node.value if str(name.value).lower() == step), node)
        elif isinstance(node, yaml.SequenceNode):
            node = node.value[step]
    return node
