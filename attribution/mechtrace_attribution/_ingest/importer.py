"""Finds the logs under some paths, has their importers read them, and counts what was new."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mechtrace._inbox import FORMAT_FILE, INBOX, InboxWriter
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._ingest import claude_code, hermes, otlp
from mechtrace_attribution._ingest.job import Format, Job, Probe, Problem
from mechtrace_attribution._ingest.json_files import objects_in
from mechtrace_attribution._ingest.run_builder import GIVEN_SCOPE
from mechtrace_attribution._store.fold import ensure_store, up_to_date
from mechtrace_attribution._store.segments import stored_ids

FORMATS: tuple[Format, ...] = (claude_code, hermes, otlp)

_LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".db", *otlp.BINARY_SUFFIXES)
_NOT_LOGS = (".git", ".venv", "node_modules", "tool-results")
_OBJECTS_TO_TELL = 30
_KNOWN = "mechtrace reads Claude Code transcripts, a Hermes Agent home or export, and OTLP JSON or protobuf"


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
    job.earlier_scopes = _given_scopes(before.paths(store))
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
    except OSError as error:
        raise MechtraceError(f"the import stopped: {error}. Run it again to add the rest") from None
    finally:
        writer.close()
    if job.problems and not ids:
        raise MechtraceError("\n".join(map(str, job.problems[:10])))
    sent = pl.DataFrame(list(ids), {"trace_id": pl.String, "span_id": pl.String}, orient="row")
    new = sent.join(stored_ids(store, before, sent), on=sent.columns, how="anti")
    return Delivery(new, {name: len(files) for name, files in found.items() if files}, skipped, job.problems)


def _given_scopes(segments: list[Path]) -> dict[str, str]:
    if not segments:
        return {}
    runs = pl.scan_parquet(segments, glob=False).filter(pl.col("detail") >= GIVEN_SCOPE, kind="run")
    return dict(runs.select("run_id", "run_scope").collect().iter_rows())


def _sort_into(found: dict[str, dict[Path, Probe]], path: Path, job: Job) -> list[Path]:
    """Files each log under `path` by its format, and returns the files that are of none."""
    if not (path.is_dir() or path.is_file()):
        raise MechtraceError(
            f"{path}: {'not a file or folder' if path.exists() else 'no such file or folder'}"
        )
    unknown, recognised, trouble = [], 0, []
    for file in _files_under(path) if path.is_dir() else [path]:
        probe, problems = _probe(file)
        if format := next((format for format in FORMATS if format.recognises(probe)), None):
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
            "\n".join(causes if causes and not unknown else [*causes, f"{path}: {what}. {_KNOWN}"])
        )
    job.problems += trouble
    return unknown


def _files_under(folder: Path) -> Iterator[Path]:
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
            is_log = name.lower().endswith(_LOG_SUFFIXES) and not name.endswith(".meta.json")
            if is_log and not name.startswith(".") and (here / name).is_file():
                yield here / name


def _probe(path: Path) -> tuple[Probe, list[Problem]]:
    trial = Job()
    try:
        with path.open("rb") as file:
            head = file.read(256)
        if not head or path.suffix.lower() in (".db", *otlp.BINARY_SUFFIXES) or head.startswith(b"SQLite"):
            return Probe(path, head, []), []
        objects = [
            _outline(value) for _, value in itertools.islice(objects_in(path, trial), _OBJECTS_TO_TELL)
        ]
    except OSError as error:
        return Probe(path, b"", []), [Problem(str(path), None, error.strerror or str(error))]
    return Probe(path, head, objects), trial.problems


def _outline(value: dict[str, object]) -> dict[str, object]:
    """Keys and short texts only, so that the probes of a large folder stay small."""
    return {key: item if isinstance(item, str) and len(item) < 300 else None for key, item in value.items()}
