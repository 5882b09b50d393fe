"""Inspect: a log in JSON, or as an .eval archive."""

import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from mechtrace_attribution._compare.formats.text import as_text, check_size
from mechtrace_attribution._compare.rows import Layout, listed, quoted
from mechtrace_attribution._compare.table import Table, dig, from_records
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json

MAX_UNPACKED = 8 * 2**30
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ROLES = {"task": "id", "trial": "epoch", "prompt": "input", "expect": "target"}
_ZSTANDARD = 93
_MEMBER_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field


def read(document: Any, path: Path, layout: Layout) -> Table | None:
    if dig(document, "eval", "task") is None or "status" not in document:
        return None
    return _table(path, [_record(sample) for sample in document.get("samples") or ()], layout)


def read_archive(file: IO[bytes], path: Path, layout: Layout) -> Table:
    try:
        archive = zipfile.ZipFile(file)
        members = {member.filename: member for member in archive.infolist()}  # the last of a name counts
        if not members.keys() & {"header.json", "_journal/start.json"}:
            raise MechtraceError(f"{path} is an archive, and not an Inspect log. Save a spreadsheet as CSV")
        if "summaries.json" in members and not layout.with_outputs:
            summaries = _load(file, archive, members["summaries.json"], path)
            latest = {(sample["id"], sample["epoch"]): sample for sample in summaries}
            return _table(path, [_record(sample) for sample in latest.values()], layout)
        samples = [m for name, m in members.items() if name.startswith("samples/") and name.endswith(".json")]
        if sum(member.file_size for member in samples) > MAX_UNPACKED:
            raise MechtraceError(f"{path} unpacks to more than the limit of {MAX_UNPACKED // 2**30} GiB")
        return _table(path, [_record(_load(file, archive, member, path)) for member in samples], layout)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, ValueError) as error:
        raise MechtraceError(f"{path} is a damaged archive: {error}") from None


def _load(file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> Any:
    source = f"{path}: {member.filename}"
    check_size(max(member.file_size, member.compress_size), source)
    if member.compress_type == _ZSTANDARD:  # which zipfile reads only from Python 3.14
        file.seek(member.header_offset)
        file.seek(sum(_MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))), 1)
        stream = pa.input_stream(pa.py_buffer(file.read(member.compress_size)), compression="zstd")
    elif member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        stream = archive.open(member)
    else:  # zipfile unpacks these with no bound
        raise MechtraceError(f"{source} is packed in a way that Inspect does not use. Pack it with deflate")
    with stream:
        data = stream.read(member.file_size + 1)
    if len(data) > member.file_size:
        raise zipfile.BadZipFile(f"{member.filename} is larger than it is listed as")
    return parse_json(as_text(data, source), source)


def _record(sample: dict[str, Any]) -> dict[str, Any]:
    kept = {key: sample.get(key) for key in ("id", "epoch", "target", "metadata", "error")}
    scores = {name: dig(score, "value") for name, score in (sample.get("scores") or {}).items()}
    prompt, choices = sample.get("input"), dig(sample, "output", "choices")
    if isinstance(prompt, list):
        prompt = "\n".join(_said(message) for message in prompt)
    output = _said(choices[0].get("message")) if choices else None
    return scores | kept | {"scores": scores, "input": prompt, "output": output}


def _said(message: Any) -> str:
    content = dig(message, "content") or ""
    return content if isinstance(content, str) else "\n".join(filter(None, (dig(p, "text") for p in content)))


def _table(path: Path, records: list[dict[str, Any]], layout: Layout) -> Table:
    if not records:
        raise MechtraceError(f"{path}: this Inspect log holds no samples")
    scorers = sorted({name for record in records for name in record["scores"]})
    notes = []
    if scorers:
        first = next(iter(max((record["scores"] for record in records), key=len)))
        if not layout.scores and len(scorers) > 1:
            notes.append(
                f"The score is that of {quoted(first)}. Choose among {listed(scorers)} with --score."
            )
        parts = next((v for record in records if isinstance(v := record["scores"].get(first), dict)), None)
        if parts and not layout.scores:
            names = listed(f"{first}.{key}" for key in parts)
            raise MechtraceError(f"{path}: the score has several parts, {names}. Choose with --score")
    score = f"scores.{first}" if scorers else "score"
    records = records if scorers else [record | {"score": None} for record in records]
    return from_records(
        str(path),
        records,
        lambda row: f"sample {records[row]['id']}",
        roles=_ROLES | {"score": score, "error": "error", "output": "output"},
        words=_GRADES,
        notes=notes,
    )
