"""Where reruns are kept. Each experiment and each blame is a folder that is itself a store.

So their runs stay out of the ordinary audit, and every command can open them.
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace._interface import make_file, make_folder
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import NotJson, loads
from mechtrace_attribution._results import Experiment, Verdict
from mechtrace_attribution._store.ingest import ensure_store

EXPERIMENTS, BLAME = "experiments", "blame"
RESULT = "result.json"
FORMAT = 1
# A saved result is a few levels deep, and the time to make a table of it grows with the cube of its depth.
_MAX_DEPTH = 30
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def create(store: Path, kind: str, tag: str = "") -> Path:
    ensure_store(store)
    folder = store / kind / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}{tag}"
    try:
        make_folder(store, folder.parent)
        make_folder(store, folder)
    except OSError as error:
        raise MechtraceError(f"cannot use the store: {error}") from None
    ensure_store(folder)
    return folder


def save_result(folder: Path, result: dict[str, Any]) -> None:
    draft = folder / f"{RESULT}.draft"
    try:
        make_file(folder, draft).write_text(json.dumps({"format": FORMAT, **result}, indent=1) + "\n")
        draft.replace(folder / RESULT)
    except OSError as error:
        raise MechtraceError(f"cannot save the result: {error}") from None


def results(store: Path, kind: str) -> list[Path]:
    """Those that finished, oldest first."""
    return sorted((store / kind).glob(f"*/{RESULT}"))


def blames(store: Path) -> list[Path]:
    """The results of the store's own blames, and of those of its experiments' runs, oldest first."""
    nested = (store / EXPERIMENTS).glob(f"*/{BLAME}/*/{RESULT}")
    return sorted([*results(store, BLAME), *nested], key=lambda path: path.parent.name)


def load_result(path: Path) -> dict[str, Any]:
    try:
        result = dict(loads(path.read_bytes(), _MAX_DEPTH))
        if result["format"] > FORMAT:
            raise MechtraceError(f"{path} was saved by a newer mechtrace: upgrade it")
        _check(path.parent, result)
    except (OSError, NotJson, ValueError, TypeError, KeyError, OverflowError, *_POLARS_ERRORS) as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise MechtraceError(f"{path} is damaged ({why}). Restore it, or delete its folder") from None
    return result


def _check(folder: Path, result: dict[str, Any]) -> None:
    """Raises if a reader of the result would."""
    if folder.parent.name != BLAME:
        Experiment._from_saved(folder, result)
        return
    Verdict._from_saved(folder, result)
    texts = [text for text in (result["scope"], result["blamed_run"]) if text is not None]
    for culprit in result["culprits"]:
        texts += [culprit["channel"], culprit["source"], culprit["key"], *(culprit.get("hashes") or ())]
        texts += ["" if culprit["excerpt"] is None else culprit["excerpt"], *culprit["findings"]]
        if not isinstance(culprit.get("is_entry", False), bool) or not isinstance(culprit["findings"], list):
            raise TypeError("a culprit has a field of the wrong type")
    "".join(texts).encode()


def holding(store: Path, run_id: str) -> Path | None:
    """The folder of the finished experiment or blame that has a run whose id starts so."""
    start = json.dumps(run_id.strip())[:-1].encode()
    for path in reversed(results(store, EXPERIMENTS) + blames(store)):
        if len(start) > 6 and b'"run_id": ' + start in path.read_bytes():
            return path.parent
    return None
