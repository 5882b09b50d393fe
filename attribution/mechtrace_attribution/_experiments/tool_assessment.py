"""The result of an experiment on the tools offered: each arm against the baseline, and its calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from mechtrace._interface import CHANGES, MAPPED_BACK
from mechtrace_attribution._compare import paired
from mechtrace_attribution._compare.api import compare
from mechtrace_attribution._compare.result import COMPARISONS
from mechtrace_attribution._compare.rows import listed
from mechtrace_attribution._experiments import episodes
from mechtrace_attribution._experiments.arms import Unit, variants
from mechtrace_attribution._experiments.ledger import Entry
from mechtrace_attribution._experiments.suite import RUNGS, SuiteStep
from mechtrace_attribution._statistics import mean
from mechtrace_attribution._wording import plural

Row = dict[str, Any]

_COUNTS = (
    "calls",
    "invalid",
    "wrong_before",
    "rescued",
    "rescued_wrong_before",
    "unrepaired",
    "neighbour_calls",
)
_NOTHING_TO_CHANGE = {
    "outdated_example": "no tool has a parameter",
    "renamed": "no tool has a parameter that can be renamed",
    "reordered": "no tool has two parameters",
    "neighbour": "none of the tools that the evals need can be given one",
}


class _Episode(NamedTuple):
    unit: Unit
    step: SuiteStep
    entry: Entry

    @property
    def tools(self) -> Mapping[str, Any]:
        return self.entry.tools or {}


class ToolAssessment:
    """The first arm is the baseline. An arm that changed nothing is not compared with it."""

    def __init__(
        self,
        units: list[Unit],
        entries: Mapping[tuple[str, int], Entry],
        arms: Sequence[str],
        switches: tuple[str, ...],
        seed: int,
    ) -> None:
        self._arms, self._variants, self._seed = arms, variants(switches), seed
        self._all = [
            _Episode(unit, step, entries[unit.key, position])
            for unit in units
            for position, step in enumerate(unit.steps)
        ]
        self._evals = [one for one in self._all if one.entry.score is not None]
        self._cells: dict[tuple[str, tuple[str, ...]], list[_Episode]] = defaultdict(list)
        for one in self._evals:
            self._cells[one.unit.arm, one.unit.switches].append(one)
        self._notes: list[str] = []

    def result(self) -> dict[str, Any]:
        rows = [row for variant in self._variants for row in self._against_baseline(variant)]
        reached = [row["arm"] for row in rows[: len(self._arms)] if row["reason"] is None]
        return {
            "families": self._families(reached),
            "capabilities": [],
            "overall": {
                "baseline": self._arms[0],
                "arms": {row["arm"]: row["score"] for row in rows[: len(self._arms)]},
                "comparisons": rows,
                **episodes.unfinished(one.entry for one in self._all),
            },
            "ablation": [row for variant in self._variants[1:] for row in self._switched(variant, reached)],
            "interaction": None,
            "findings": [],
            "notes": list(dict.fromkeys([*self._own_notes(), *self._notes])),
            "episodes": [
                episodes.row(*one, changes="+".join(one.tools.get("applied", ()))) for one in self._all
            ],
        }

    def _against_baseline(self, variant: tuple[str, ...]) -> list[Row]:
        cells = {arm: self._cells[arm, variant] for arm in self._arms}
        reasons = {arm: self._why_not_compared(arm, evals) for arm, evals in cells.items()}
        figures = self._compared(
            self._arms[0], {arm: evals for arm, evals in cells.items() if reasons[arm] is None}
        )
        return [
            {
                "arm": arm,
                "switches": "+".join(variant),
                "evals": len(evals),
                "changed": sum(bool(one.tools.get("applied")) for one in evals),
                "reason": reasons[arm],
                "score": None if reasons[arm] else _score(evals),
                **figures[arm],
                **_calls([] if reasons[arm] else evals),
            }
            for arm, evals in cells.items()
        ]

    def _switched(self, variant: tuple[str, ...], arms: list[str]) -> list[Row]:
        """Each arm with these switches, against the same arm with none."""
        rows = []
        for arm in arms:
            cells = {f"{arm} with no switch": self._cells[arm, ()], arm: self._cells[arm, variant]}
            figures = self._compared(next(iter(cells)), cells)[arm]
            rows.append({"arm": arm, "switches": "+".join(variant), **figures})
        paired.conclude(rows, bonferroni=False)
        return rows

    def _compared(self, baseline: str, cells: dict[str, list[_Episode]]) -> dict[str, Row]:
        """By arm, the fields of `compare`; all null for an arm that has nothing to be paired with."""
        figures: dict[str, Row] = defaultdict(lambda: dict.fromkeys(COMPARISONS.names()[1:]))
        known = {one.step.name for one in cells.get(baseline, ())}
        if not any(one.step.name in known for arm in cells.keys() - {baseline} for one in cells[arm]):
            return figures
        names = {(evals[0].unit.arm, evals[0].unit.switches): name for name, evals in cells.items() if evals}
        rows = [
            (step.name, names[unit.arm, unit.switches], unit.trial, entry.score, entry.error is not None)
            for unit, step, entry in self._all
            if step.stage == "eval" and (unit.arm, unit.switches) in names
        ]
        columns = ["task", "arm", "trial", "score", "error"]
        frame = pl.DataFrame(rows, columns, orient="row", infer_schema_length=None)
        comparison = compare(frame, baseline=baseline, seed=abs(self._seed))
        self._notes += comparison.notes
        for row in comparison.comparisons.to_dicts():
            figures[row.pop("arm")] = row
        return figures

    def _why_not_compared(self, arm: str, evals: list[_Episode]) -> str | None:
        if not any(one.unit.arm == arm for one in self._all):
            return f"the suite names no `{arm}` tools"
        if not evals:
            return "no eval finished"
        if arm == self._arms[0] or any(one.tools.get("applied") for one in evals):
            return None
        if not any(one.tools.get("offers") for one in evals):
            return "nothing was changed, as the agent did not call Toolbox.offer() during an episode"
        if arm in MAPPED_BACK and not any(one.tools.get("toolbox") for one in evals):
            return "nothing was changed, as calls can be mapped back only through mt.Toolbox"
        if arm in RUNGS:
            return "nothing was changed, as these are all the tools that the agent has"
        why = _NOTHING_TO_CHANGE.get(arm, "no tool has a description or schema")
        return f"nothing was changed, as {why}, or the definitions are read-only"

    def _families(self, reached: list[str]) -> list[Row]:
        families: dict[str, dict[str, list[_Episode]]] = {one.unit.family.name: {} for one in self._all}
        for arm in reached:
            for one in self._cells[arm, ()]:
                families[one.unit.family.name].setdefault(arm, []).append(one)
        return [
            {"name": name, "arms": {arm: _score(evals.get(arm, [])) for arm in self._arms}}
            for name, evals in families.items()
        ]

    def _own_notes(self) -> Iterable[str]:
        yield from episodes.error_notes(one.entry for one in self._all)
        if late := sum(bool(one.tools.get("unoffered")) for one in self._evals):
            yield (
                f"In {plural(late, 'eval')} the agent made a call without Toolbox.offer() before it, so the "
                "model may not have seen that arm's tools. Call it in each episode, and do not cache it."
            )
        if missing := sorted({name for one in self._evals for name in one.tools.get("missing", ())}):
            yield f"The suite names tools that the agent did not have: {listed(missing, 5)}."
        together = [one for one in self._evals if one.unit.arm == "together"]
        applied = {change for one in together for change in one.tools.get("applied", ())}
        if applied and (absent := [change for change in CHANGES if change not in applied]):
            yield f"The arm together lacks what could not be changed: {', '.join(absent)}."


def _score(evals: list[_Episode]) -> float | None:
    tasks = defaultdict(list)
    for one in evals:
        tasks[one.step.name].append(one.entry.score)
    return mean(mean(trials) for trials in tasks.values())


def _calls(evals: list[_Episode]) -> dict[str, int | None]:
    """All null unless calls went through a toolbox."""
    seen = [(one.tools, (one.entry.score or 0) >= 0.5) for one in evals if one.tools.get("toolbox")]
    counts = {name: sum(tools[name] for tools, _ in seen) for name in _COUNTS} | {
        "passed_after_repair": sum(
            passed and tools["rescued"] + tools["rescued_wrong_before"] > 0 for tools, passed in seen
        ),
        "failed_though_valid": sum(
            not passed and tools["calls"] > 0 and not tools["invalid"] for tools, passed in seen
        ),
    }
    return {name: count if seen else None for name, count in counts.items()}
