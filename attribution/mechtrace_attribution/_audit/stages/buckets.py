"""Chooses the scopes to analyse again, packs them into buckets, and partitions their spans."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace_attribution._audit.database import Database, from_files
from mechtrace_attribution._audit.index import PLACES, Index
from mechtrace_attribution._audit.inputs import digest

# The weight of a bucket. A span weighs 1, and so do 1,000 bytes of tools' arguments and results.
SIZE = 200_000
SPARE_BUCKETS = 8

# Each batch adds a file to each bucket. DuckDB's own partitioned write would sort all the spans on disk.
_BATCH_BYTES = 256 * 2**20
_PARQUET = {
    "compression": "zstd",
    "compression_level": 1,
    "use_dictionary": False,
    "write_statistics": ["start_ns"],
}
_SCOPES = """
SELECT u.scope, home, hash($settings::VARCHAR, home, max(judged), bit_xor(hash(unit, digest))) AS digest,
    sum(weight)::BIGINT AS weight
FROM _unit_scopes u LEFT JOIN _judged_scopes j ON j.scope = u.home GROUP BY u.scope, home
"""
_EXPIRED = "SELECT DISTINCT scope, bucket {files} WHERE is_current AND until_ns <= $now"
_PARTITIONED = """
SELECT s.*, t.bucket FROM _for_buckets s JOIN _targets t ON t.unit = _unit(s.run_id, s.trace_id, s.span_id)
"""


def places(
    tables: Database, before: Index, settings: str, now: int, size: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The places of `before` that stay, and the new ones. `settings` is all else that results rest on."""
    judge, pairs = tables.inputs.judgements
    judged = [(scope, digest(judge, *own)) for scope, own in itertools.groupby(pairs, lambda pair: pair[0])]
    tables.add(
        "_judged_scopes", pl.DataFrame(judged, {"scope": pl.String, "judged": pl.String}, orient="row")
    )
    scopes = tables.query(_SCOPES, {"settings": settings})
    same = before.places.filter("live").join(scopes, ["scope", "digest"], "semi")
    if now < before.latest_ns:  # what had expired may be current again
        same = same.clear()
    elif len(same):
        expired = tables.query(_EXPIRED.format(files=from_files(before.files("_versions"))), {"now": now})
        same = same.join(expired, ["scope", "bucket"], "anti")
    # A user's scopes are analysed again together.
    changed = scopes.join(same, "scope", "anti")
    same = same.join(scopes.join(changed, "home", "semi"), "scope", "anti")
    same = same.filter(pl.col("bucket").is_in(_worth_keeping(before.places, same, size).implode()))
    live = pl.col("live") & pl.col("scope").is_in(same["scope"].implode())
    kept = before.places.with_columns(live).filter(pl.col("live").any().over("bucket"))
    taken = set(kept["bucket"])
    free = (number for number in itertools.count() if number not in taken)
    packed = _packed(scopes.join(same, "scope", "anti"), free, size)
    return kept, pl.DataFrame(packed, PLACES, orient="row")


def _worth_keeping(old: pl.DataFrame, staying: pl.DataFrame, size: int) -> pl.Series:
    """Not the buckets that most of their scopes have left, nor small ones once there are many."""
    whole = old.group_by("bucket").agg(whole=pl.col("weight").sum())
    left = staying.group_by("bucket").agg(pl.col("weight").sum()).join(whole, "bucket")
    small = pl.col("weight") < size / 4
    return left.filter(pl.col("weight") >= pl.col("whole") / 2, ~small | (small.sum() <= SPARE_BUCKETS))[
        "bucket"
    ]


def _packed(scopes: pl.DataFrame, numbers: Iterator[int], size: int) -> Iterator[tuple[object, ...]]:
    """The largest first. A home is never split, so one that is over the size is a bucket by itself."""
    bucket, held, last = next(numbers), 0, None
    weighed = scopes.with_columns(whole=pl.col("weight").sum().over("home"))
    for scope, home, state, weight, whole in weighed.sort("whole", "home", descending=True).iter_rows():
        if home != last and held and held + whole > size:
            bucket, held = next(numbers), 0
        held, last = held + weight, home
        yield scope, state, weight, bucket, True


def partition(tables: Database, folder: str) -> dict[int, list[str]]:
    """Writes each unit of `_targets` to its buckets' files, so that no job reads the whole store."""
    files: dict[int, list[str]] = defaultdict(list)
    opener = next((system.open for system in tables.inputs.filesystems if "://" in folder), open)

    def write(number: int, spans: pa.Table, bucket: int, rows: pl.Series) -> None:
        files[bucket].append(path := f"{folder}/{bucket}-{number}.parquet")
        with opener(path, "wb") as file:
            pq.write_table(spans.take(rows.to_arrow()), file, store_schema=False, **_PARQUET)

    # Left to its estimates, the planner may hold the spans in memory rather than their targets.
    tables.db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for number, batch in enumerate(_batches(tables.db.sql(_PARTITIONED).to_arrow_reader(2048))):
            groups = pl.DataFrame(batch.select(["bucket"])).with_row_index().group_by("bucket").all()
            list(
                pool.map(
                    write, itertools.repeat(number), itertools.repeat(batch.drop_columns("bucket")), *groups
                )
            )
    return files


def _batches(pieces: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.get_total_buffer_size()
        if size >= _BATCH_BYTES:
            yield pa.Table.from_batches(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held).combine_chunks()
