"""Brings a stored analysis up to date. It writes only new folders, so the old one stays whole meanwhile."""

import dataclasses
import operator
import os
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from typing import Any

import polars as pl

from mechtrace_attribution._audit import interpretation
from mechtrace_attribution._audit.database import Database, file_of, from_files, new_folder
from mechtrace_attribution._audit.index import Index, blames_of, names_of
from mechtrace_attribution._audit.inputs import Inputs, digest
from mechtrace_attribution._audit.stages import buckets, facts, totals
from mechtrace_attribution._audit.stages.job import Job, Partition, Segments

Executor = Callable[[list[Job]], None]

_MOST_WORKERS = 8
# DuckDB spills to the temporary folder past this.
_MEMORY = "1500MB"
_EXTENT = """
SELECT coalesce(bool_or(has_scopes), false) AS has_scopes, coalesce(max(latest_ns), 0) AS latest_ns,
    coalesce(sum(spans), 0) AS spans
FROM _pieces
"""
_TARGETS = (
    "CREATE TABLE _targets AS SELECT DISTINCT unit, bucket FROM _unit_scopes JOIN _places USING (scope)"
)


def update(
    inputs: Inputs, before: Index, *, same_rules: bool = True, remote: Executor | None = None, size: int = 0
) -> Index:
    """The analysis of `inputs`, in the root of `before`, which lends whatever is still good.

    Args:
        same_rules: Whether `before` was made with these rules.
        remote: Runs jobs on other machines. By default they run here.
        size: The weight of a bucket, if not the usual one.
    """
    index = before
    if not (before.facts and same_rules and before.has_buckets_of(inputs)):
        index, jobs = _plan(inputs, before, size or buckets.SIZE, remote is not None)
        (remote or _run_here)(jobs)
    index = dataclasses.replace(
        index, key=inputs.key, blames=blames_of(inputs), totals=_folder(index, "totals")
    )
    totals.update(inputs, index, memory_limit=_MEMORY)
    return index


def _plan(inputs: Inputs, before: Index, size: int, is_remote: bool) -> tuple[Index, list[Job]]:
    index, tables, extent = _with_facts(inputs, before)
    with tables.db:
        tables.run("facts/unit_scopes")
        settings = digest(inputs.rules.numbers, inputs.gaps, extent["has_scopes"])
        kept, new = buckets.places(tables, before, settings, extent["latest_ns"], size)
        tables.add("_places", new)
        tables.db.execute(_TARGETS)
        packed = new.group_by("bucket", maintain_order=True).agg("scope", pl.col("weight").sum()).rows()
        if not packed and kept.is_empty():
            packed = [(0, [], 0)]  # an empty store's tables need their columns too
        sources: dict[int, Any]
        if len(packed) > 1 or (is_remote and inputs.spans):
            targets = tables.query("FROM _targets")
            tables.db.close()  # partitioning needs the memory
            sources = _partitioned(inputs, index, targets)
        else:
            units = tables.query("SELECT unit FROM _targets")
            sources = {
                one[0]: Segments(index.path(index.facts), index.interpretation, units) for one in packed
            }
    folders = {folder: number for folder, number in before.buckets.items() if number in kept["bucket"]}
    jobs = []
    for bucket, scopes, weight in packed:
        folders[folder := _folder(index, "bucket")] = bucket
        earlier = before.files("_prompt_matches")
        paths = index.path(index.facts), index.path(folder)
        jobs.append(Job(inputs, sources[bucket], *paths, bucket, scopes, weight, extent, earlier))
    changes = {"places": pl.concat([kept, new]), "latest_ns": extent["latest_ns"], "gaps": len(inputs.gaps)}
    return dataclasses.replace(index, buckets=folders, judgements=digest(inputs.judgements), **changes), jobs


def _with_facts(inputs: Inputs, before: Index) -> tuple[Index, Database, dict[str, Any]]:
    """With the database in which `_pieces` is open, and the store's extent."""
    tables, index = Database(inputs, memory_limit=_MEMORY), before
    if not before.facts or before.segments != names_of(inputs):
        folder = _folder(before, "facts")
        names = facts.update(tables, before, before.path(folder))
        index = dataclasses.replace(before, segments=names_of(inputs), facts=folder, interpretation=names)
    for name in ("_pieces", "_owners"):
        tables.add_view(name, from_files([file_of(index.path(index.facts), name)]))
    extent = tables.query(_EXTENT).row(0, named=True)
    if extent.pop("spans") != inputs.spans and before.facts:  # spans are gone, and nothing says whose
        tables.db.close()
        return _with_facts(inputs, dataclasses.replace(before, facts=""))
    return index, tables, extent


def _partitioned(inputs: Inputs, index: Index, targets: pl.DataFrame) -> dict[int, Partition]:
    tables = Database(inputs, memory_limit=_MEMORY)
    with tables.db:
        tables.add("_targets", targets)
        tables.add_segments("_stored", inputs.segments)
        interpretation.load(tables, index.path(index.facts), index.interpretation)
        tables.run("spans/for_buckets")
        files = buckets.partition(tables, index.path(_folder(index, "partitions")))
    return {bucket: Partition(paths) for bucket, paths in files.items()}


def _run_here(jobs: list[Job]) -> None:
    """DuckDB makes poor use of cores on one small bucket, so several are analysed side by side."""
    most = 3 * buckets.SIZE  # a heavier bucket gets the whole machine
    ordinary = [one for one in jobs if one.weight <= most]
    for one in jobs:
        if one.weight > most:
            one.run()
    cores = os.cpu_count() or 1
    workers = max(min(cores, len(ordinary), _MOST_WORKERS), 1)
    run = operator.methodcaller("run", threads=cores // workers, memory_limit=_MEMORY)
    if workers == 1:
        list(map(run, ordinary))
        return
    # Unlike an executor's, this pool's threads do not keep a server from exiting until every job is done.
    pool = ThreadPool(workers)
    try:
        list(pool.imap_unordered(run, ordinary))
    finally:
        pool.terminate()
        pool.join()


def _folder(index: Index, stage: str) -> str:
    name = f"{stage}-{os.urandom(6).hex()}"
    new_folder(index.path(name))
    return name
