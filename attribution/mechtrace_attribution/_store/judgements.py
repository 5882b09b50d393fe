"""What judges and people said about pairs of entries. It may have cost money, so it is no cache.

The file holds scopes' names, hashes, scores and embeddings, and no traced text.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock

from mechtrace._interface import make_file
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.locks import lock

FILE = "judgements.sqlite"
FORMAT = 1
LOCAL = "local"  # the name of the judge that comes with mechtrace
OUTDATED = 0.5  # from this score up, the older entry of a pair is outdated

# `older` and `newer` are hashes. `judged_scopes` has a digest of each scope as a judge last finished it.
_TABLES = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS choice (id INTEGER PRIMARY KEY, judge TEXT, address TEXT);
CREATE TABLE IF NOT EXISTS judgements (
    judge TEXT, older TEXT, newer TEXT, scope TEXT, score REAL, PRIMARY KEY (judge, older, newer, scope)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS outdated ON judgements (judge) WHERE score >= {OUTDATED};
CREATE TABLE IF NOT EXISTS overruled (
    scope TEXT, older TEXT, newer TEXT, finding TEXT, PRIMARY KEY (scope, older, newer)
);
CREATE TABLE IF NOT EXISTS judged_scopes (
    judge TEXT, scope TEXT, digest TEXT, foreign_entries INTEGER, PRIMARY KEY (judge, scope)
);
CREATE TABLE IF NOT EXISTS embeddings (hash TEXT PRIMARY KEY, vector BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_IN_FORCE = f"""
SELECT scope, older, newer, min(score) FROM (
    SELECT scope, older, newer, score FROM judgements INDEXED BY outdated
    WHERE judge = ? AND score >= {OUTDATED}
    UNION ALL SELECT scope, older, newer, 0.0 FROM overruled
)
GROUP BY scope, older, newer ORDER BY scope, older, newer
"""


class Choice(NamedTuple):
    """The judge that the store remembers, and the address that its user agreed to send text to."""

    judge: str | None = None
    address: str | None = None


class Judgements(NamedTuple):
    """All that the analysis needs: the pairs that the judge calls outdated, or that a person overruled."""

    judge: str | None = None
    pairs: tuple[tuple[str, str, str, float], ...] = ()  # scope, older, newer, and a score of 0 if overruled


def choice(store: Path) -> Choice:
    return next(map(Choice._make, read(store, "SELECT judge, address FROM choice")), Choice())


def remember(store: Path, chosen: Choice) -> None:
    if chosen != choice(store):
        with writing(store) as db:
            db.execute("REPLACE INTO choice VALUES (1, ?, ?)", chosen)


def can_save(store: Path) -> bool:
    return os.access(store, os.W_OK) and (os.access(store / FILE, os.W_OK) or not (store / FILE).exists())


def in_force(store: Path) -> Judgements:
    judge = choice(store).judge
    return Judgements(judge, tuple(read(store, _IN_FORCE, judge)))


def drop_embeddings(store: Path, *, and_scopes: Sequence[str] = ()) -> None:
    """An embedding gives away much of its text, so none outlives a removal. They are made again as needed."""
    if (store / FILE).exists():
        with turn(store), writing(store) as db:
            db.execute("DELETE FROM embeddings")
            for table in ("judgements", "overruled", "judged_scopes"):
                db.executemany(f"DELETE FROM {table} WHERE scope = ?", zip(and_scopes))
            db.commit()
            db.execute("VACUUM")


def turn(store: Path) -> BaseFileLock:
    """Held while judging, so that two audits do not pay for one pair, and a forget comes before or after."""
    return lock(_writable(store), "judgements.lock")


def read(store: Path, query: str, *values: object) -> list[Any]:
    if not (store / FILE).exists():
        return []
    with _opened(store / FILE) as (db, version):
        return db.execute(query, values).fetchall() if version else []


@contextlib.contextmanager
def writing(store: Path) -> Iterator[sqlite3.Connection]:
    """What is written is saved when the block ends, or at each `commit`."""
    with _opened(make_file(_writable(store), store / FILE)) as (db, version), db:
        db.execute("PRAGMA secure_delete = true")
        if not version:
            db.executescript(_TABLES)
        yield db


def _writable(store: Path) -> Path:
    if not can_save(store):
        raise MechtraceError(f"cannot save {store / FILE}: the store is read-only")
    return store


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[sqlite3.Connection, int]]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as db:
            [(version,)] = db.execute("PRAGMA user_version")
            if version > FORMAT:
                raise MechtraceError(f"{path} was saved by a newer mechtrace: upgrade it")
            yield db, version
    except sqlite3.OperationalError as error:
        raise MechtraceError(f"cannot use {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise MechtraceError(f"{path} is damaged ({error}). Restore it, or delete it to judge anew") from None
