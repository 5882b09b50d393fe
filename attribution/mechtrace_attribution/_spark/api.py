"""The driver deals the spans, executors audit each group, and the driver runs the steps across scopes."""

import contextlib
import importlib.util
import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from mechtrace._interface import make_folder
from mechtrace_attribution._api import PathLike
from mechtrace_attribution._audit.analysis import Analysis
from mechtrace_attribution._audit.database import FAILURES, Database, Rules
from mechtrace_attribution._audit.groups import dealing, gather, job
from mechtrace_attribution._audit.groups.cache import DERIVED
from mechtrace_attribution._audit.mapped import mapping_of
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries import report
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._spark import cluster, sources
from mechtrace_attribution._store import reruns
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
    """The same as `open(store).audit()`, with each group of scopes audited by a Spark task.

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
            if not source.segments:
                return triaged(report.audit(Analysis([], rules), scope, since), source.folder)
            if not shared and sources.filesystem_of(source.address) is None:
                with contextlib.suppress(OSError):  # reported below
                    make_folder(source.folder, source.folder / DERIVED)
            with _work_folder(os.fspath(shared or f"{source.address}/{DERIVED}")) as root:
                tables = _audited(source, root, rules, master)
                with tables.db:
                    return triaged(
                        report.audit(tables, scope, since, mapping_of(source.folder)), source.folder
                    )
    except (*FAILURES, OSError) as error:
        raise MechtraceError(f"the audit stopped: {error}") from error


def _audited(source: sources.Source, root: str, rules: Rules, master: str | None) -> Database:
    gaps, spans = source.manifest.lost_times(), sum(source.manifest.segments.values())

    def database() -> Database:
        made = Database(rules, gaps, source.manifest.shadow or source.folder)
        for files in {sources.filesystem_of(source.address), sources.filesystem_of(root)} - {None}:
            made.db.register_filesystem(files)
        return made

    with cluster.context(master) as spark:
        size = min(dealing.GROUP_SPANS, spans // (2 * spark.defaultParallelism) + 1)
        dealer = dealing.Dealer(root, size, sources.filesystem_of(root))
        places, extent = dealer.deal_all(database(), source.segments, mapping_of(source.folder))
        cluster.run_all(spark, job.jobs(root, places, rules, gaps, extent))
    tables = database()
    gather.gather(tables, root, places.with_columns(live=True), reruns.results(source.folder, reruns.BLAME))
    return tables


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
