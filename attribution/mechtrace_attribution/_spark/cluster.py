"""Runs jobs as Spark tasks."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mechtrace_attribution._audit.inputs import code_digest
from mechtrace_attribution._audit.stages.job import Job, Partition
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._spark.sources import filesystem_of


@contextlib.contextmanager
def context(master: str | None) -> Iterator[Any]:
    """The running SparkContext, or one that is started for the block."""
    from py4j.protocol import Py4JError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException

    running = SparkContext._active_spark_context
    try:
        if running:
            yield running
            return
        if not shutil.which("java", path=f"{home}/bin" if (home := os.environ.get("JAVA_HOME")) else None):
            raise MechtraceError("Spark needs Java 17 or later, on PATH or in JAVA_HOME")
        settings = SparkConf().setAppName("mechtrace audit").set("spark.log.level", "ERROR")
        settings.set("spark.ui.showConsoleProgress", str(sys.stderr.isatty()))
        if master:
            settings.setMaster(master)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        with SparkContext(conf=settings) as started:
            yield started
    except (Py4JError, PySparkException) as error:
        raise MechtraceError(f"Spark failed: {_reason(error)}") from error


def run_all(spark: Any, jobs: list[Job]) -> None:
    ours = code_digest()
    tasks = spark.parallelize(jobs, len(jobs))
    if problem := next(filter(None, tasks.map(lambda job: _run(job, ours)).collect()), None):
        raise MechtraceError(problem)


def _run(job: Job, digest: str) -> str | None:
    """On an executor. What no retry can fix is returned, not raised."""
    from pyspark import TaskContext

    if code_digest() != digest:
        return "an executor has another version of mechtrace or DuckDB than the driver"
    assert isinstance(job.source, Partition)
    files, first = filesystem_of(job.folder), job.source.files[0]
    if not (files.exists(first) if files else Path(first).exists()):
        root = job.folder.rpartition("/")[0]
        return f"an executor cannot see {root}: give --shared a path or URL that every machine can write to"
    task = TaskContext.get()
    job.run(threads=task.cpus() if task else 1)
    return None


def _reason(error: Exception) -> str:
    """Of a Java or Python traceback, the line that says what went wrong."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    said = [line for line in lines if "Error" in line or "Exception" in line]
    return re.sub(r"^[: ]*(?:[\w.]+(?:Error|Exception): )?", "", (said or lines or [repr(error)])[-1])[:500]
