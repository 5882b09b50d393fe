"""Reads a folder of Markdown, or one file, and the versions that git has of it."""

import codecs
import itertools
from collections.abc import Iterator
from pathlib import Path, PurePath

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import read_bytes
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.snapshots import git
from mechtrace_attribution._importers.snapshots.snapshot import (
    MAX_MEMORIES,
    Entry,
    Name,
    Snapshot,
    check_count,
    in_order,
    plain,
)
from mechtrace_attribution._importers.walk import NOT_ENTERED

NAME = "Markdown"
MAX_FILE, MAX_TOTAL = 16 * 2**20, 256 * 2**20
_SUFFIXES = (".md", ".markdown")
_AGENTS_FOLDERS = (".claude", ".agents", ".codex")
_LAST_SECOND = 2**32


def is_markdown(path: PurePath) -> bool:
    return path.suffix.lower() in _SUFFIXES


def notes_among(path: Path, files: list[Path]) -> list[Path]:
    """A link is left out, since its target would be counted twice or is no part of the folder."""
    if not path.is_dir():
        return [path] if is_markdown(path) else []
    return [f for f in files if _is_note(f.relative_to(path)) and f.is_file() and not f.is_symlink()]


def read(path: Path, notes: list[Path], job: Job, *, is_whole: bool) -> Snapshot:
    real = path.resolve()
    folder, only = (real, None) if path.is_dir() else (real.parent, real.name)
    check_count(path, len(notes))
    if sum(min(note.stat().st_size, MAX_FILE) for note in notes) > MAX_TOTAL:
        raise MechtraceError(f"{path}: over the limit of {MAX_TOTAL // 2**20} MiB of Markdown for one store")
    present = []
    for note in notes:
        if (text := _text_of(note, job)) is not None:
            name = _name(folder, PurePath(only or note.relative_to(path)))
            present.append(Entry(name, text, _bounded(note.stat().st_mtime_ns)))
    past = []
    try:
        past = in_order(_history(folder, only, job)) if git.is_in_repository(folder) else []
    except git.GitError as error:
        job.report(path, None, f"its git history was left out: {error}")
    # Deleting a file changes the time of the folder that held it.
    time = max(place.stat().st_mtime_ns for place in {path, *(note.parent for note in notes if not only)})
    is_full = is_whole and len(present) == len(notes)
    return Snapshot(NAME, path, time, past, in_order(present), is_full, files=len(notes))


def _is_note(inside: PurePath) -> bool:
    hidden = (part.startswith(".") and part not in _AGENTS_FOLDERS for part in inside.parts)
    return is_markdown(inside) and not any(hidden) and set(inside.parts).isdisjoint(NOT_ENTERED)


def _name(folder: Path, inside: PurePath) -> Name:
    if inside.name.lower() == "skill.md":
        return Name((folder / inside).parent.name, channel="skill", shelf="/".join(inside.parts[:-2]))
    return Name(inside.as_posix())


def _bounded(time: int) -> int:
    return min(max(time, 1), _LAST_SECOND * 10**9)


def _decoded(data: bytes, errors: str = "strict") -> str:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return plain(data.decode("utf-16" if is_wide else "utf-8", errors))


def _text_of(note: Path, job: Job) -> str | None:
    try:
        return _decoded(read_bytes(note, "Markdown file", MAX_FILE))
    except UnicodeDecodeError as error:
        job.report(note, error.object.count(b"\n", 0, error.start) + 1, "not UTF-8 text; save it as UTF-8")
    except MechtraceError as error:
        job.report(note, None, str(error).replace(f"{note} is ", "").replace(f" {note}", ""))
    return None


def _history(folder: Path, only: str | None, job: Job) -> Iterator[Entry]:
    def name_of(path: str) -> Name | None:
        return _name(folder, PurePath(path)) if path == only or _is_note(PurePath(path)) else None

    patterns = [f":(literal){only}"] if only else [f":(icase)*{suffix}" for suffix in _SUFFIXES]
    changes = list(itertools.islice(git.changes(folder, patterns, MAX_MEMORIES + 1), MAX_MEMORIES + 1))
    if len(changes) > MAX_MEMORIES:
        raise git.GitError(f"it is over the limit of {MAX_MEMORIES:,} changes")
    blobs = [change.blob for change in changes if change.blob and name_of(change.path)]
    sizes = git.sizes(folder, blobs)
    if sum(sizes[blob] for blob in blobs if sizes[blob] <= MAX_FILE) > MAX_TOTAL:
        raise git.GitError(f"it is over the limit of {MAX_TOTAL // 2**20} MiB")
    contents = git.contents(folder, [blob for blob, size in sizes.items() if size <= MAX_FILE])
    for commit, seconds, old_path, path, blob in changes:
        old, new, time = name_of(old_path), name_of(path) if blob else None, _bounded(seconds * 10**9)
        is_move = old and new and old != new and old._replace(key=new.key) == new
        if old and old != new and not is_move:
            yield Entry(old, None, time, commit=commit)
        if new and blob in contents:
            # An old version cannot be mended, so bad bytes in it are replaced rather than reported.
            text = _decoded(contents[blob], "replace")
            yield Entry(new, text, time, commit=commit, moved_from=old if is_move else None)
        elif new:
            job.report(folder / path, None, f"in {commit[:8]}, over the limit of {MAX_FILE // 2**20} MiB")
