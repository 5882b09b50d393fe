"""Says which folders hold a stored analysis. Replacing this one file is what commits an update."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mechtrace_attribution._audit.database import file_of
from mechtrace_attribution._audit.inputs import Inputs, digest

# One row for each scope in each bucket. `live` is false once the scope has moved to a later bucket.
PLACES = pl.Schema(
    {
        "scope": pl.String(),
        "digest": pl.UInt64(),
        "weight": pl.Int64(),
        "bucket": pl.Int32(),
        "live": pl.Boolean(),
    }
)


@dataclass(frozen=True, eq=False)
class Index:
    """Folders are named without the `root` that they are in. None is ever changed once it is named here."""

    root: str
    key: str = ""
    segments: list[str] = field(default_factory=list)
    blames: list[str] = field(default_factory=list)
    gaps: int = 0
    judgements: str = ""  # a digest
    latest_ns: int = 0
    facts: str = ""
    interpretation: list[str] = field(default_factory=list)  # the tables of `facts` that hold it
    buckets: dict[str, int] = field(default_factory=dict)  # folder: number
    totals: str = ""
    checksums: dict[str, int] = field(default_factory=dict)  # of each of those folders
    replaced: list[str] = field(default_factory=list)  # by the last update; a reader may still use them
    places: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=PLACES))

    @classmethod
    def load(cls, path: Path, key: str) -> "Index | None":
        """None if the file is for another key, or cannot be read."""
        try:
            data = path.read_bytes()
            saved = json.loads(pl.read_parquet_metadata(data)["mechtrace"])
            return (
                cls(str(path.parent), places=pl.read_parquet(data), **saved) if saved["key"] == key else None
            )
        except (OSError, KeyError, TypeError, ValueError, pl.exceptions.PolarsError):
            return None

    def save(self, path: Path) -> None:
        saved = {name: value for name, value in vars(self).items() if name not in ("root", "places")}
        self.places.write_parquet(path, metadata={"mechtrace": json.dumps(saved)})

    def has_buckets_of(self, inputs: Inputs) -> bool:
        wanted = (names_of(inputs), len(inputs.gaps), digest(inputs.judgements))
        return (self.segments, self.gaps, self.judgements) == wanted

    def is_of(self, inputs: Inputs) -> bool:
        return self.has_buckets_of(inputs) and self.blames == blames_of(inputs)

    def folders(self) -> list[str]:
        return [self.facts, *self.buckets, self.totals]

    def path(self, folder: str) -> str:
        return f"{self.root}/{folder}"

    def files(self, table: str) -> list[str]:
        """Its file in each bucket."""
        return [file_of(self.path(folder), table) for folder in self.buckets]


def names_of(inputs: Inputs) -> list[str]:
    return [Path(path).name for path in inputs.segments]


def blames_of(inputs: Inputs) -> list[str]:
    return [path.parent.name for path in inputs.blames]
