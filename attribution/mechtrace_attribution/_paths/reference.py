"""Reads a reference file. Names are taken as they were typed, so `no` and `007` stay what they are."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, NoReturn

import yaml

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._yaml import compose

MAX_BYTES = 2 * 2**20
MAX_STEPS = 200
DEFAULT_COST = Decimal(1)

_NUMBER = re.compile(r"(\d{1,15}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)


class Tool(NamedTuple):
    steps: frozenset[str]
    cost: Decimal = DEFAULT_COST
    all_or_nothing: bool = False


@dataclass(frozen=True)
class Reference:
    tasks: dict[str, tuple[str, ...]] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    catalogues: dict[str, frozenset[str]] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)  # task: its file and line

    def cost(self, tool: str) -> Decimal:
        return self.tools[tool].cost if tool in self.tools else DEFAULT_COST


def load(path: Path) -> Reference:
    root = compose(path, "reference", MAX_BYTES)
    if root is None:
        raise MechtraceError(f"{path} is empty. A reference has `tasks:` and `tools:`")
    return _Reader(path).reference(root)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path

    def reference(self, root: yaml.Node) -> Reference:
        fields = self._fields(root, ("tools", "tasks", "catalogues"))
        if "tools" not in fields:
            self._fail(root, "`tools` is missing")
        tools = {name: self._tool(node) for name, _, node in self._entries(fields["tools"], "tools")}
        steps = {step for tool in tools.values() for step in tool.steps}
        found = Reference(tools=tools)
        for name, key, node in self._entries(fields.get("tasks"), "tasks"):
            found.tasks[name] = self._names(node, steps, "no tool does the step")
            found.places[name] = self._place(key)
            if not 0 < len(found.tasks[name]) <= MAX_STEPS:
                self._fail(key, f"task {name!r} must have from 1 to {MAX_STEPS} steps")
        for name, _, node in self._entries(fields.get("catalogues"), "catalogues"):
            found.catalogues[name] = frozenset(self._names(node, set(tools), "`tools` does not have"))
        return found

    def _tool(self, node: yaml.Node) -> Tool:
        if not isinstance(node, yaml.MappingNode):
            return Tool(frozenset(self._names(node)))
        fields = self._fields(node, ("steps", "cost", "all_or_nothing"))
        return Tool(
            frozenset(self._names(fields["steps"]) if "steps" in fields else ()),
            self._cost(fields["cost"]) if "cost" in fields else DEFAULT_COST,
            "all_or_nothing" in fields and self._flag(fields["all_or_nothing"]),
        )

    def _fields(self, node: yaml.Node, known: tuple[str, ...]) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            self._fail(node, f"expected the fields {', '.join(known)}")
        fields: dict[str, yaml.Node] = {}
        for name, key, value in self._entries(node, "fields"):
            if name.lower() not in known:
                hint = _did_you_mean(name, known) or f"; known are {', '.join(known)}"
                if value.value == "":
                    hint += ". Put brackets around a list, and write a decimal with a point"
                self._fail(key, f"unknown field {name!r}{hint}")
            if fields.setdefault(name.lower(), value) is not value:
                self._fail(key, f"{name!r} is given twice")
        return fields

    def _entries(self, node: yaml.Node | None, what: str) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
        if node is None or _is_null(node):
            return
        if not isinstance(node, yaml.MappingNode):
            self._fail(node, f"`{what}` must have one `name: ...` on each line, with no dash before it")
        seen = set()
        for key, value in node.value:
            if (name := self._text(key)) in seen:
                self._fail(key, f"{name!r} is given twice")
            seen.add(name)
            yield name, key, value

    def _names(self, node: yaml.Node, known: set[str] | None = None, unknown: str = "") -> tuple[str, ...]:
        if _is_null(node):
            return ()
        if isinstance(node, yaml.ScalarNode) and "," in node.value and not node.style:
            self._fail(node, f"put brackets around a list: [{node.value}]")
        if isinstance(node, yaml.MappingNode):
            self._fail(node, "expected a list of names, such as [find, refund]")
        names = []
        for one in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            names.append(name := self._text(one))
            if known is not None and name not in known:
                self._fail(one, f"{unknown} {name!r}{_did_you_mean(name, known)}")
        return tuple(names)

    def _cost(self, node: yaml.Node) -> Decimal:
        if not isinstance(node, yaml.ScalarNode) or not _NUMBER.fullmatch(node.value.strip()):
            given = f", not {node.value!r}" if isinstance(node, yaml.ScalarNode) else ""
            self._fail(node, f"a cost is a number that is not negative, such as 2 or 0.5{given}")
        return Decimal(node.value.strip())

    def _flag(self, node: yaml.Node) -> bool:
        flag = yaml.SafeLoader.bool_values.get(self._text(node).lower())
        if flag is None:
            self._fail(node, f"all_or_nothing is true or false, not {node.value!r}")
        return flag

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
            self._fail(node, "expected a name")
        return str(node.value).strip()

    def _place(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"

    def _fail(self, node: yaml.Node, problem: str) -> NoReturn:
        raise MechtraceError(f"{self._place(node)}: {problem}")


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _did_you_mean(name: str, known: Iterable[str]) -> str:
    folded = {one.casefold(): one for one in sorted(known)}
    close = difflib.get_close_matches(name[:100].casefold(), folded, 1, cutoff=0.7)
    return f"; did you mean {folded[close[0]]!r}?" if close else ""
