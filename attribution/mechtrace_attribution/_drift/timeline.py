"""Follows one agent's catalogue from run to run, and tells a change from an agent that is offered subsets.

Runs are numbered from 0 in order of time.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mechtrace._interface import Tool
from mechtrace_attribution._drift import changes
from mechtrace_attribution._drift.changes import Catalogue, Change

GONE_AFTER = 3
_OFTEN = 3
_LONG_ABSENCE = 30
_MAX_FORMS = 1000
_CHANCE = 0.001


class Outage(NamedTuple):
    """From run `start` until just before `end`, what was learned about the tool does not hold."""

    start: int
    end: int | None
    change: Change


@dataclass
class _Life:
    stays: list[list[int]] = field(default_factory=list)  # the first run to offer it, and the first not to
    forms: list[tuple[int, Tool]] = field(default_factory=list)


class Timeline:
    def __init__(self, catalogues: Sequence[Catalogue], subsets: bool = False) -> None:
        self._runs = len(catalogues)
        self._lives: dict[str, _Life] = defaultdict(_Life)
        drops = self._follow(catalogues)
        # Most runs lack some tool that the one before had, so an absence means little.
        self.subsets = subsets or (drops >= _OFTEN and drops >= (self._runs - 1) / 2)
        self.changes: list[tuple[int, Change]] = []
        self.outages: list[Outage] = []
        self._find_comings_and_goings()
        for life in self._lives.values():
            self._find_edits(life)
        self.changes.sort()

    @property
    def known(self) -> set[str]:
        return set(self._lives)

    def missing_lately(self) -> list[str]:
        """The tools that the last run or two lacked: too few to call them gone."""
        steady = (name for name, life in self._lives.items() if not self.subsets and len(life.stays) == 1)
        return sorted(name for name in steady if 0 < self._runs - self._lives[name].stays[0][1] < GONE_AFTER)

    def _follow(self, catalogues: Sequence[Catalogue]) -> int:
        before: Catalogue = {}
        drops = 0
        for run, now in enumerate(catalogues):
            if now is not before:
                for name in (dropped := before.keys() - now.keys()):
                    self._lives[name].stays[-1][1] = run
                for name, tool in now.items() - before.items():
                    life = self._lives[name]
                    life.stays += [[run, self._runs]] if name not in before else []
                    if not life.forms or (tool != life.forms[-1][1] and tool != Tool(name)):
                        life.forms.append((run, tool))
                drops, before = drops + bool(dropped), now
        return drops

    def _find_comings_and_goings(self) -> None:
        gone: dict[int, list[Tool]] = defaultdict(list)
        come: dict[int, list[Tool]] = defaultdict(list)
        back: dict[tuple[str, int], int | None] = {}
        for name, life in self._lives.items():
            for start, end in self._absences(life):
                if start:
                    gone[start].append(_form_at(life, start - 1))
                    back[name, start] = end if end < self._runs else None
                if end < self._runs:
                    come[end].append(_form_at(life, end))
        for run in gone.keys() | come.keys():
            for change in changes.related(sorted(gone[run]), sorted(come[run])):
                self.changes.append((run, change))
                if change.breaking:
                    self.outages.append(Outage(run, back[change.tool, run], change))

    def _absences(self, life: _Life) -> list[tuple[int, int]]:
        """Those that are changes of the catalogue, the time before the tool's first offer included."""
        edges = [0, *itertools.chain(*life.stays), self._runs]
        gaps = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
        returns = len(life.stays) - 1
        if not self.subsets and returns < _OFTEN:
            return [(start, end) for start, end in gaps if not start or end - start >= GONE_AFTER]
        # It comes and goes, so an absence counts only if it is far longer than its habit explains.
        offers = sum(end - start for start, end in life.stays)
        lengths = sorted((end - start for start, end in gaps), reverse=True)
        least = max(_LONG_ABSENCE if returns else GONE_AFTER, 5 * sum(lengths[1:2]))
        return [
            (start, end)
            for start, end in gaps
            if end - start >= least
            # The chance that offers spread at random would leave such a gap anywhere, for any tool.
            and _all_outside(offers, end - start, self._runs) * len(gaps) * len(self._lives) < _CHANCE
        ]

    def _find_edits(self, life: _Life) -> None:
        offers = sum(end - start for start, end in life.stays)
        for kind, values in (("description", 1), ("schema", 2)):
            steps = [
                (run, old, new, change)
                for (_, old), (run, new) in itertools.pairwise(life.forms[-_MAX_FORMS:])
                for change in changes.edited(old, new)
                if change.change == kind
            ]
            dated = [step for step in steps if kind == "description" and _differ_in_figures(*step[1:3])]
            steps = [step for step in steps if step not in dated] if len(dated) > 1 else steps
            repeats = len(steps) + 1 - len({tool[values] for _, old, new, _ in steps for tool in (old, new)})
            if repeats >= _OFTEN or (len(steps) > _OFTEN and len(steps) >= 0.75 * (offers - 1)):
                continue  # it is written anew for each user or run
            self.changes += [(run, change) for run, *_, change in steps]
            for run, old, _, change in steps:
                if change.breaking:
                    undone = (
                        later for later, form in life.forms if later > run and form.schema == old.schema
                    )
                    self.outages.append(Outage(run, next(undone, None), change))


def _all_outside(offers: int, gap: int, runs: int) -> float:
    rest = runs - gap
    return math.exp(
        math.lgamma(rest + 1)
        - math.lgamma(rest - offers + 1)
        + math.lgamma(runs - offers + 1)
        - math.lgamma(runs + 1)
    )


def _differ_in_figures(old: Tool, new: Tool) -> bool:
    return re.sub(r"\d+", "", old.description) == re.sub(r"\d+", "", new.description)


def _form_at(life: _Life, run: int) -> Tool:
    return next(tool for since, tool in reversed(life.forms) if since <= run)
