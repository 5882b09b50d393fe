"""All that an analysis depends on: a snapshot of a store, and the settings of the rules."""

import functools
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

import mechtrace
from mechtrace._interface import ToolMap
from mechtrace_attribution._audit.mapped import mapping_of
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import judgements, reruns
from mechtrace_attribution._store.judgements import Judgements
from mechtrace_attribution._store.manifest import Manifest


@dataclass(frozen=True)
class Rules:
    grace: int = 3
    skew: float = 2.0
    settle: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.grace <= 10_000:
            raise MechtraceError(f"grace is a number of runs from 0 to 10,000, not {self.grace}")
        for name, seconds in (("skew", self.skew), ("settle", self.settle)):
            if not 0 <= seconds <= 1e8:
                raise MechtraceError(f"{name} is a number of seconds from 0 to 100,000,000, not {seconds}")

    @property
    def numbers(self) -> dict[str, int]:
        """As the SQL variables have them."""
        return {"grace": self.grace, "skew_ns": round(self.skew * 1e9), "settle_ns": round(self.settle * 1e9)}


@dataclass(frozen=True)
class Inputs:
    store: Path
    segments: dict[str, int]  # path or URL: number of spans
    rules: Rules
    tools: ToolMap
    blames: list[Path]  # the result of each blame
    gaps: list[tuple[int, int]]  # the times in which spans were lost
    removals: str  # what `prune` and `forget` have done
    catalogues: Path  # the folder that has catalogues/, which for a read-only store is not the store
    filesystems: list[Any] = field(default_factory=list)  # fsspec's, for the URLs
    judgements: Judgements = field(default_factory=Judgements)

    @classmethod
    def of(
        cls, store: Path, manifest: Manifest, rules: Rules | None = None, tools: ToolMap | None = None
    ) -> "Inputs":
        return cls(
            store=store,
            segments=dict(zip(map(str, manifest.paths(store)), manifest.segments.values(), strict=True)),
            rules=rules or Rules(),
            tools=mapping_of(store) if tools is None else tools,
            blames=reruns.results(store, reruns.BLAME),
            gaps=manifest.lost_times(),
            removals=removals_of(manifest),
            catalogues=manifest.shadow or store,
            judgements=judgements.in_force(store),
        )

    @property
    def spans(self) -> int:
        return sum(self.segments.values())

    @property
    def key(self) -> str:
        """Nothing that was stored under another key can be used."""
        return digest(code_digest(), self.tools, self.removals)


def removals_of(manifest: Manifest) -> str:
    return digest(manifest.forgotten, manifest.pruned)


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


@functools.cache
def code_digest() -> str:
    """Results from other rules, or with another DuckDB's hashes, are of no use."""
    audit, tracer = Path(__file__).parent, Path(mechtrace.__file__).parent
    folders = (audit, audit.parent / "_drift", tracer / "_capture", tracer / "_mapping", tracer / "_tools")
    files = (path for folder in folders for kind in ("*.py", "*.sql") for path in sorted(folder.rglob(kind)))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest() + duckdb.__version__
