"""Reads the sessions in state.db."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mechtrace_attribution._importers import sqlite

Row = dict[str, Any]


def read_sessions(path: Path) -> list[tuple[Row, list[Row]]]:
    with sqlite.opened(path) as db:
        tables = sqlite.tables(db, "sessions", "messages")
        sessions = [dict(row) for row in db.execute("SELECT * FROM sessions")]
        if "system_prompts" in tables:  # newer builds store each distinct prompt once
            prompts = {row["hash"]: row["prompt"] for row in db.execute("SELECT * FROM system_prompts")}
            for row in sessions:
                row["system_prompt"] = prompts.get(row.get("system_prompt_hash")) or row.get("system_prompt")
        messages = defaultdict(list)
        for message in db.execute("SELECT * FROM messages ORDER BY id"):
            messages[message["session_id"]].append(dict(message))
    return [(row, messages[row.get("id")]) for row in sessions]
