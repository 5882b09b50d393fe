"""What an experiment and a blame come to, fresh or read back from the store."""

from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, Self

import polars as pl

_TABLES = ("families", "capabilities", "ablation", "findings", "episodes")


@dataclass(frozen=True)
class Experiment:
    """The results of one experiment. docs/experiments.md lists the columns."""

    path: Path  # a store of its own, which holds its runs
    settings: dict[str, Any]
    families: pl.DataFrame
    capabilities: pl.DataFrame
    overall: dict[str, Any]
    ablation: pl.DataFrame
    interaction: dict[str, Any] | None
    findings: pl.DataFrame
    episodes: pl.DataFrame
    notes: list[str]

    @classmethod
    def _from_saved(cls, folder: Path, saved: dict[str, Any]) -> Self:
        tables = {name: pl.DataFrame(saved[name], infer_schema_length=None) for name in _TABLES}
        return cls(**_own(cls, saved | tables | {"path": folder}))


@dataclass(frozen=True)
class Culprit:
    """An item or entry whose withholding changed the outcome."""

    channel: str
    key: str
    source: str
    scope: str  # empty unless the read or the hit named one
    excerpt: str | None
    findings: list[str]  # the ids of the findings that this confirms
    effect: float  # by how much withholding it, with its set, changed the share of reruns that pass
    ci: tuple[float, float]
    is_entry: bool = False  # the excerpt alone was withheld, and not the whole item
    is_added: bool = False  # the run lacked it, and it was put in


@dataclass(frozen=True)
class Verdict:
    """What a blame or a credit found, and the reruns that show it."""

    culprits: list[Culprit]
    reruns: int
    outcome: str  # confirmed, no_culprit, budget_spent, not_repeated, nothing_read or crashed
    explanation: str
    question: str  # blame or credit
    blamed_run: str | None
    items: int  # how many were read, and searched
    history: list[dict[str, Any]]  # for each rerun: run_id, withheld (keys), score, error
    notes: list[str]
    path: Path | None  # a store of its own, which holds the reruns

    @classmethod
    def _from_saved(cls, folder: Path, saved: dict[str, Any]) -> Self:
        culprits = [Culprit(**_own(Culprit, one | {"ci": tuple(one["ci"])})) for one in saved["culprits"]]
        return cls(**_own(cls, saved | {"culprits": culprits, "path": folder}))


def _own(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {
        field.name: given[field.name]
        for field in fields(kind)
        if field.name in given or field.default is MISSING
    }
