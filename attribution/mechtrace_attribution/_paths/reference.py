"""A reference: the steps that each task needs, and the tools that do them."""

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._yaml import compose

MAX_BYTES = 2 * 2**20
MAX_STEPS = 200
DEFAULT_COST = Decimal(1)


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
    from mechtrace_attribution._paths import reference_file  # pydantic is slow to import

    root = compose(path, "reference", MAX_BYTES)
    if root is None:
        raise MechtraceError(f"{path} is empty. A reference has `tasks:` and `tools:`")
    file = reference_file.read(path, root)
    found = Reference(dict(file.tasks), catalogues={name: frozenset(one) for name, one in file.catalogues})
    for name, tool in file.tools:
        cost = DEFAULT_COST if tool.cost is None else tool.cost
        found.tools[name] = Tool(frozenset(tool.steps), cost, tool.all_or_nothing)
    for (name, steps), (key, _) in zip(
        file.tasks, file.given["tasks"].value if file.tasks else (), strict=True
    ):
        found.places[name] = f"{path}, line {key.start_mark.line + 1}"
        if not 0 < len(steps) <= MAX_STEPS:
            raise MechtraceError(f"{found.places[name]}: task {name!r} must have from 1 to {MAX_STEPS} steps")
    return found
