"""A suite: families of episodes, each with what to teach and what to ask."""

import dataclasses
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mechtrace._interface import Calls
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._yaml import compose

RUNGS = ("domain", "task", "current", "reference")
MAX_BYTES = 2 * 2**20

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
    from mechtrace_attribution._experiments import suite_file  # pydantic is slow to import

    root = compose(path, "suite", MAX_BYTES)
    if root is None:
        raise MechtraceError(f"{path} is empty. A suite starts with `families:`")
    families = []
    for family in suite_file.read(path, root, has_grader, for_tools).families:
        steps = []
        for number, one in enumerate(family.episodes, 1):
            name, calls = f"{family.name}/{number}", tuple((call.tool, call.arguments) for call in one.call)
            reject = tuple(
                word for entry in one.reject for word in ([entry] if isinstance(entry, str) else entry)
            )
            tools = ({"reference": tuple(dict(calls))} if calls else {}) | family.tools | one.tools
            steps.append(
                SuiteStep(name, one.stage, one.prompt, one.expect, reject, one.distance, calls, tools)
            )
        families.append(
            Family(family.name, family.capability, family.channel, tuple(steps), family.min_writes)
        )
    return families


def chosen(families: list[Family], names: Iterable[str] | None) -> list[Family]:
    """Those with one of these names or capabilities."""
    wanted = [names] if isinstance(names, str) else list(names or ())
    known = [name for family in families for name in (family.name, family.capability) if name]
    for name in wanted:
        if name not in known:
            hint = "".join(
                f"; did you mean {one!r}?" for one in difflib.get_close_matches(name[:100], known, 1)
            )
            raise MechtraceError(f"the suite has no family or capability {name!r}{hint}")
    return [f for f in families if not wanted or f.name in wanted or f.capability in wanted]
