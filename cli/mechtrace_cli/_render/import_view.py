"""Prints what an import added, and what it could not read."""

import dataclasses
import time
from pathlib import Path

from mechtrace_attribution import Imported
from mechtrace_attribution._interface import Round
from mechtrace_cli._render.output import command, plural, print_json, say

_SHOWN = 20
_SKIPPED_SHOWN = 3


def print_import(imported: Imported, *, as_json: bool, store: Path | None) -> None:
    _warn(imported)
    print_totals(imported, as_json=as_json, store=store)


def print_watching(paths: list[Path]) -> None:
    say(f"Watching {', '.join(map(str, paths))}. Ctrl-C stops.", error=True)


def print_round(done: Round, *, as_json: bool) -> None:
    _warn(done)
    _print_skipped(done.skipped, error=True)
    if done.spans:
        source = str(done.files[0]) if len(done.files) == 1 else plural(len(done.files), "file")
        say(f"{time.strftime('%H:%M:%S')} New: {_counts(done)}, from {source}", error=as_json)


def print_totals(imported: Imported, *, as_json: bool, store: Path | None) -> None:
    if as_json:
        print_json(dataclasses.asdict(imported) | {"problems": [p._asdict() for p in imported.problems]})
        return
    files = ", ".join(plural(count, f"{name} file") for name, count in imported.files.items())
    say(f"Read {files or 'no logs'}.")
    _print_skipped(imported.skipped)
    say((f"New: {_counts(imported)}." if imported.spans else "Nothing new.", "bold"))
    say(("Next: ", "bold"), command("audit", store))


def _print_skipped(skipped: list[str], *, error: bool = False) -> None:
    """Names the largest first, since a log tends to be larger than the settings beside it."""
    sizes = {path: _size(Path(path)) for path in skipped}
    folders = [path for path, size in sizes.items() if size is None]
    files = sorted((path for path in sizes if sizes[path] is not None), key=lambda path: -(sizes[path] or 0))
    for paths, what in (
        (files, f"{plural(len(files), 'file')} of other formats, or not where logs are kept"),
        (folders, f"{plural(len(folders), 'folder')} of code, or behind a link (name one to import it)"),
    ):
        if paths:
            more = ", ... (--json lists all)" if len(paths) > _SKIPPED_SHOWN else ""
            say(f"Skipped {what}: {', '.join(paths[:_SKIPPED_SHOWN])}{more}", error=error)


def _size(path: Path) -> int | None:
    """None for a folder."""
    try:
        return None if path.is_dir() else path.stat().st_size
    except OSError:
        return 0


def _warn(result: Imported | Round) -> None:
    for problem in result.problems[:_SHOWN]:
        say(("warning: ", "bold yellow"), str(problem), error=True)
    if result.problems:
        more = "; --json lists all" if len(result.problems) > _SHOWN else ""
        say(f"{plural(len(result.problems), 'bad part')} left out, the rest kept{more}.", error=True)


def _counts(result: Imported | Round) -> str:
    counts = (result.runs, "run"), (result.spans, "span"), (result.tool_calls, "tool call")
    return ", ".join(plural(*count) for count in counts)
