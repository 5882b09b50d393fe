"""Reads a suite. Every value is taken as the text that was typed, so `no` and `007` stay what they are."""

import dataclasses
import difflib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from mechtrace._interface import CHANNELS, Calls
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._yaml import compose

CAPABILITIES = ("memory", "procedure", "retrieval", "update")
RUNGS = ("domain", "task", "current", "reference")
MAX_DEPTH = 20
MAX_BYTES = 2 * 2**20
_CUT_SHORT = re.compile(r" #\w")

Phrase = str | tuple[str, ...]  # a tuple lists alternatives


@dataclass(frozen=True)
class SuiteStep:
    """One episode of a family, as the suite gives it."""

    name: str  # family/number
    stage: str
    prompt: str
    expect: tuple[Phrase, ...] = ()
    reject: tuple[str, ...] = ()
    distance: str | None = None
    calls: Calls = ()
    tools: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)  # by rung of the ladder


@dataclass(frozen=True)
class Family:
    name: str
    capability: str
    channel: str
    steps: tuple[SuiteStep, ...]
    min_writes: int = 0

    @property
    def lessons(self) -> list[SuiteStep]:
        return [step for step in self.steps if step.stage != "eval"]

    @property
    def evals(self) -> list[SuiteStep]:
        return [step for step in self.steps if step.stage == "eval"]


def load(path: Path, *, has_grader: bool, for_tools: bool = False) -> list[Family]:
    root = compose(path, "suite", MAX_BYTES)
    if root is None:
        raise MechtraceError(f"{path} is empty. A suite starts with `families:`")
    return _Reader(path, has_grader, for_tools).families(root)


def chosen(families: list[Family], names: Iterable[str] | None) -> list[Family]:
    """Those with one of these names or capabilities."""
    wanted = [names] if isinstance(names, str) else list(names or ())
    known = [name for family in families for name in (family.name, family.capability) if name]
    for name in wanted:
        if name not in known:
            raise MechtraceError(
                f"the suite has no family or capability {name!r}{_did_you_mean(name, known)}"
            )
    return [f for f in families if not wanted or f.name in wanted or f.capability in wanted]


class _Reader:
    def __init__(self, path: Path, has_grader: bool, for_tools: bool) -> None:
        self._path, self._has_grader, self._for_tools = path, has_grader, for_tools
        self._place = ""

    def families(self, root: yaml.Node) -> list[Family]:
        fields = self._fields(root, ("families",), ("name", "description"))
        families: dict[str, Family] = {}
        for number, node in enumerate(self._list(fields["families"], "families"), 1):
            self._place = f"family {number}: "
            family = self._family(node)
            if families.setdefault(family.name, family) is not family:
                self._fail(node, "an earlier family has this name")
        return list(families.values())

    def _family(self, node: yaml.Node) -> Family:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == "name" and isinstance(value.value, str):
                    self._place = f"family {value.value!r}: "
        of_memory = {"capability": CAPABILITIES, "channel": CHANNELS}
        fields = self._fields(node, ("name", "episodes"), (*of_memory, "min_writes", "tools", "description"))
        if not self._for_tools and (missing := [field for field in of_memory if field not in fields]):
            self._fail(node, f"`{missing[0]}` is missing. Only --arms drift and --arms ladder do without it")
        capability, channel = (
            self._choice(fields[field], field, choices) if field in fields else ""
            for field, choices in of_memory.items()
        )
        name, tools = self._text(fields["name"], "name").strip(), self._rungs(fields.get("tools"))
        steps = []
        for number, episode in enumerate(self._list(fields["episodes"], "episodes"), 1):
            self._place = f"family {name!r}, episode {number}: "
            steps.append(self._step(episode, f"{name}/{number}", tools))
        self._place = f"family {name!r}: "
        family = Family(
            name,
            capability,
            channel,
            tuple(steps),
            self._count(fields["min_writes"]) if "min_writes" in fields else 0,
        )
        if not family.evals:
            self._fail(node, "it has no episode with `stage: eval`")
        return family

    def _step(self, node: yaml.Node, name: str, family_tools: dict[str, tuple[str, ...]]) -> SuiteStep:
        optional = ("expect", "reject", "distance", "call", "tools")
        if self._for_tools:
            fields = self._fields(node, ("prompt",), ("stage", *optional))
        else:
            fields = self._fields(node, ("stage", "prompt"), optional)
        calls = self._calls(fields.get("call"))
        called = {"reference": tuple(dict.fromkeys(tool for tool, _ in calls))} if calls else {}
        expect, reject = (self._phrases(fields.get(field), field) for field in ("expect", "reject"))
        step = SuiteStep(
            name,
            self._choice(fields["stage"], "stage", ("learn", "update", "eval"))
            if "stage" in fields
            else "eval",
            self._text(fields["prompt"], "prompt"),
            expect,
            tuple(word for phrase in reject for word in ([phrase] if isinstance(phrase, str) else phrase)),
            self._choice(fields["distance"], "distance", ("near", "far")) if "distance" in fields else None,
            calls,
            called | family_tools | self._rungs(fields.get("tools")),
        )
        if step.stage == "eval" and not (step.expect or step.reject or calls or self._has_grader):
            self._fail(node, "an eval needs `expect` or `reject`, or a `call`, unless a grader is given")
        if step.stage != "eval" and (step.reject or step.distance or calls or "tools" in fields):
            self._fail(node, "only an eval has `reject`, `distance`, `call` and `tools`")
        return step

    def _rungs(self, node: yaml.Node | None) -> dict[str, tuple[str, ...]]:
        if node is not None and not isinstance(node, yaml.MappingNode):
            self._fail(node, f"`tools` is like {{domain: [a, b], task: [a]}}, with any of {', '.join(RUNGS)}")
        return {
            rung: tuple(
                name
                for one in self._one_or_more(names, rung)
                for name in self._text(one, rung).replace(",", " ").split()
            )
            for rung, names in ({} if node is None else self._fields(node, (), RUNGS)).items()
        }

    def _calls(self, node: yaml.Node | None) -> Calls:
        calls = []
        for one in [] if node is None else self._one_or_more(node, "call"):
            bare = isinstance(one, yaml.ScalarNode)
            fields = {"tool": one} if bare else self._fields(one, ("tool",), ("arguments",))
            if not isinstance(given := fields.get("arguments"), yaml.MappingNode | None):
                self._fail(given, "`arguments` is like {city: Oslo}")
            calls.append((self._text(fields["tool"], "tool").strip(), self._value(given, 0) if given else {}))
        return tuple(calls)

    def _value(self, node: yaml.Node, depth: int) -> Any:
        if depth > MAX_DEPTH:
            self._fail(node, f"`arguments` is nested over the limit of {MAX_DEPTH} levels")
        if isinstance(node, yaml.MappingNode):
            return {
                self._text(key, "an argument's name"): self._value(one, depth + 1) for key, one in node.value
            }
        if isinstance(node, yaml.SequenceNode):
            return [self._value(one, depth + 1) for one in node.value]
        if not node.value and not getattr(node, "style", None):
            self._fail(node, "an argument has no value. Put quotes around text that has a comma")
        return self._text(node, "argument") if node.value.strip() else ""

    def _one_or_more(self, node: yaml.Node, field: str) -> list[yaml.Node]:
        return self._list(node, field) if isinstance(node, yaml.SequenceNode) else [node]

    def _fields(
        self, node: yaml.Node, required: tuple[str, ...], optional: tuple[str, ...]
    ) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            self._fail(node, f"expected the fields {', '.join(required)}")
        fields: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if key.value == "<<":
                merged = self._fields(value, (), required + optional)
                continue
            name = self._text(key, "a field's name").strip().lower()
            if name not in required + optional:
                hint = _did_you_mean(name, required + optional)
                unquoted = ". Put quotes around text that has a comma" if value.value == "" else ""
                known = f"; known are {', '.join(required + optional)}"
                self._fail(key, f"unknown field {key.value!r}{hint or unquoted or known}")
            if fields.setdefault(name, value) is not value:
                self._fail(key, f"`{name}` is given twice")
        fields = merged | fields
        if missing := [name for name in required if name not in fields]:
            self._fail(node, f"`{missing[0]}` is missing")
        return fields

    def _phrases(self, node: yaml.Node | None, field: str) -> tuple[Phrase, ...]:
        if node is None:
            return ()
        for first, second in itertools.pairwise(node.value if isinstance(node, yaml.SequenceNode) else ()):
            touching = second.start_mark.index == first.end_mark.index + 1 and not getattr(first, "style", 1)
            if touching and re.fullmatch(r".*\d \d{3}", f"{first.value} {second.value}"):
                self._fail(first, f"{first.value},{second.value} is two entries. Put quotes around it")
        return tuple(
            tuple(self._text(one, field) for one in self._list(entry, field))
            if isinstance(entry, yaml.SequenceNode)
            else self._text(entry, field)
            for entry in (node.value if isinstance(node, yaml.SequenceNode) else [node])
        )

    def _list(self, node: yaml.Node, field: str) -> list[yaml.Node]:
        if not isinstance(node, yaml.SequenceNode) or not node.value:
            self._fail(node, f"`{field}` must be a list with something in it")
        return list(node.value)

    def _text(self, node: yaml.Node, field: str) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            self._fail(node, f"{field} must be text, and not empty. Put quotes around text that has a #")
        end = node.end_mark
        if not node.style and _CUT_SHORT.match(end.buffer or "", end.pointer or 0):
            self._fail(node, f"YAML ends the {field} at the #. Put quotes around it")
        return str(node.value)

    def _choice(self, node: yaml.Node, field: str, choices: tuple[str, ...]) -> str:
        value = self._text(node, field).strip().lower()
        if value not in choices:
            self._fail(node, f"{field} must be one of {', '.join(choices)}, not {node.value!r}")
        return value

    def _count(self, node: yaml.Node) -> int:
        text = self._text(node, "min_writes")
        if not text.isdecimal() or len(text) > 6:
            self._fail(node, f"min_writes must be a whole number, not {text!r}")
        return int(text)

    def _fail(self, node: yaml.Node, problem: str) -> NoReturn:
        raise MechtraceError(f"{self._path}, line {node.start_mark.line + 1}: {self._place}{problem}")


def _did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:100], list(known), 1)
    return f"; did you mean {close[0]!r}?" if close else ""
