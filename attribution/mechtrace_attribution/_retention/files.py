"""A forgotten scope's traces outside the segments."""

import contextlib
import json
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace._interface import INBOX, SUFFIX, content_hash, make_folder, seal
from mechtrace._interface import SEEN_FOLDER as _FILES_SEEN
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import forgotten, reruns
from mechtrace_attribution._store.damage import SET_ASIDE
from mechtrace_attribution._store.ingest import locked, up_to_date
from mechtrace_attribution._store.manifest import SEGMENTS

_REMOVING = "removing"
_CHUNK = 16 * 2**20


def reruns_with(store: Path, scopes: list[str], runs: Collection[str], texts: list[str]) -> list[Path]:
    """The experiments and blames that ran in the scope, blamed one of its runs, or hold one of its texts."""
    folders = [
        path for kind in (reruns.EXPERIMENTS, reruns.BLAME) for path in sorted((store / kind).glob("*/"))
    ]
    return [
        folder
        for folder in folders
        if folder.is_dir() and (_is_about(folder, scopes, runs) or _holds(folder, scopes, texts))
    ]


def set_aside(store: Path) -> list[Path]:
    """All of them: a damaged file cannot be shown to be free of anyone's data."""
    return sorted(path for path in (store / SET_ASIDE).rglob("*") if path.is_file())


def files_seen(store: Path, scope: str, artifacts: pl.DataFrame) -> list[Path]:
    """`artifacts` has the scope, channel, source and key of each of its items."""
    marks = {content_hash(json.dumps(artifact)) for artifact in artifacts.iter_rows()}
    return [
        path
        for path in sorted((store / _FILES_SEEN).glob("*"))
        if path.name in marks or json.dumps(scope).encode() in path.read_bytes().splitlines()
    ]


def remove(store: Path, paths: list[Path]) -> None:
    """A folder is moved away first, so that a kill leaves none half there."""
    trash = store / _REMOVING
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            make_folder(store, trash)
            path.rename(trash / f"{path.parent.name}-{path.name}")
        else:
            path.unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(trash)


def sweep(store: Path) -> None:
    """Deletes what held the spans before the forget: old segments, inbox files and catalogues."""
    try:
        sealed = _seal_inbox(store)
        with locked(store) as manifest:
            manifest.retired = {}
            manifest.save(store)
            live = set(manifest.paths(store))
            old = [path for path in (store / SEGMENTS).glob("*") if path not in live]
            remove(store, [*old, *sealed, *set_aside(store)])
            forgotten.drop_catalogues(store, manifest)
    except (OSError, MechtraceError) as error:
        raise MechtraceError(f"some files still hold the scope's data ({error}). Run forget again") from None


def empty_inbox(store: Path) -> None:
    """A live writer's file still holds the spans that were ingested from it."""
    try:
        if sealed := _seal_inbox(store):
            with locked(store):
                remove(store, sealed)
    except (OSError, MechtraceError) as error:
        raise MechtraceError(f"the inbox still holds pruned spans ({error}). Run prune again") from None


def _seal_inbox(store: Path) -> list[Path]:
    """The files that may be deleted after the next ingest."""
    sealed = []
    for path in (store / INBOX).glob(f"*{SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_size:
                seal(path)
                sealed.append(path)
    return sealed


def _is_about(folder: Path, scopes: list[str], runs: Collection[str]) -> bool:
    try:
        result = reruns.load_result(folder / reruns.RESULT)
    except MechtraceError:  # unfinished or damaged: its files are searched
        return False
    culprits = (culprit.get("scope") for culprit in result.get("culprits", ()))
    return bool({result.get("scope"), *culprits} & {*scopes}) or result.get("blamed_run") in runs


def _holds(folder: Path, scopes: list[str], texts: list[str]) -> bool:
    with contextlib.suppress(MechtraceError):  # then its inbox is searched as it is
        up_to_date(folder)
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".parquet" and path.parent.name == SEGMENTS:
            if _segment_holds(path, scopes, texts):
                return True
        elif texts and any(_has_any(pl.Series([chunk]), texts) for chunk in _chunks(path)):
            return True
    return False


def _segment_holds(path: Path, scopes: list[str], texts: list[str]) -> bool:
    try:
        for batch in pq.ParquetFile(path).iter_batches(8192):
            spans = pl.DataFrame(batch)
            hits = spans["records"].explode().struct.unnest()
            named = pl.concat([spans["run_scope"], spans["scope"], hits["scope"], forgotten.user_of(spans)])
            said = pl.concat(
                [hits["content"], *(spans[column] for column in (*forgotten.TEXTS, "attributes"))]
            )
            if named.is_in(scopes).any() or (texts and _has_any(said, texts)):
                return True
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError):
        return True  # it cannot be shown not to
    return False


def _has_any(said: pl.Series, texts: list[str]) -> bool:
    return bool(said.str.contains_any(texts, ascii_case_insensitive=True).any())


def _chunks(path: Path) -> Iterator[str]:
    """They overlap, so that no text is cut in two."""
    with path.open("rb") as file:
        tail = b""
        while chunk := file.read(_CHUNK):
            yield (tail + chunk).decode(errors="ignore")
            tail = chunk[-_CHUNK // 16 :]
