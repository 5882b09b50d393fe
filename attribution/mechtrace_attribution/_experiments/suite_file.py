"""What a suite file may hold. Every value is taken as it was typed, so `no` and `007` stay what they are."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator
from yaml import MappingNode, Node, SequenceNode

from mechtrace._interface import CHANNELS, validation
from mechtrace_attribution._errors import MechtraceError

MAX_DEPTH = 20
_CUT_SHORT = re.compile(r" #\w")


def _text(node: Node, field: str | None) -> str:
    text = validation.text(node, f"{field} must be text, and not empty. Put quotes around text that has a #")
    end = node.end_mark
    if not getattr(node, "style", None) and _CUT_SHORT.match(end.buffer or "", end.pointer or 0):
        raise validation.Mistake(node, f"YAML ends the {field} at the #. Put quotes around it")
    return text


def _list(node: Node, info: ValidationInfo) -> list[Node]:
    if not isinstance(node, SequenceNode) or not node.value:
        raise validation.Mistake(node, f"`{info.field_name}` must be a list with something in it")
    return list(node.value)


def _one_or_more(node: Node, info: ValidationInfo) -> list[Node]:
    return _list(node, info) if isinstance(node, SequenceNode) else [node]


def _one_of(*choices: str) -> AfterValidator:
    def choice(text: str, info: ValidationInfo) -> str:
        if text.strip().lower() not in choices:
            raise ValueError(f"{info.field_name} must be one of {', '.join(choices)}, not {text!r}")
        return text.strip().lower()

    return AfterValidator(choice)


def _count(node: Node) -> int:
    if not (text := _text(node, "min_writes")).isdecimal() or len(text) > 6:
        raise ValueError(f"min_writes must be a whole number, not {text!r}")
    return int(text)


def _tool_names(node: Node, info: ValidationInfo) -> tuple[str, ...]:
    texts = (_text(one, info.field_name) for one in _one_or_more(node, info))
    return tuple(" ".join(texts).replace(",", " ").split())


def _phrases(node: Node, info: ValidationInfo) -> tuple[str | tuple[str, ...], ...]:
    for first, second in itertools.pairwise(entries := validation.one_or_more(node)):
        touching = second.start_mark.index == first.end_mark.index + 1 and not getattr(first, "style", 1)
        if touching and re.fullmatch(r".*\d \d{3}", f"{first.value} {second.value}"):
            raise validation.Mistake(
                first, f"{first.value},{second.value} is two entries. Put quotes around it"
            )
    return tuple(
        tuple(_text(one, info.field_name) for one in _list(entry, info))
        if isinstance(entry, SequenceNode)
        else _text(entry, info.field_name)
        for entry in entries
    )


def _arguments(node: Node, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise validation.Mistake(node, f"`arguments` is nested over the limit of {MAX_DEPTH} levels")
    if isinstance(node, MappingNode):
        return {_text(key, "an argument's name"): _arguments(one, depth + 1) for key, one in node.value}
    if not depth:
        raise ValueError("`arguments` is like {city: Oslo}")
    if isinstance(node, SequenceNode):
        return [_arguments(one, depth + 1) for one in node.value]
    if not node.value and not getattr(node, "style", None):
        raise validation.Mistake(node, "an argument has no value. Put quotes around text that has a comma")
    return _text(node, "argument") if node.value.strip() else ""


_Text = Annotated[str, PlainValidator(lambda node, info: _text(node, info.field_name))]
_Name = Annotated[_Text, AfterValidator(lambda text: text.strip())]
_ToolNames = Annotated[tuple[str, ...], PlainValidator(_tool_names)]
_Phrases = Annotated[tuple[str | tuple[str, ...], ...], PlainValidator(_phrases)]


class _Model(validation.Model):
    no_value_hint = ". Put quotes around text that has a comma"

    @classmethod
    def fields_in(cls, node: Node) -> dict[str, Node]:
        """With those that `<<` merges in."""
        if not isinstance(node, MappingNode):
            return super().fields_in(node)
        merges = [cls.fields_in(value) for key, value in node.value if key.value == "<<"]
        own = MappingNode(node.tag, [pair for pair in node.value if pair[0].value != "<<"])
        return (merges[-1] if merges else {}) | super().fields_in(own)


class _Rungs(_Model):
    domain: _ToolNames = ()
    task: _ToolNames = ()
    current: _ToolNames = ()
    reference: _ToolNames = ()


def _rungs(node: Node) -> dict[str, tuple[str, ...]]:
    if not isinstance(node, MappingNode):
        raise ValueError(
            f"`tools` is like {{domain: [a, b], task: [a]}}, with any of {', '.join(_Rungs.known())}"
        )
    rungs = validation.validate(_Rungs, node)
    return {rung: getattr(rungs, rung) for rung in rungs.given}


_Tools = Annotated[dict[str, tuple[str, ...]], PlainValidator(_rungs)]


class _Call(_Model):
    shorthand = "tool"

    tool: _Name
    arguments: Annotated[dict[str, Any], PlainValidator(lambda node: _arguments(node))] = Field({})


class _Episode(_Model):
    stage: Annotated[_Text, _one_of("learn", "update", "eval")] = "eval"
    prompt: _Text
    expect: _Phrases = ()
    reject: _Phrases = ()
    distance: Annotated[_Text, _one_of("near", "far")] | None = None
    call: Annotated[validation.Many[_Call], BeforeValidator(_one_or_more)] = ()
    tools: _Tools = Field({})

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo[Any]) -> Self:
        if "stage" not in self.given and not info.context["for_tools"]:
            raise ValueError("`stage` is missing")
        if self.stage == "eval" and not (
            self.expect or self.reject or self.call or info.context["has_grader"]
        ):
            raise ValueError("an eval needs `expect` or `reject`, or a `call`, unless a grader is given")
        if self.stage != "eval" and (self.reject or self.distance or self.call or "tools" in self.given):
            raise ValueError("only an eval has `reject`, `distance`, `call` and `tools`")
        return self


class _Family(_Model):
    name: _Name
    capability: Annotated[_Text, _one_of("memory", "procedure", "retrieval", "update")] = ""
    channel: Annotated[_Text, _one_of(*CHANNELS)] = ""
    tools: _Tools = Field({})
    episodes: Annotated[validation.Many[_Episode], BeforeValidator(_list)]
    min_writes: Annotated[int, PlainValidator(_count)] = 0
    description: Any = None

    @model_validator(mode="before")
    @classmethod
    def _check_purpose(cls, node: Node, info: ValidationInfo[Any]) -> Node:
        """Ahead of the episodes, since a suite for the tool arms lacks their stages too."""
        for field in () if info.context["for_tools"] else ("capability", "channel"):
            if field not in cls.fields_in(node):
                raise ValueError(f"`{field}` is missing. Only --arms drift and --arms ladder do without it")
        return node

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo[Any]) -> Self:
        if all(episode.stage != "eval" for episode in self.episodes):
            raise ValueError("it has no episode with `stage: eval`")
        if self.name in info.context["names"]:
            raise ValueError("an earlier family has this name")
        info.context["names"].add(self.name)
        return self


class _Suite(_Model):
    families: Annotated[validation.Many[_Family], BeforeValidator(_list)]
    name: Any = None
    description: Any = None


def read(path: Path, root: Node, has_grader: bool, for_tools: bool) -> _Suite:
    try:
        return validation.validate(_Suite, root, has_grader=has_grader, for_tools=for_tools, names=set())
    except validation.Mistake as error:
        place = ""
        match error.path:
            case ("families", int(family), "episodes", int(episode), *_):
                place = f"family {_name_or_number(root, family)!r}, episode {episode + 1}: "
            case ("families", int(family), *_):
                place = f"family {_name_or_number(root, family)!r}: "
        raise MechtraceError(f"{path}, line {error.line}: {place}{error}") from None


def _name_or_number(root: Node, index: int) -> str | int:
    family = _Suite.fields_in(root)["families"].value[index]
    pairs = family.value if isinstance(family, MappingNode) else ()
    return next((one.value for key, one in pairs if key.value == "name" and one.id == "scalar"), index + 1)
