"""Reads result files into rows, and names their arms."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from mechtrace._interface import well_formed
from mechtrace_attribution._api import PathLike
from mechtrace_attribution._compare.columns import rows_of
from mechtrace_attribution._compare.formats.recognise import read_table
from mechtrace_attribution._compare.rows import Layout, conform
from mechtrace_attribution._errors import MechtraceError

Files = PathLike | Sequence[PathLike] | Mapping[str, PathLike]


class _File(NamedTuple):
    name: str | None
    path: Path


def read_files(given: Files, layout: Layout, notes: list[str]) -> pl.DataFrame:
    files = _files(given)
    if twice := [file for file, times in Counter(files).items() if times > 1]:
        raise MechtraceError(f"{twice[0].path} is given twice")
    if not files:
        raise MechtraceError("no files were given")
    tables = [read_table(file.path, layout) for file in files]
    parts, closed = [], []
    for file, table, default in zip(files, tables, _default_names([f.path for f in files]), strict=True):
        rows = rows_of(table, layout, notes)
        if rows.is_empty() and not layout.where:
            raise MechtraceError(f"{file.path} has no results")
        # A harness calls its arms after the model, which two files may well share.
        own_arms = layout.arm is not None or table.roles is None or len(files) == 1
        name = file.name or (None if own_arms and rows["arm"].null_count() == 0 else default)
        parts.append(rows if name is None else _in_arm(rows, well_formed(name)))
        if table.absent_fails:
            closed.append(parts[-1])
    return pl.concat([*parts, *_absent(closed)])


def _files(given: Files) -> list[_File]:
    if isinstance(given, Mapping):
        return [_File(name, _path(path)) for name, path in given.items()]
    files = []
    for entry in [given] if isinstance(given, str | os.PathLike) else given:
        name, _, path = os.fspath(entry).partition("=")
        named = name and path and not os.path.lexists(entry)
        files.append(_File(name, _path(path)) if named else _File(None, _path(entry)))
    return files


def _path(given: PathLike) -> Path:
    path = Path(given)
    return path.expanduser() if path.parts[:1] == ("~",) else path


def _default_names(paths: list[Path]) -> list[str]:
    """The stem; for paths that share one, the nearest folder that tells them apart."""
    wholes = [Path(os.path.normpath(path.absolute())) for path in paths]
    options = [
        [path.name if path.is_dir() else path.stem, *(p.name for p in path.parents), path.name]
        for path in wholes
    ]
    names = []
    for whole, own in zip(wholes, options, strict=True):
        rivals = [other for other in options if other[0] == own[0] and other != own]
        apart = (name for n, name in enumerate(own) if all(other[n : n + 1] != [name] for other in rivals))
        names.append(next(filter(None, apart), str(whole)))
    return names


def _in_arm(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    several = rows["arm"].n_unique() > 1
    return rows.with_columns(arm=pl.lit(f"{name}/") + pl.col("arm") if several else pl.lit(name))


def _absent(parts: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """A failure for each task that one of these files lists and another's arm lacks."""
    if not parts:
        return []
    rows = pl.concat(parts)
    every = rows.select("arm").unique().join(rows.select("task").unique(), how="cross")
    return [conform(every.join(rows, on=["arm", "task"], how="anti").with_columns(score=0.0))]
