"""Reads the transcripts in openclaw-agent.sqlite. Its other tables, which hold credentials, are not read."""

import io
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from mechtrace_attribution._files import NotJson, loads
from mechtrace_attribution._importers import sqlite, zstd
from mechtrace_attribution._importers.values import string

_EVENTS, _ARCHIVES, _COLD = (
    "transcript_events",
    "session_transcript_archives",
    "session_transcript_cold_archives",
)

Report = Callable[[str], None]


class Database:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self.path = db, path
        present = sqlite.tables(db, _EVENTS)
        self._tables = [table for table in (_EVENTS, _ARCHIVES, _COLD) if table in present]

    def session_ids(self) -> list[str]:
        query = " UNION ".join(f"SELECT DISTINCT session_id FROM {table}" for table in self._tables)
        return [str(name) for (name,) in self._db.execute(query)]

    def transcripts(self, session: str, report: Report) -> Iterator[Iterator[dict[str, Any]]]:
        """The session's live events, then each archive of it."""
        for table in self._tables:
            query = f"SELECT * FROM {table} WHERE session_id = ?{' ORDER BY seq' * (table == _EVENTS)}"
            rows = map(dict, self._db.execute(query, [session]))
            if table == _EVENTS:
                yield _objects((_event(row, report) for row in rows), report)
            else:
                yield from (_objects(self._archive(row, report), report) for row in rows)

    def _archive(self, row: dict[str, Any], report: Report) -> Iterable[bytes]:
        if isinstance(data := row.get("archive_blob"), bytes):
            return _unpacked(data, report) if data.startswith(zstd.MAGIC) else io.BytesIO(data)
        folder = self.path.resolve().parent
        folder = folder.parent / "sessions" if folder.name == "agent" else folder
        file = folder / "cold" / Path(string(row.get("archive_name"))).name
        try:
            if file.is_file() and file.stat().st_size <= zstd.MAX_UNPACKED:
                return _unpacked(file.read_bytes(), report)
        except OSError:
            pass
        report(f"its events were moved to {file}, which is missing or cannot be read")
        return ()


def _event(row: dict[str, Any], report: Report) -> str | bytes:
    if isinstance(packed := row.get("event_zstd"), bytes):
        return _unpacked(packed, report).read()
    text = row.get("event_json")
    return text if isinstance(text, str | bytes) else "null"


def _unpacked(packed: bytes, report: Report) -> io.BytesIO:
    """Unlike a file, a stored value is not still being written, so a torn one is damaged."""
    flaws: list[str] = []
    data = zstd.unpacked_bytes(packed, flaws.append)
    for flaw in flaws or ([] if data.getbuffer().nbytes else ["a compressed value is cut short"]):
        report(flaw)
    return data


def _objects(texts: Iterable[str | bytes], report: Report) -> Iterator[dict[str, Any]]:
    for text in (text for text in texts if text.strip()):
        try:
            value = loads(text)
        except NotJson as error:
            report(str(error))
            continue
        if isinstance(value, dict):
            yield value
        else:
            report("an event is not a JSON object")
