"""Finds the logs under some paths, has their importers read them, and counts what was new."""

import functools
import logging
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from mechtrace._interface import InboxWriter
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._importers import (
    atif,
    claude_code,
    codex,
    deepseek,
    hermes,
    messages,
    openclaw,
    openinference,
    otlp,
    snapshots,
)
from mechtrace_attribution._importers.job import Format, Job, Probe, Problem
from mechtrace_attribution._importers.probe import NOT_AN_OBJECT, could_be_log, is_named_json, probe_of
from mechtrace_attribution._importers.run_builder import GIVEN_SCOPE
from mechtrace_attribution._importers.stored import Leftovers
from mechtrace_attribution._importers.walk import Entry, entries_of
from mechtrace_attribution._store.ingest import ensure_store, up_to_date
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

KNOWN = (
    "mechtrace reads the logs of Claude Code, Codex, OpenClaw, pi, DeepSeek Harness and Hermes Agent, "
    "ATIF trajectories, OpenAI-style message lists, OpenInference span lists, and OTLP. Without --watch, "
    "it also reads a memory store: Markdown, a mem0 export or history.db, a Letta agent file, or a JSON "
    "list of memories, which needs 'memories' in its file's name if its fields are unusual"
)

_log = logging.getLogger("mechtrace")


class NothingRead(MechtraceError):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(map(str, problems[:10])))
        self.problems = problems


class Examined(NamedTuple):
    """With neither a format nor trouble, it is skipped."""

    probe: Probe
    format: Format | None
    trouble: Problem | None


@dataclass(frozen=True)
class Delivery:
    """What one import sent to the store."""

    new_spans: pl.DataFrame  # trace_id, span_id
    files: dict[str, int]
    skipped: list[str]
    problems: list[Problem]


def import_paths(paths: list[Path], store: Path, scope: str | None, masks: bool) -> Delivery:
    job = Job(scope, masks=masks)
    found: dict[str, dict[Path, Probe]] = defaultdict(dict)
    stores: dict[Path, snapshots.Snapshot] = {}
    skipped = [str(file) for path in paths for file in _sort_into(found, stores, path, store, job)]
    ensure_store(store)
    before = up_to_date(store)
    job.segments = before.paths(store)
    _recall_runs(job)
    ids: set[tuple[str, str]] = set()
    writer, leftovers = InboxWriter(store), Leftovers(job.segments)
    readers = [functools.partial(format.read, list(found[format.NAME].values())) for format in FORMATS]
    readers.append(functools.partial(snapshots.batches_of, list(stores.values())))
    try:
        for read in readers:
            for batch in read(job):
                writer.append(batch.SerializeToString())
                leftovers.note(batch)
                libraries = (library for group in batch.resource_spans for library in group.scope_spans)
                ids.update(
                    (s.trace_id.hex(), s.span_id.hex()) for library in libraries for s in library.spans
                )
            job.traces.update(trace_id for trace_id, _ in ids)
        for withdrawal in leftovers.withdrawals(ids):
            writer.append(withdrawal)
    except OSError as error:
        raise MechtraceError(f"the import stopped: {error}. Run it again to add the rest") from None
    finally:
        writer.close()
    # Of a memory store only the change is sent, so it may have been read though nothing was.
    if job.problems and not ids and not any(one.past or one.present for one in stores.values()):
        raise NothingRead(job.problems)
    sent = pl.DataFrame(list(ids), {"trace_id": pl.String, "span_id": pl.String}, orient="row")
    new = _new_among(sent, store, before)
    counts = Counter({name: len(files) for name, files in found.items() if files})
    for snapshot in stores.values():
        counts[snapshot.format] += snapshot.files
    return Delivery(new, dict(counts), skipped, job.problems)


def _new_among(sent: pl.DataFrame, store: Path, before: Manifest) -> pl.DataFrame:
    """The spans that the store did not hold, or held only as a tombstone that has now been replaced."""
    columns, is_whole = [*IDENTITY, "detail"], pl.col("detail").ne_missing(REMNANT_DETAIL)
    held = stored_copies(store, before, sent, columns)
    new, tombstones = sent.join(held, on=IDENTITY, how="anti"), held.filter(~is_whole)
    if not before.forgotten and tombstones.is_empty():
        return new
    after = up_to_date(store, quiet=True)
    if before.forgotten and (left_out := len(new) - len(stored_copies(store, after, new, IDENTITY))):
        _log.warning("Left out as forgotten: %s span%s.", f"{left_out:,}", "s" * (left_out != 1))
    return pl.concat(
        [new, stored_copies(store, after, tombstones, columns).filter(is_whole).select(IDENTITY)]
    )


def _recall_runs(job: Job) -> None:
    if not job.segments:
        return
    stored = pl.scan_parquet(job.segments, glob=False).filter(pl.col("detail").is_not_null(), kind="run")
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
    # OpenClaw's diagnostic traces repeat its sessions, and would pass for Claude Code's transcripts.
    if any(value.get("traceSchema") == "openclaw-trajectory" for value in probe.objects):
        return None
    return next((format for format in FORMATS if format.recognises(probe)), None)


def examine(entry: Entry) -> Examined | None:
    """None for a file that could not be a log, of which the user need not hear."""
    path, unread = entry.path, Probe(entry.path, b"", [])
    if entry.error is not None:
        return Examined(unread, None, Problem(str(path), None, entry.error))
    if not (entry.is_named or entry.is_folder or could_be_log(path)):
        return None
    if not entry.is_wanted:
        return Examined(unread, None, None)
    probe, problems = probe_of(path)
    format = format_of(probe)
    is_meant = entry.is_named or is_named_json(path) or not probe.head
    is_broken = problems and is_meant and format is None and not probe.objects
    return Examined(probe, format, problems[0] if is_broken else None)


def _shows_logs(examined: Examined) -> bool:
    """In a folder, JSON Lines that cannot be parsed are taken for a damaged log."""
    if examined.format:
        return not snapshots.could_be_store(examined.probe)
    is_damaged = examined.trouble is not None and examined.trouble.message != NOT_AN_OBJECT
    return is_damaged and examined.probe.path.suffix.lower() == ".jsonl"


def _sort_into(
    found: dict[str, dict[Path, Probe]],
    stores: dict[Path, snapshots.Snapshot],
    path: Path,
    store: Path,
    job: Job,
) -> list[Path]:
    """Files each log or memory store under `path`, and returns what else could be a log or hold one."""
    check_exists(path)
    entries = list(entries_of(path))
    files = list(filter(None, map(examine, entries)))
    has_logs = any(_shows_logs(file) for file in files if file.format or path.is_dir())
    taken = {} if has_logs else {one.path: one for one in snapshots.snapshots_at(path, entries, store, job)}
    stores |= {place.resolve(): one for place, one in taken.items()}
    unknown, recognised, trouble = [], len(taken), []
    for probe, format, problem in (file for file in files if file.probe.path not in taken):
        if format:
            found[format.NAME][probe.path.resolve()] = probe
            recognised += 1
        elif problem and not (taken and problem.message == NOT_AN_OBJECT):
            trouble.append(problem)
        else:
            unknown.append(probe.path)
    if not recognised:
        what = "no logs were found here" if path.is_dir() else "not a log of a known format"
        causes = [str(problem) for problem in trouble[:10]]
        skipped = [f"{other}: skipped" for other in unknown[:10] if other != path]
        raise MechtraceError(
            "\n".join(causes if causes and not unknown else [*causes, *skipped, f"{path}: {what}. {KNOWN}"])
        )
    job.problems += trouble
    return unknown
