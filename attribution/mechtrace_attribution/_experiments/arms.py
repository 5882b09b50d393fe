"""The arms of an experiment: what each is taught, and what is withheld from its evals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mechtrace._interface import CHANGES, CHANNELS, ReadRule, ToolArm, mentions
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments.suite import RUNGS, Family, SuiteStep

# In each set, the first is the treatment and the second its baseline.
MEMORY_ARMS = ("on", "off", "blank", "distractor", "stale", "wrong_mechanism")
SKILL_ARMS = ("full", "none", "descriptions")
# In each of these, the first is the baseline of all the others.
TOOL_ARMS = {"drift": ("unchanged", *CHANGES, "together"), "ladder": ("all", *RUNGS)}
_MAX_EPISODES = 1_000_000


@dataclass(frozen=True)
class Unit:
    """One family in one arm and trial: episodes that share a scope and state, in order."""

    family: Family
    arm: str
    trial: int
    switches: tuple[str, ...]
    steps: tuple[SuiteStep, ...]

    @property
    def key(self) -> str:
        return f"{self.family.name} {self.arm} {self.trial} {'+'.join(self.switches)}"

    @property
    def rules(self) -> tuple[ReadRule, ...]:
        return {
            "off": tuple(ReadRule(channel) for channel in CHANNELS),
            "wrong_mechanism": (ReadRule(self.family.channel),),
            "none": (ReadRule("skill"),),
            "descriptions": (ReadRule("skill", part="body"),),
        }.get(self.arm, ())

    def tool_arm(self, step: SuiteStep, seed: int, log: Path) -> ToolArm:
        """Neighbours are the family's, so that one does not point to an eval's answer."""
        changes = [change for change in CHANGES if self.arm in (change, "together")]
        needed = [one.tools.get("reference") for one in self.family.evals] if "neighbour" in changes else []
        near = sorted({tool for tools in needed for tool in tools or ()}) if all(needed) else None
        only = list(step.tools[self.arm]) if self.arm in RUNGS else None
        return ToolArm(log=str(log), seed=seed, changes=changes, near=near, only=only)


def kind_of(arms: Sequence[str]) -> str:
    known = {"memory": MEMORY_ARMS, "skills": SKILL_ARMS, **TOOL_ARMS}
    return next(kind for kind, names in known.items() if arms[0] == names[0])


def chosen_arms(names: str | Iterable[str] | None) -> tuple[str, ...]:
    given = names.split(",") if isinstance(names, str) else names or ()
    wanted = {name.strip().lower() for name in given} - {""}
    if wanted == {"skills"}:
        return SKILL_ARMS
    for kind, arms in TOOL_ARMS.items():
        if wanted & {kind, *arms[1:]}:
            if unknown := sorted(wanted - {kind, *arms}):
                raise MechtraceError(f"the {kind} arms are {', '.join(arms)}; not {unknown[0]!r}")
            return tuple(arm for arm in arms if kind in wanted or arm in {arms[0], *wanted})
    if unknown := sorted(wanted - set(MEMORY_ARMS)):
        raise MechtraceError(
            f"arms are `skills`, `drift`, `ladder`, or some of {', '.join(MEMORY_ARMS)}; not {unknown[0]!r}"
        )
    return tuple(arm for arm in MEMORY_ARMS if not wanted or arm in {"on", "off", *wanted})


def chosen_switches(names: Iterable[str]) -> tuple[str, ...]:
    given = [names] if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip() for text in given for name in text.split(",") if name.strip()))


def variants(switches: Sequence[str]) -> list[tuple[str, ...]]:
    """No switch, each alone, and all together."""
    return list(dict.fromkeys([(), *((switch,) for switch in switches), tuple(switches)]))


def units(
    families: list[Family], suite: list[Family], arms: Sequence[str], trials: int, switches: Sequence[str]
) -> list[Unit]:
    """The arms of a family come together, so that a drifting model treats them alike."""
    taught = [(f, arm, steps) for f in families for arm in arms if (steps := steps_of(f, arm, suite))]
    if kind_of(arms) == "ladder" and all(arm == arms[0] for _, arm, _ in taught):
        raise MechtraceError(f"the ladder needs a family or eval with `tools`, such as {{{arms[1]}: [a, b]}}")
    total = sum(len(steps) for *_, steps in taught) * trials * len(variants(switches))
    if total > _MAX_EPISODES:
        raise MechtraceError(f"that is {total:,} episodes, over the limit of {_MAX_EPISODES:,}")
    return [
        Unit(family, arm, trial, variant, steps)
        for trial in range(trials)
        for family, arm, steps in taught
        for variant in variants(switches)
    ]


def steps_of(family: Family, arm: str, suite: list[Family]) -> tuple[SuiteStep, ...]:
    """Empty where the arm does not apply."""
    if arm == "blank":
        return tuple(family.evals)
    if arm == "distractor":
        other = _distractor(family, suite)
        return () if other is None else (*other.lessons, *family.evals)
    if arm == "stale":
        steps = tuple(step for step in family.steps if step.stage != "update")
        return steps if len(steps) < len(family.steps) else ()
    if arm in RUNGS:
        steps = tuple(step for step in family.steps if step.stage != "eval" or arm in step.tools)
        return steps if len(steps) > len(family.lessons) else ()
    return family.steps


def _distractor(family: Family, suite: list[Family]) -> Family | None:
    """The next family that teaches something, and none of this one's answers."""
    position = [other.name for other in suite].index(family.name)
    answers = {phrase for step in family.evals for phrase in step.expect}
    for other in suite[position + 1 :] + suite[:position]:
        taught = "\n".join(step.prompt for step in other.lessons)
        if taught and not any(mentions(taught, answer) for answer in answers):
            return other
    return None
