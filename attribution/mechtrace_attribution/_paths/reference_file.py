"""What a reference file may hold. Names are taken as typed, so `no` and `007` stay what they are."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, PlainValidator, ValidationInfo, field_validator
from yaml import MappingNode, Node, SafeLoader, ScalarNode

from mechtrace._interface import validation
from mechtrace_attribution._errors import MechtraceError

_NUMBER = re.compile(r"(\d{1,15}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)
_T = TypeVar("_T")


def _name(node: Node) -> str:
    return validation.text(node, "expected a name").strip()


def _names(node: Node) -> list[Node]:
    if node.tag.endswith(":null"):
        return []
    if isinstance(node, ScalarNode) and "," in node.value and not node.style:
        raise ValueError(f"put brackets around a list: [{node.value}]")
    if isinstance(node, MappingNode):
        raise ValueError("expected a list of names, such as [find, refund]")
    return validation.one_or_more(node)


def _by_name(node: Node, info: ValidationInfo) -> list[tuple[str, Node]]:
    shape = f"`{info.field_name}` must have one `name: ...` on each line, with no dash before it"
    return [] if node.tag.endswith(":null") else list(validation.entries(node, shape, _name).items())


def _among(what: str, problem: str) -> AfterValidator:
    def known(name: str, info: ValidationInfo[Any]) -> str:
        if name not in info.context[what]:
            raise ValueError(f"{problem} {name!r}{validation.did_you_mean(name, info.context[what], 0.7)}")
        return name

    return AfterValidator(known)


def _cost(node: Node) -> Decimal:
    if not isinstance(node, ScalarNode) or not _NUMBER.fullmatch(node.value.strip()):
        given = f", not {node.value!r}" if isinstance(node, ScalarNode) else ""
        raise ValueError(f"a cost is a number that is not negative, such as 2 or 0.5{given}")
    return Decimal(node.value.strip())


def _flag(node: Node) -> bool:
    if (flag := SafeLoader.bool_values.get(_name(node).lower())) is None:
        raise ValueError(f"all_or_nothing is true or false, not {node.value!r}")
    return flag


_Name = Annotated[str, PlainValidator(_name)]
_Names = Annotated[validation.Many[_T], BeforeValidator(_names)]
# As pairs, since a dict cannot stop at its first problem before pydantic 2.14.
_ByName = Annotated[validation.Many[tuple[str, _T]], BeforeValidator(_by_name)]


class _Model(validation.Model):
    no_value_hint = ". Put brackets around a list, and write a decimal with a point"


class _Tool(_Model):
    shorthand = "steps"

    steps: _Names[_Name] = ()
    cost: Annotated[Decimal | None, PlainValidator(_cost)] = None
    all_or_nothing: Annotated[bool, PlainValidator(_flag)] = False


class _File(_Model):
    tools: _ByName[_Tool]
    tasks: _ByName[_Names[Annotated[_Name, _among("steps", "no tool does the step")]]] = ()
    catalogues: _ByName[_Names[Annotated[_Name, _among("tools", "`tools` does not have")]]] = ()

    @field_validator("tools")
    @classmethod
    def _note_names(cls, tools: _ByName[_Tool], info: ValidationInfo[Any]) -> _ByName[_Tool]:
        info.context.update(tools=dict(tools), steps={step for _, tool in tools for step in tool.steps})
        return tools


def read(path: Path, root: Node) -> _File:
    try:
        return validation.validate(_File, root, steps=(), tools=())
    except validation.Mistake as error:
        raise MechtraceError(f"{path}, line {error.line}: {error}") from None
