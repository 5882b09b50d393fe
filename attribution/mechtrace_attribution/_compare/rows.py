"""The one shape that files, frames and stored runs are brought to: a row for each attempt at a task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from mechtrace_attribution._compare.inference import TOLERANCE
from mechtrace_attribution._wording import some

# `score` is null where there is none. `error` says that the attempt reported one, with a score or without.
ROWS = pl.Schema(
    {"score": pl.Float64(), "error": pl.Boolean()}
    | dict.fromkeys(
        ("task", "arm", "trial", "output", "prompt", "expect", "reject", "run_id", "scope"), pl.String()
    )
)


@dataclass(frozen=True)
class Layout:
    """What the user said about where things are. Names are columns of a table, or labels of runs."""

    task: str | None = None
    arm: str | None = None
    scores: Sequence[str] = ()
    trial: str | None = None
    output: str | None = None
    rows: str | None = None
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    words: Mapping[str, float] = field(default_factory=dict)
    with_outputs: bool = False


def conform(frame: pl.DataFrame) -> pl.DataFrame:
    absent = (pl.lit(None).alias(name) for name in ROWS if name not in frame.columns)
    return frame.with_columns(absent).select(pl.col(name).cast(kind) for name, kind in ROWS.items())


def passes(column: str, pass_at: float) -> pl.Expr:
    return pl.col(column) >= pass_at - TOLERANCE


def quoted(text: object) -> str:
    whole = str(text)
    return repr(whole if len(whole) <= 80 else whole[:77] + "...")


def listed(names: Iterable[object], most: int = 20) -> str:
    return some(map(quoted, names), most)
