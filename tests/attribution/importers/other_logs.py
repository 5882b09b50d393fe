"""Makes small logs in the shapes of Codex, OpenClaw, DeepSeek Harness, ATIF, message lists and span lists."""

import itertools
import json
import sqlite3
from datetime import UTC, datetime

import pyarrow as pa

SECRET = "sk-ant-api03-" + "a1B2c3D4" * 6
WORKSPACE = "/home/ann/.openclaw/workspace"
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": {}}}]
_seconds = itertools.count(1_800_000_000)


def stamp():
    return datetime.fromtimestamp(next(_seconds), UTC).isoformat()


class Rollout:
    def __init__(self, session, **meta):
        self.records, self._total = [], 0
        self.add("session_meta", id=session, cwd="/shop", **meta).add("turn_context", model="m")

    def add(self, kind, **payload):
        self.records.append({"timestamp": stamp(), "type": kind, "payload": payload})
        return self

    def say(self, role, *texts):
        return self.add("response_item", type="message", role=role, content=[{"text": t} for t in texts])

    def used(self, tokens):
        self._total += tokens
        info = {
            "total_token_usage": {"input_tokens": self._total},
            "last_token_usage": {"input_tokens": tokens},
        }
        return self.add("event_msg", type="token_count", info=info)

    def call(self, name, given, output="Process exited with code 0\nOutput:\n"):
        call_id = f"c{next(_seconds)}"
        if isinstance(given, str):
            kind, fields = "custom_tool_call", {"input": given}
        else:
            kind, fields = "function_call", {"arguments": json.dumps(given)}
        self.add("response_item", type=kind, name=name, call_id=call_id, **fields)
        return self.add("response_item", type=f"{kind}_output", call_id=call_id, output=output).used(10)


class Claw:
    def __init__(self, session, text="Hello", **header):
        self.records = [{"type": "session", "id": session, "timestamp": stamp(), "cwd": WORKSPACE, **header}]
        self.say("user", text)

    def say(self, role, content, **fields):
        message = {"role": role, "content": content, **fields}
        entry = {"type": "message", "id": f"e{next(_seconds)}", "parentId": None, "timestamp": stamp()}
        self.records.append(entry | {"message": message})
        return self

    def call(self, tool, result="ok", **arguments):
        call_id = f"c{next(_seconds)}"
        block = {"type": "toolCall", "id": call_id, "name": tool, "arguments": arguments}
        self.say("assistant", [block], model="m", usage={"input": 1, "cacheRead": 4, "output": 2})
        text = result if isinstance(result, str) else json.dumps(result)
        return self.say("toolResult", [{"type": "text", "text": text}], toolCallId=call_id)


class Events:
    def __init__(self, session, **header):
        self.records = [{"type": "session", "id": session, "createdAt": next(_seconds) * 1000, **header}]

    def add(self, kind, **data):
        self.records.append(
            {"type": kind, "seq": len(self.records) - 1, "time": next(_seconds) * 1000, "data": data}
        )
        return self

    def user(self, text, kind="user", **source):
        return self.add(
            "user/message", content=[{"type": "text", "text": text}], source={"kind": kind, **source}
        )

    def call(self, tool, result="ok", error=False, **arguments):
        call_id, usage = f"c{next(_seconds)}", {"inputTokens": 1, "cacheReadTokens": 4, "outputTokens": 2}
        thought = [{"type": "reasoning", "text": "Hmm."}]
        self.add("assistant/message", message={"content": thought, "source": {"model": "m"}}, usage=usage)
        self.add("tool/call", callId=call_id, name=tool, arguments=json.dumps(arguments))
        block = {"type": "tool-result", "content": [{"type": "text", "text": result}], "isError": error}
        return self.add("tool/result", message={"source": {"callId": call_id}, "content": [block]})


def step(tool, result="ok", refs=None, **arguments):
    content = result if isinstance(result, str) else json.dumps(result)
    return {
        "source": "agent",
        "message": "",
        "metrics": {"prompt_tokens": 5, "completion_tokens": 2},
        "tool_calls": [{"tool_call_id": "c", "function_name": tool, "arguments": arguments}],
        "observation": {
            "results": [{"source_call_id": "c", "content": content, "subagent_trajectory_ref": refs}]
        },
    }


def trajectory(session, agent, *steps, timed=True, **fields):
    numbered = [
        {"step_id": number, "timestamp": stamp() if timed else None} | given
        for number, given in enumerate([{"source": "user", "message": "Hello"}, *steps], 1)
    ]
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": session,
        "agent": {"name": agent},
        "steps": numbered,
    } | fields


def exchange(tool="find", result="found", **arguments):
    call = {
        "id": "call_0",
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }
    return [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_0", "content": result},
        {"role": "assistant", "content": "Done"},
    ]


def flat_span(number, kind, **attributes):
    return {
        "trace_id": "ab" * 16,
        "span_id": f"{number:016x}",
        "parent_span_id": f"{1:016x}" if number > 1 else None,
        "name": kind.lower(),
        "start_time": 1_800_000_000_000_000_001 + number,
        "end_time": 1_800_000_001_000_000_000,
        "attributes": {"openinference.span.kind": kind, **attributes},
        "status": {"code": "OK"},
        "span_events": [{"event_name": "note", "timestamp": 1_800_000_000, "attributes": {"a": [1]}}],
    }


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def _codex():
    log = Rollout("a").say("user", "# AGENTS.md instructions for /shop\nBe brief.").say("user", SECRET)
    log.call("apply_patch", patch("*** Add File: .agents/skills/s/SKILL.md", f"+{SECRET}"))
    return (
        log.call("exec_command", {"cmd": "cat ~/.codex/memories/MEMORY.md"}).say("assistant", "Done").records
    )


def _openclaw():
    log = Claw("a", SECRET).call("write", path="MEMORY.md", content=SECRET)
    return log.call("memory_search", {"results": [{"path": "MEMORY.md", "snippet": "x"}]}, query="q").records


def _deepseek():
    log = Events("a").user(SECRET).user("", "skill-catalog", entries=[{"name": "s", "description": "d"}])
    log.add("request/header", header={"system": SECRET, "tools": [TOOLS[0]["function"]]})
    return log.call("skill", SECRET, name="s").call("session_search", SECRET, query="q").records


def _atif():
    inner = trajectory(None, "helper", step("find", SECRET), trajectory_id="t")
    steps = (
        step("memory", {"success": True}, action="add", content=SECRET),
        step("ask", refs=[{"trajectory_id": "t"}]),
    )
    return [trajectory("a", "hermes", *steps, subagent_trajectories=[inner])]


EXAMPLES = {
    "Codex": _codex,
    "OpenClaw": _openclaw,
    "DeepSeek Harness": _deepseek,
    "ATIF": _atif,
    "message list": lambda: [
        {"role": "system", "content": SECRET},
        *exchange(q=SECRET),
        *exchange(result=SECRET),
    ],
    "OpenInference": lambda: [flat_span(1, "AGENT"), flat_span(2, "TOOL", **{"input.value": SECRET})],
}


def claw_database(path, sessions, packed=lambda record: record.get("type") == "message"):
    """An OpenClaw agent's database with these {id: records}. Returns the open connection."""
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("""
        PRAGMA page_size = 512;
        CREATE TABLE transcript_events (
            session_id, seq, event_json, created_at, event_zstd, PRIMARY KEY (session_id, seq)
        );
        CREATE TABLE session_transcript_archives (session_id, archive_name, archive_blob);
        CREATE TABLE session_transcript_cold_archives (session_id, archive_name, archive_blob);
    """)
    for session, records in sessions.items():
        for seq, record in reversed(list(enumerate(records))):
            text = json.dumps(record)
            cells = (
                (None, pa.compress(text.encode(), "zstd", asbytes=True)) if packed(record) else (text, None)
            )
            db.execute("INSERT INTO transcript_events VALUES (?, ?, ?, 0, ?)", (session, seq, *cells))
    return db
