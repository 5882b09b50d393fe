"""Says what the cache holds. Replacing this one file is what commits a change to the cache."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mechtrace_attribution._audit.groups.dealing import PLACES
from mechtrace_attribution._audit.groups.job import Extent

_FILE = "index.parquet"


@dataclass(frozen=True)
class Index:
    key: str  # of all besides the spans that the results depend on
    segments: list[str] = field(default_factory=list)
    spans: int = 0
    extent: Extent = field(default_factory=Extent)
    # dealing.PLACES, and `live`: false once the scope has moved to a later part.
    places: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=PLACES | {"live": pl.Boolean()}))

    @classmethod
    def load(cls, root: Path, key: str) -> "Index":
        """An empty one, if there is none for this key or it cannot be read."""
        try:
            data = (root / _FILE).read_bytes()
            saved = json.loads(pl.read_parquet_metadata(data)["mechtrace"])
            if saved["key"] == key:
                return cls(**saved | {"extent": Extent(**saved["extent"]), "places": pl.read_parquet(data)})
        except (OSError, KeyError, ValueError, pl.exceptions.PolarsError):
            pass
        return cls(key)

    def save(self, root: Path) -> None:
        saved = {"key": self.key, "segments": self.segments, "spans": self.spans}
        text = json.dumps(saved | {"extent": dataclasses.asdict(self.extent)})
        draft = root / f"{_FILE}.draft"
        self.places.write_parquet(draft, metadata={"mechtrace": text})
        draft.replace(root / _FILE)

    @staticmethod
    def drop(root: Path) -> None:
        (root / _FILE).unlink(missing_ok=True)
