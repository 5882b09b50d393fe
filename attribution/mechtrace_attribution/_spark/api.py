"""The same stages as on one machine, with a Spark task for each bucket of scopes."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from mechtrace._interface import make_folder
from mechtrace_attribution._api import PathLike
from mechtrace_attribution._audit.database import FAILURES
from mechtrace_attribution._audit.derived import DERIVED
from mechtrace_attribution._audit.index import Index
from mechtrace_attribution._audit.inputs import Inputs, Rules
from mechtrace_attribution._audit.stages import buckets, pipeline
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries import report
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._spark import cluster, sources
from mechtrace_attribution._triage import triaged


def audit_on_spark(
    store: PathLike | None = None,
    *,
    scope: str | None = None,
    since: datetime | None = None,
    grace: int = 3,
    skew: float = 2.0,
    settle: float = 0.0,
    master: str | None = None,
    shared: PathLike | None = None,
) -> Audit:
    """The same as `open(store).audit()`, with each bucket of scopes analysed by a Spark task.

    Args:
        store: A folder, or the URL of a copy of one, such as s3://bucket/store.
        master: Spark's master URL, if no session is running. By default Spark's own settings decide.
        shared: A folder or URL for work files, which the driver and every executor can write to. By
            default it is the store's derived/ folder.
    """
    rules = Rules(grace, skew, settle)
    if not all(map(importlib.util.find_spec, ("pyspark", "fsspec"))):
        raise MechtraceError("this needs PySpark. Install mechtrace with its extra [spark]")
    try:
        with sources.opened(None if store is None else os.fspath(store)) as source:
            if not shared and sources.filesystem_of(source.address) is None:
                with contextlib.suppress(OSError):  # reported below
                    make_folder(source.folder, source.folder / DERIVED)
            with _work_folder(os.fspath(shared or f"{source.address}/{DERIVED}")) as root:
                tables = _analysed(source, root, rules, master)
                with tables.db:
                    return triaged(report.audit(tables, scope, since), source.folder)
    except (*FAILURES, OSError) as error:
        raise MechtraceError(f"the audit stopped: {error}") from error


def _analysed(source: sources.Source, root: str, rules: Rules, master: str | None) -> Tables:
    inputs = dataclasses.replace(
        Inputs.of(source.folder, source.manifest, rules),
        segments=dict(zip(source.segments, source.manifest.segments.values(), strict=True)),
        # The first is the one that is written to.
        filesystems=list(dict.fromkeys(filter(None, map(sources.filesystem_of, (root, source.address))))),
    )
    if not inputs.spans:
        return Tables(inputs, pipeline.update(inputs, Index(root)))
    with cluster.context(master) as spark:
        size = min(buckets.SIZE, inputs.spans // (2 * spark.defaultParallelism) + 1)
        index = pipeline.update(
            inputs, Index(root), remote=functools.partial(cluster.run_all, spark), size=size
        )
    return Tables(inputs, index)


@contextlib.contextmanager
def _work_folder(shared: str) -> Iterator[str]:
    """It holds a copy of the spans, so it goes whatever happens."""
    files = sources.filesystem_of(shared)
    parent = shared.rstrip("/") if files else Path(shared).expanduser().absolute()
    root = f"{parent}/spark-{os.urandom(6).hex()}"
    try:
        if files is None:
            Path(root).mkdir(parents=True)
    except OSError as error:
        raise MechtraceError(
            f"cannot write to {parent} ({error.strerror}): give --shared another folder"
        ) from None
    try:
        yield root
    finally:
        if files is None:
            shutil.rmtree(root, ignore_errors=True)
        elif files.exists(root):
            files.rm(root, recursive=True)
