"""Reads the sessions in state.db without writing beside it, even while Hermes runs."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mechtrace_attribution._ingest.json_files import MAX_DOCUMENT

Row = dict[str, Any]


def read_sessions(path: Path) -> list[tuple[Row, list[Row]]]:
    with _opened(path) as db:
        db.execute("BEGIN")  # both tables as of one moment
        tables = _tables(db)
        if missing := sorted({"sessions", "messages"} - tables):  # a view of that name may have no end
            raise sqlite3.DatabaseError(f"no such table: {missing[0]}")
        sessions = [dict(row) for row in db.execute("SELECT * FROM sessions")]
        if "system_prompts" in tables:  # newer builds store each distinct prompt once
            prompts = {row["hash"]: row["prompt"] for row in db.execute("SELECT * FROM system_prompts")}
            for row in sessions:
                row["system_prompt"] = prompts.get(row.get("system_prompt_hash")) or row.get("system_prompt")
        messages = defaultdict(list)
        for message in db.execute("SELECT * FROM messages ORDER BY id"):
            messages[message["session_id"]].append(dict(message))
    return [(row, messages[row.get("id")]) for row in sessions]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.ExitStack() as stack:
        path = path.resolve()
        with path.open("rb") as file:
            uses_wal = file.read(19)[18:] == b"\x02"
        options = "mode=ro&readonly_shm=1"
        # With no process attached, opening a WAL database would create files beside it.
        if uses_wal and not Path(f"{path}-shm").exists():
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "state.db"
            shutil.copyfile(path, copy)
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(f"{path}-wal", f"{copy}-wal")
            path, options = copy, "mode=rw"
        db = stack.enter_context(contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)))
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_DOCUMENT)
        db.row_factory = sqlite3.Row
        db.text_factory = lambda data: data.decode(errors="replace")
        yield db


def _tables(db: sqlite3.Connection) -> set[str]:
    return {row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
