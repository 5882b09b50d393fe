"""Writes small logs in the shapes that Claude Code and Hermes Agent do."""

import itertools
import json
import sqlite3
from datetime import UTC, datetime

from tests.helpers import write_lines

PROJECT = "-home-ann-shop"
MEMORY = f"/home/ann/.claude/projects/{PROJECT}/memory"
_seconds = itertools.count(1_800_000_000)


class Transcript:
    def __init__(self, session, **common):
        self.session, self.records = session, []
        self._common = {"sessionId": session, "cwd": "/home/ann/shop", **common}

    def add(self, kind, **fields):
        now = next(_seconds)
        stamp = datetime.fromtimestamp(now, UTC).isoformat().replace("+00:00", "Z")
        self.records.append({"type": kind, "uuid": f"u{now}", "timestamp": stamp, **self._common, **fields})
        return self

    def user(self, content="Hello", **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, *blocks, **message):
        return self.add(
            "assistant", message={"id": f"m{next(_seconds)}", "model": "m", "content": blocks, **message}
        )

    def call(self, tool, result="ok", details=None, error=False, **arguments):
        call_id = f"toolu_{next(_seconds)}"
        self.reply({"type": "tool_use", "id": call_id, "name": tool, "input": arguments})
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result, "is_error": error}
        return self.user([block], toolUseResult=details)

    def loads(self, index, folder=MEMORY):
        files = [{"path": f"{folder}/MEMORY.md", "type": "AutoMem", "content": index}]
        return self.add("attachment", attachment={"type": "instructions", "files": files})

    def save(self, folder, name=None):
        return write_lines(folder / PROJECT / (name or f"{self.session}.jsonl"), self.records)


class Home:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.db = folder, sqlite3.connect(folder / "state.db", isolation_level=None)
        self.db.row_factory = sqlite3.Row
        self.db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE sessions (id, system_prompt, started_at, model_config, parent_session_id);
            CREATE TABLE messages (
                id INTEGER PRIMARY KEY, session_id, role, content, tool_calls, tool_call_id, timestamp,
                active DEFAULT 1, compacted DEFAULT 0
            );
        """)

    def session(self, name, entries=(), skills=(), config=None):
        self.db.execute(
            "INSERT INTO sessions VALUES (?, NULL, ?, ?, NULL)", (name, next(_seconds), json.dumps(config))
        )
        self.set_prompt(name, entries, skills)
        return self.turn(name)

    def set_prompt(self, name, entries, skills=()):
        text, rule = "\n§\n".join(entries), "═" * 46
        index = "".join(f"  general:\n    - {skill}: Does it.\n" for skill in skills)
        block = f"{rule}\nMEMORY (your personal notes) [1% — {len(text):,}/2,200 chars]\n{rule}\n{text}"
        prompt = f"<available_skills>\n{index}</available_skills>\n{block if text else ''}\n\nModel: m"
        self.db.execute("UPDATE sessions SET system_prompt = ? WHERE id = ?", (prompt, name))

    def turn(self, name, text="Hello"):
        self._current = name
        return self._message("user", text)._message("assistant", "Hi")

    def call(self, tool, result=None, **arguments):
        call_id = f"call_{next(_seconds)}"
        calls = [{"id": call_id, "function": {"name": tool, "arguments": json.dumps(arguments)}}]
        self._message("assistant", None, json.dumps(calls))
        return self._message("tool", json.dumps({"success": True} | (result or {})), None, call_id)

    def export(self, path):
        sessions = [dict(row) for row in self.db.execute("SELECT * FROM sessions")]
        for session in sessions:
            rows = self.db.execute("SELECT * FROM messages WHERE session_id = ? AND active", (session["id"],))
            session["messages"] = [
                dict(r) | {"tool_calls": json.loads(r["tool_calls"] or "null")} for r in rows
            ]
        return write_lines(path, reversed(sessions))

    def _message(self, role, content, calls=None, call_id=None):
        columns = "session_id, role, content, tool_calls, tool_call_id, timestamp"
        values = (self._current, role, content, calls, call_id, next(_seconds) + 0.25)
        self.db.execute(f"INSERT INTO messages ({columns}) VALUES (?, ?, ?, ?, ?, ?)", values)
        return self
