"""Finds the logs under some paths, has their importers read them, and counts what was new."""

import itertools
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mechtrace._inbox import FORMAT_FILE, INBOX, InboxWriter
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._ingest import (
    atif,
    claude_code,
    codex,
    deepseek,
    hermes,
    messages,
    openclaw,
    openinference,
    otlp,
    zstd,
)
from mechtrace_attribution._ingest.job import Format, Job, Probe, Problem
from mechtrace_attribution._ingest.json_files import values_in
from mechtrace_attribution._ingest.run_builder import GIVEN_SCOPE
from mechtrace_attribution._ingest.values import mappings
from mechtrace_attribution._store.fold import ensure_store, up_to_date
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.schema import IDENTITY, REMNANT_DETAIL, SCOPE_GIVEN
from mechtrace_attribution._store.segments import stored_copies

# A file is of the first that recognises it. ATIF follows the agents whose own logs it may repeat.
FORMATS: tuple[Format, ...] = (
    codex,
    openclaw,
    deepseek,
    claude_code,
    hermes,
    atif,
    otlp,
    openinference,
    messages,
)

_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".db", *otlp.BINARY_SUFFIXES)
_PACKED_LOGS = tuple(log + packed for log in (".jsonl", ".json") for packed in zstd.SUFFIXES)
_NOT_LOGS = (".git", ".venv", "node_modules", "tool-results")
_OBJECTS_TO_TELL = 30
KNOWN = (
    "mechtrace reads the logs of Claude Code, Codex, OpenClaw, pi, DeepSeek Harness and Hermes Agent, "
    "ATIF trajectories, OpenAI-style message lists, OpenInference span lists, and OTLP"
)

_log = logging.getLogger("mechtrace")


class NothingRead(MechtraceError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems[:10])))
        self.problems = problems


@dataclass(frozen=True)
class Delivery:
    """What one import sent to the store."""

    new_spans: pl.DataFrame  # trace_id, span_id
    files: dict[str, int]
    skipped: list[str]
    problems: list[Problem]


def import_paths(paths: list[Path], store: Path, scope: str | None) -> Delivery:
    job = Job(scope)
    found: dict[str, dict[Path, Probe]] = defaultdict(dict)
    skipped = [str(file) for path in paths for file in _sort_into(found, path, job)]
    ensure_store(store)
    before = up_to_date(store)
    _recall_runs(before.paths(store), job)
    ids: set[tuple[str, str]] = set()
    writer = InboxWriter(store)
    try:
        for format in FORMATS:
            for batch in format.read(list(found[format.NAME].values()), job):
                writer.append(batch.SerializeToString())
                libraries = (library for group in batch.resource_spans for library in group.scope_spans)
                ids.update(
                    (s.trace_id.hex(), s.span_id.hex()) for library in libraries for s in library.spans
                )
            job.traces.update(trace_id for trace_id, _ in ids)
    except OSError as error:
        raise MechtraceError(f"the import stopped: {error}. Run it again to add the rest") from None
    finally:
        writer.close()
    if job.problems and not ids:
        raise NothingRead(job.problems)
    sent = pl.DataFrame(list(ids), {"trace_id": pl.String, "span_id": pl.String}, orient="row")
    new = _new_among(sent, store, before)
    return Delivery(new, {name: len(files) for name, files in found.items() if files}, skipped, job.problems)


def _new_among(sent: pl.DataFrame, store: Path, before: Manifest) -> pl.DataFrame:
    """The spans that the store did not hold, or held only as a remnant that has now been replaced."""
    columns, is_whole = [*IDENTITY, "detail"], pl.col("detail").ne_missing(REMNANT_DETAIL)
    held = stored_copies(store, before, sent, columns)
    new, remnants = sent.join(held, on=IDENTITY, how="anti"), held.filter(~is_whole)
    if not before.forgotten and remnants.is_empty():
        return new
    after = up_to_date(store, quiet=True)
    if before.forgotten and (left_out := len(new) - len(stored_copies(store, after, new, IDENTITY))):
        _log.warning("Left out as forgotten: %s span%s.", f"{left_out:,}", "s" * (left_out != 1))
    return pl.concat([new, stored_copies(store, after, remnants, columns).filter(is_whole).select(IDENTITY)])


def _recall_runs(segments: list[Path], job: Job) -> None:
    if not segments:
        return
    stored = pl.scan_parquet(segments, glob=False).filter(pl.col("detail").is_not_null(), kind="run")
    pruned_given = (pl.col("detail") == REMNANT_DETAIL) & pl.col("attributes").str.contains(
        SCOPE_GIVEN, literal=True
    )
    given = (pl.col("detail") >= GIVEN_SCOPE) | pruned_given
    runs = stored.select("trace_id", "run_id", "run_scope", given=given).collect()
    job.traces = set(runs["trace_id"])
    job.earlier_scopes = dict(runs.filter("given").select("run_id", "run_scope").rows())


def check_exists(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        raise MechtraceError(
            f"{path}: {'not a file or folder' if path.exists() else 'no such file or folder'}"
        )


def format_of(probe: Probe) -> Format | None:
    return next((format for format in FORMATS if format.recognises(probe)), None)


def _sort_into(found: dict[str, dict[Path, Probe]], path: Path, job: Job) -> list[Path]:
    """Files each log under `path` by its format, and returns the files that are of none."""
    check_exists(path)
    unknown, recognised, trouble = [], 0, []
    for file in files_under(path) if path.is_dir() else [path]:
        probe, problems = probe_of(file)
        if format := format_of(probe):
            found[format.NAME][file.resolve()] = probe
            recognised += 1
        elif problems and not probe.objects:
            trouble.append(problems[0])
        else:
            unknown.append(file)
    if not recognised:
        what = "no logs were found here" if path.is_dir() else "not a log of a known format"
        causes = [str(problem) for problem in trouble[:10]]
        raise MechtraceError(
            "\n".join(causes if causes and not unknown else [*causes, f"{path}: {what}. {KNOWN}"])
        )
    job.problems += trouble
    return unknown


def files_under(folder: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(folder):
        here = Path(place)
        if FORMAT_FILE in files and INBOX in folders:  # a mechtrace store
            folders.clear()
            continue
        if hermes.DATABASE in files:  # the rest of a Hermes home is settings, credentials and code
            folders[:] = [name for name in folders if name == "profiles"]
            files = [name for name in files if name == hermes.DATABASE or name.endswith(".jsonl")]
        folders[:] = sorted(name for name in folders if name not in _NOT_LOGS)
        for name in sorted(files):
            is_log = name.lower().endswith(_LOG_SUFFIXES + _PACKED_LOGS) and not name.endswith(".meta.json")
            if is_log and not name.startswith(".") and (here / name).is_file():
                yield here / name


def probe_of(path: Path) -> tuple[Probe, list[Problem]]:
    trial = Job()
    try:
        with path.open("rb") as file:
            head = file.read(256)
        if not head or path.suffix.lower() in (".db", *otlp.BINARY_SUFFIXES) or head.startswith(b"SQLite"):
            return Probe(path, head, []), []
        objects = [_outline(value) for value in itertools.islice(_objects(path, trial), _OBJECTS_TO_TELL)]
    except OSError as error:
        return Probe(path, b"", []), [Problem(str(path), None, error.strerror or str(error))]
    return Probe(path, head, objects), trial.problems


def _objects(path: Path, trial: Job) -> Iterator[dict[str, object]]:
    """As `objects_in`, and a list within a list gives its first."""
    for line, value in values_in(path, trial):
        for element in value if isinstance(value, list) else [value]:
            first = element[0] if isinstance(element, list) and element else element
            if isinstance(first, dict):
                yield first
            else:
                trial.report(path, line, "not a JSON object")


def _outline(value: dict[str, object], *, is_top: bool = True) -> dict[str, object]:
    """Keys, short texts and the first of its messages, so that the probes of a large folder stay small."""
    outline: dict[str, object] = {
        key: item if isinstance(item, str) and len(item) < 300 else None for key, item in value.items()
    }
    if is_top and "messages" in value:
        outline["messages"] = [_outline(first, is_top=False) for first in mappings(value["messages"])[:3]]
    return outline
