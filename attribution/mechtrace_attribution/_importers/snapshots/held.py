"""Recalls what earlier imports stored of memory stores, so that only the change is added."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from mechtrace._interface import FORMAT_FILE, WRITE_KINDS
from mechtrace_attribution._importers.dialogue import fingerprint
from mechtrace_attribution._importers.stored import stored_spans
from mechtrace_attribution._store.ingest import up_to_date

# A run's id ends in this and its origin. Unlike a label, the id is kept when the run is pruned.
FROM = "-from-"


class Artifact(NamedTuple):
    scope: str
    source: str
    channel: str
    key: str


class Held(NamedTuple):
    """This is an artifact's last change. With no hash, the artifact is gone."""

    hash: str | None = None
    time: int = 0
    origin: str = ""


def origin_of(path: Path) -> str:
    return fingerprint(str(path.resolve()))[:8]


def held_in(segments: list[Path]) -> dict[Artifact, Held]:
    writes = stored_spans(segments).filter(
        pl.col("kind").is_in(WRITE_KINDS), pl.col("run_id").str.contains(f"{FROM}[0-9a-f]{{8}}$")
    )
    hash_ = pl.col("records").list.first().struct.field("hash")
    rows = writes.select("run_scope", "source", "kind", "key", hash_, "retires", "end_ns", "run_id")
    held: dict[Artifact, Held] = {}
    for scope, source, kind, key, hash, retired, time, run_id in rows.sort("end_ns").collect().iter_rows():
        artifact, origin = Artifact(scope, source or "", kind.partition("_")[0], key), run_id[-8:]
        held |= {artifact._replace(key=old): Held(None, time, origin) for old in retired or ()}
        held[artifact] = Held(hash, time, origin)
    return held


def was_imported(path: Path, store: Path) -> bool:
    if not (store / FORMAT_FILE).exists():
        return False
    spans = stored_spans(up_to_date(store).paths(store))
    return (
        not spans.filter(pl.col("run_id").str.ends_with(FROM + origin_of(path))).head(1).collect().is_empty()
    )
