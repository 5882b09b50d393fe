"""A session as one file or database has it."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mechtrace._interface import content_hash, stored_text
from mechtrace_attribution._importers.compaction import split_summary
from mechtrace_attribution._importers.hermes.times import TICK, Zone
from mechtrace_attribution._importers.values import decoded, keyword, mapping, mappings, nanoseconds, string

_ONE_TRANSACTION_NS = 1_000_000
_KEPT_CHARACTERS = 200  # of each long argument, in the calls that compression carries over
# How the other messages begin that compaction adds in the user's name.
_NOTES = ("[Your active task list was preserved", "Continue from the compressed conversation context above.")

Window = tuple[int, int]


@dataclass
class Message:
    role: str  # as logged, or `summary` or `note` for what compaction added
    text: str
    logged: int  # the log's last word on the time, as it stands there; the ids of spans rest on it
    time: int
    calls: list[dict[str, Any]]
    call_id: str
    compacted: bool
    key: str = ""  # the same in each copy of it
    results: list["Message"] = field(default_factory=list)
    is_copy: bool = False
    is_reinserted: bool = False
    kept: list[str] = field(default_factory=list)  # of a summary: the user's messages that stayed with it
    window: Window | None = None  # if it has no time of its own, the times between which it was sent


@dataclass(eq=False)
class Session:
    id: str
    scope: str
    started: int
    ended: int
    fields: dict[str, Any]
    rows: list[Message]
    messages: list[Message]  # the rows without those that compaction inserted again
    home: Path | None  # if it came from a home's database
    damaged: bool
    is_timed: bool  # its messages have times
    is_exact: bool  # and their zone is known
    is_fork: bool  # a background review, saved under its session's id in a file of its own
    is_given: bool  # and not just lying beside a file that was
    scope_given: bool = False
    # The rest is filled in when copies are looked for.
    keys: Counter[str] = field(default_factory=Counter)
    first_times: dict[str, int] = field(default_factory=dict)  # by key
    others: list["Session"] = field(default_factory=list)  # files with the same id, which may add calls
    times: set[int] = field(default_factory=set)  # all that an earlier import may have given its messages
    is_continued: bool = False  # it begins with copies
    has_old_prompt: bool = False  # it took over the prompt of the session that it was forked from

    def fullness(self) -> tuple[bool, bool, bool, int, bool, int]:
        """An export may be older than the database, and leaves out compacted messages."""
        latest = max(message.logged for message in self.messages) if self.is_exact else self.ended
        return (
            self.is_exact,
            self.is_timed,
            not self.is_fork,
            latest,
            self.home is not None,
            len(self.messages),
        )

    @property
    def is_delegate(self) -> bool:
        return "_delegate_from" in mapping(decoded(self.fields.get("model_config")))


def messages_of(
    rows: list[dict[str, Any]], logged: int | None, time: int | None, zone: Zone
) -> list[Message]:
    """Messages with one time, or with none, are put a microsecond apart."""
    messages: list[Message] = []
    asked: dict[str, Message] = {}
    for row in rows:
        before = logged
        logged, time = nanoseconds(row.get("timestamp")) or logged, zone.moment(row.get("timestamp")) or time
        if logged is None or time is None:
            continue
        if messages and logged >= (before or 0):
            time = max(time, messages[-1].time + TICK)
        calls, call_id = mappings(decoded(row.get("tool_calls"))), string(row.get("tool_call_id"))
        role, text = keyword(row.get("role")), stored_text(row.get("content"))
        compacted = bool(decoded(row.get("compacted")))
        summary, text = split_summary("hermes", text) if role in ("user", "assistant") else (None, text)
        if summary is not None:  # it may have been merged into the first message of the tail
            key = content_hash(f"summary:{summary}")
            messages.append(Message("summary", summary, logged, time, [], "", compacted, key))
            if not (text or calls):
                continue
        role = "note" if role == "user" and text.startswith(_NOTES) else role
        message = Message(role, text, logged, time, calls, call_id, compacted)
        if role == "tool" and (call := asked.get(call_id) or asked.get("")):
            message.key = f"{call.key}:{call_id}"
            call.results.append(message)
        else:
            message.key = content_hash(json.dumps([role, [*map(_identity, calls)] or text], sort_keys=True))
        if calls:
            asked |= dict.fromkeys(["", *(string(given.get("id")) for given in calls)], message)
        messages.append(message)
    _mark_reinserted(messages)
    return messages


def function_of(call: dict[str, Any]) -> dict[str, Any]:
    return mapping(call.get("function")) or call


def _identity(call: dict[str, Any]) -> list[Any]:
    function = function_of(call)
    return [call.get("id"), function.get("name"), _shortened(decoded(function.get("arguments")))]


def _shortened(value: Any, levels: int = 10) -> Any:
    if isinstance(value, dict):
        return levels and {name: _shortened(item, levels - 1) for name, item in value.items()}
    if isinstance(value, list):
        return levels and [_shortened(item, levels - 1) for item in value]
    return value[:_KEPT_CHARACTERS] if isinstance(value, str) else value


def _mark_reinserted(messages: list[Message]) -> None:
    """Compaction inserts the messages that it keeps again, with their old time or all at one new time."""
    archived: dict[str, int] = {}
    for position, message in enumerate(messages):
        neighbours = messages[max(position - 1, 0) : position] + messages[position + 1 : position + 2]
        in_bulk = any(abs(other.logged - message.logged) < _ONE_TRANSACTION_NS for other in neighbours)
        if message.key in archived and (in_bulk or archived[message.key] == message.logged):
            message.is_reinserted = True
        elif message.compacted:
            archived[message.key] = message.logged
