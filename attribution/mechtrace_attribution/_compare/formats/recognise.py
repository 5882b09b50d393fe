"""Tells a file's format by its content."""

import os
import re
from pathlib import Path
from typing import Any

from mechtrace_attribution._compare.formats import (
    delimited,
    harbor,
    inspect_log,
    parquet,
    promptfoo,
    records,
    swebench,
    tau2,
    tau_bench,
)
from mechtrace_attribution._compare.formats.text import check_size, read_text
from mechtrace_attribution._compare.rows import Layout
from mechtrace_attribution._compare.table import Table
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json

_JSON = re.compile(r"\s*[\[{]")


def read_table(path: Path, layout: Layout) -> Table:
    try:
        return _folder(path) if path.is_dir() else _file(path, layout)
    except OSError as error:
        raise MechtraceError(f"cannot read {error.filename or path}: {error.strerror or error}") from None
    except (AttributeError, LookupError, TypeError) as error:
        # The readers of harnesses take each field to have the type that the harness gives it.
        raise MechtraceError(
            f"{path} looks like a harness's results, but a field is missing or of the wrong type ({error}). "
            "Name its records with --rows"
        ) from None


def _folder(path: Path) -> Table:
    if table := harbor.read_folder(path) or swebench.read_folder(path):
        return table
    raise MechtraceError(f"{path} is a folder, and not a Harbor job or SWE-bench run. Give the files in it")


def _file(path: Path, layout: Layout) -> Table:
    with path.open("rb") as file:
        start = file.peek(4)[:4]
        if start == b"PAR1":
            return parquet.read(path)
        if start == b"PK\x03\x04":
            return inspect_log.read_archive(file, path, layout)
        check_size(os.fstat(file.fileno()).st_size, path)
        text = read_text(file, path)
    suffix = path.suffix.lower()
    if not text.strip():
        raise MechtraceError(f"{path} is empty")
    if not _JSON.match(text) or suffix in (".csv", ".tsv"):
        if suffix in (".json", ".jsonl", ".ndjson"):
            raise MechtraceError(f"{path}, line 1: not a JSON object or array")
        return delimited.read(text, str(path), layout)
    if records.is_lines(text):
        return records.read_lines(text, str(path), layout)
    document = parse_json(text, path)
    known = None if layout.rows else _harness(document, path, layout)
    return known or records.read(document, str(path), layout)


def _harness(document: Any, path: Path, layout: Layout) -> Table | None:
    readers = (harbor.read, promptfoo.read, tau_bench.read, tau2.read, swebench.read)
    found = (read(document, path) for read in readers)
    return inspect_log.read(document, path, layout) or next(filter(None, found), None)
