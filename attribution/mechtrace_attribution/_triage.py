"""What people decided about findings. It is kept in the store's triage.json, and no audit changes it."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace._interface import make_file
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._store.locks import lock

FILE = "triage.json"
FORMAT = 1
DECISIONS = ("open", "resolved", "ignored")
SETTLED = ("resolved", "ignored")
MAX_NOTE = 2000

_MAX_BYTES = 256 * 2**20
# The last_seen of these moves with every run of the scope, though nothing new went wrong.
_STANDING = ("never_read",)
_TIME = pl.Datetime("us", "UTC")
_COLUMNS = {
    "id": pl.String(),
    "triage": pl.String(),
    "note": pl.String(),
    "triaged_at": _TIME,
    "_seen": _TIME,
}

_Entries = dict[str, dict[str, Any]]


def marked(findings: pl.DataFrame, store: Path) -> pl.DataFrame:
    """Adds `triage` (open, resolved, ignored or regressed), `note` and `triaged_at`."""
    rows = [
        (id_, entry["state"], entry.get("note"), _moment(entry, "at"), _moment(entry, "last_seen"))
        for id_, entry in _load(store).items()
    ]
    # Spans from before the decision may arrive after it, and the agent's clock may be ahead of ours.
    again = pl.col("last_seen").cast(_TIME) > pl.max_horizontal("triaged_at", "_seen")
    regressed = (pl.col("triage") == "resolved") & again & ~pl.col("kind").is_in(_STANDING)
    state = pl.when(regressed).then(pl.lit("regressed")).otherwise(pl.col("triage").fill_null("open"))
    decided = pl.DataFrame(rows, _COLUMNS, orient="row")
    return (
        findings.join(decided, "id", "left", maintain_order="left").with_columns(triage=state).drop("_seen")
    )


def triaged(audit: Audit, store: Path) -> Audit:
    if "triage" in audit.findings.columns:
        return audit
    return dataclasses.replace(audit, findings=marked(audit.findings, store))


def decide(
    store: Path, last_seen: Mapping[str, datetime], state: str | None, note: str | None
) -> Callable[[], None]:
    """`last_seen` has the findings, by id. A state or note of None is left as it is.

    It gives a function that takes the decision back.
    """
    if state not in (*DECISIONS, None):
        raise MechtraceError(f"a finding can be {', '.join(DECISIONS)}; not {state!r}")
    if note is not None and len(note) > MAX_NOTE:
        raise MechtraceError(f"a note can have {MAX_NOTE:,} characters, and this has {len(note):,}")
    now = datetime.now(UTC).isoformat()
    with _editing(store) as entries:
        before = {id_: dict(entries.get(id_, {"state": "open"})) for id_ in last_seen}
        for id_, seen in last_seen.items():
            entry = entries.setdefault(id_, {"state": "open"})
            if state is not None:
                entry.update(state=state, at=now, last_seen=seen.isoformat())
            if note is not None:
                entry["note"] = note.strip().encode(errors="replace").decode() or None
    return functools.partial(_restore, store, before, {id_: entries[id_] for id_ in before})


def _restore(store: Path, before: _Entries, after: _Entries) -> None:
    with _editing(store) as entries:
        if any(entries.get(id_) != (one if _is_kept(one) else None) for id_, one in after.items()):
            raise MechtraceError("one of these findings has been changed since, so nothing was undone")
        entries.update(before)


def _is_kept(entry: dict[str, Any]) -> bool:
    return entry["state"] != "open" or bool(entry.get("note"))


@contextlib.contextmanager
def _editing(store: Path) -> Iterator[_Entries]:
    try:
        with lock(store, "triage.lock"):
            yield (entries := _load(store))
            _save(store, {id_: one for id_, one in entries.items() if _is_kept(one)})
    except OSError as error:
        raise MechtraceError(f"cannot save {store / FILE}: {error.strerror}") from None


def drop(
    store: Path, findings: Callable[[], Collection[str]], clean: Callable[[str], str], *, dry_run: bool
) -> int:
    """Removes the entries of some findings, cleans the notes of the rest, and says how many changed."""
    if not _load(store):
        return 0
    ids = findings()
    with contextlib.nullcontext() if dry_run else lock(store, "triage.lock"):
        entries = _load(store)
        kept = {
            id_: entry | ({"note": clean(entry["note"])} if entry.get("note") else {})
            for id_, entry in entries.items()
            if id_ not in ids
        }
        if not dry_run:
            _save(store, kept)
    return sum(kept.get(id_) != entry for id_, entry in entries.items())


def revision(store: Path) -> tuple[int, ...]:
    """Changes whenever a decision does."""
    try:
        status = (store / FILE).stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _load(store: Path) -> _Entries:
    path = store / FILE
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise MechtraceError(f"{path} is over the limit of {_MAX_BYTES // 2**20} MiB")
        document = json.loads(path.read_bytes())
        if not isinstance(document["format"], int | float):
            raise ValueError("its format is not a number")
        if document["format"] > FORMAT:
            raise MechtraceError(f"{path} was saved by a newer mechtrace: upgrade it")
        entries: _Entries = document["findings"]
        for id_, entry in entries.items():
            if entry["state"] not in DECISIONS:
                raise ValueError(f"the state of {id_} is not one of {', '.join(DECISIONS)}")
            (id_ + (entry.get("note") or "")).encode()
            _moment(entry, "at"), _moment(entry, "last_seen")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise MechtraceError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else error
        raise MechtraceError(f"{path} is damaged ({why}). Fix it, or delete it to reopen all") from None
    return entries


def _moment(entry: dict[str, Any], field: str) -> datetime | None:
    if entry.get(field) is None:
        return None
    given = datetime.fromisoformat(entry[field])
    return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC)


def _save(store: Path, entries: _Entries) -> None:
    draft = store / f"{FILE}.draft"
    with make_file(store, draft).open("w") as file:
        file.write(json.dumps({"format": FORMAT, "findings": entries}, indent=1) + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(store / FILE)
