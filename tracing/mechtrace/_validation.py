"""Checks YAML against pydantic models, and says on which line it is wrong.

Validators are given YAML nodes, which know their lines and keep values as they were typed. An alias is
expanded only as far as a model reads it. This module is slow to import, so import it when a file is read.
"""

import difflib
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, FailFast, ValidationError, model_validator
from yaml import MappingNode, Node, ScalarNode, SequenceNode

_T = TypeVar("_T")
_M = TypeVar("_M", bound="Model")


class Mistake(ValueError):
    """A validator raises this for a node other than its own. For its own, a ValueError will do."""

    def __init__(self, node: Node, problem: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(problem)
        self.node, self.line, self.path = node, node.start_mark.line + 1, path


class Model(BaseModel):
    """A YAML mapping with known fields, whose names may be in any case."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    shorthand: ClassVar[str] = ""  # the field that a value other than a mapping stands for
    no_value_hint: ClassVar[str] = ""  # for an unknown field with no value, which a stray comma makes

    node: Node
    given: dict[str, Node]

    @model_validator(mode="before")
    @classmethod
    def _unpack(cls, node: Node) -> dict[str, Any]:
        short = cls.shorthand and not isinstance(node, MappingNode)
        given = {cls.shorthand: node} if short else cls.fields_in(node)
        return {**given, "node": node, "given": given}

    @classmethod
    def known(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in ("node", "given")]

    @classmethod
    def fields_in(cls, node: Node) -> dict[str, Node]:
        known = cls.known()
        if not isinstance(node, MappingNode):
            raise Mistake(node, f"expected the fields {', '.join(known)}")
        given: dict[str, Node] = {}
        for key, value in node.value:
            if (name := text(key, "expected a field's name").strip().lower()) not in known:
                hint = did_you_mean(name, known) or f"; known are {', '.join(known)}"
                hint += cls.no_value_hint if value.value == "" else ""
                raise Mistake(key, f"unknown field {key.value!r}{hint}")
            if given.setdefault(name, value) is not value:
                raise Mistake(key, f"{name!r} is given twice")
        return given


def validate(model: type[_M], node: Node, **context: Any) -> _M:
    """Raises the first problem that pydantic finds, as a Mistake."""
    try:
        return model.model_validate(node, context=context)
    except ValidationError as error:
        first = error.errors()[0]
    if first["type"] == "missing":
        raise Mistake(first["input"]["node"], f"`{first['loc'][-1]}` is missing", first["loc"])
    cause = first["ctx"]["error"]
    raise Mistake(cause.node if isinstance(cause, Mistake) else first["input"], str(cause), first["loc"])


def text(node: Node, problem: str) -> str:
    if not isinstance(node, ScalarNode) or not node.value.strip():
        raise Mistake(node, problem)
    return str(node.value)


def entries(node: Node, problem: str, name_of: Callable[[Node], str]) -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        raise Mistake(node, problem)
    found: dict[str, Node] = {}
    for key, value in node.value:
        if (name := name_of(key)) in found:
            raise Mistake(key, f"{name!r} is given twice")
        found[name] = value
    return found


def one_or_more(node: Node) -> list[Node]:
    return node.value if isinstance(node, SequenceNode) else [node]


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    folded = {one.casefold(): one for one in sorted(known)}
    close = difflib.get_close_matches(name[:100].casefold(), folded, 1, cutoff)
    return f"; did you mean {folded[close[0]]!r}?" if close else ""


# Only the first problem is shown, and a large file may have a million.
Many = Annotated[tuple[_T, ...], FailFast()]
