"""Opens an agent's SQLite database without writing beside it, even while the agent runs."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mechtrace_attribution._importers.json_files import MAX_DOCUMENT

MAGIC = b"SQLite format 3"
# What a damaged database raises. A row raises IndexError for a column that it lacks.
ERRORS = (sqlite3.Error, IndexError, UnicodeDecodeError)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """All its queries see the database as of one moment."""
    with contextlib.ExitStack() as stack:
        path = path.resolve()
        with path.open("rb") as file:
            uses_wal = file.read(19)[18:] == b"\x02"
        options = "mode=ro&readonly_shm=1"
        # With no process attached, opening a WAL database would create files beside it.
        if uses_wal and not Path(f"{path}-shm").exists():
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "copy.db"
            shutil.copyfile(path, copy)
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}-wal", f"{copy}-wal")
            path, options = copy, "mode=rw"
        db = stack.enter_context(_connected(path, options))
        db.execute("BEGIN")
        yield db


def tables(db: sqlite3.Connection, *needed: str) -> set[str]:
    """Raises if a needed one is missing. A view does not count, since it may have no end."""
    found = {row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if missing := sorted(set(needed) - found):
        raise sqlite3.DatabaseError(f"no such table: {missing[0]}")
    return found


def columns(path: Path) -> frozenset[str]:
    """Each as "table.column". It takes no lock and makes no copy, so it may miss the newest tables."""
    query = """
        SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.rootpage > 0
    """
    try:
        with _connected(path.resolve(), "immutable=1") as db:
            return frozenset(name for (name,) in db.execute(query))
    except ERRORS:
        return frozenset()


def _connected(path: Path, options: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    db = sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_DOCUMENT)
    db.row_factory = sqlite3.Row
    db.text_factory = lambda data: data.decode(errors="replace")
    return contextlib.closing(db)
