"""A session's history as hits: one for each message, and one for each tool call with its result."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from mechtrace._capture._content import as_text
from mechtrace._spans._state import Read

_MESSAGE = re.compile(r"(user|assistant|system|developer): (.*)", re.DOTALL)
_CALL = re.compile(r"tool (\S+?)\((\{.*?\}|)\): (.*)", re.DOTALL)

Entry = dict[str, Any]


@dataclass
class _Exchange:
    """Entries that the API accepts only together, by their places in the history."""

    own: list[int]
    reasoning: list[int] = field(default_factory=list)


def filtered(read: Read, history: list[Entry]) -> list[Entry]:
    exchanges = _exchanges(history)
    hits = [
        {"content": _text([history[at] for at in exchange.own]), "place": place}
        for place, exchange in enumerate(exchanges)
    ]
    if (given := read.returned(hits)) is hits:
        return history
    by_text: dict[object, deque[_Exchange]] = defaultdict(deque)
    for hit, exchange in zip(hits, exchanges, strict=True):
        by_text[hit["content"]].append(exchange)
    placed: dict[int, Entry] = {}
    ordered: list[Entry] = []
    for number, hit in enumerate(given or []):
        text = hit if isinstance(hit, str) else as_text(hit["content"]) or ""
        if by_text[text]:
            exchange = by_text[text].popleft()
            new = {at: history[at] for at in (*exchange.reasoning, *exchange.own) if at not in placed}
            placed |= new
            ordered += new.values()
        else:
            place: Any = None if isinstance(hit, str) else hit.get("place")
            old = [] if place is None else [history[at] for at in exchanges[place].own]
            ordered += _entries(text, old, number)
    return [placed[at] for at in sorted(placed)] if len(placed) == len(ordered) else ordered


def text_in(content: object) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        return "\n".join(
            part.get("text") or part.get("refusal") or f"<{part.get('type')}>" for part in content
        )
    return as_text(content) or ""


def _exchanges(history: list[Entry]) -> list[_Exchange]:
    exchanges: list[_Exchange] = []
    unanswered: dict[str, _Exchange] = {}
    reasoning: list[int] = []
    for at, entry in enumerate(history):
        call = entry.get("call_id") or entry.get("approval_request_id")
        if entry.get("type") == "reasoning":
            reasoning = [*reasoning, at] if reasoning and reasoning[-1] == at - 1 else [at]
        elif call in unanswered:
            unanswered.pop(call).own.append(at)
            reasoning = []
        else:
            reasoning = [] if entry.get("role") not in (None, "assistant") else reasoning
            exchanges.append(_Exchange([at], reasoning))
            if call := call or (entry.get("type") == "mcp_approval_request" and entry.get("id")):
                unanswered[call] = exchanges[-1]
    return exchanges


def _text(entries: list[Entry]) -> str:
    first, last = entries[0], entries[-1]
    if "role" in first:
        return f"{first['role']}: {text_in(first.get('content'))}"
    if first.get("type") == "function_call":
        return f"tool {first.get('name')}({first.get('arguments')}): {text_in(last.get('output', ''))}"
    return as_text(entries) or ""


def _entries(text: str, old: list[Entry], number: int) -> list[Entry]:
    """For a replacement, or a replayed hit that the session no longer has."""
    if message := _MESSAGE.fullmatch(text):
        return [{"role": message[1], "content": message[2]}]
    if call := _CALL.fullmatch(text):
        ids = {"call_id": f"call_replayed_{number}"}
        return [
            {"type": "function_call", "name": call[1], "arguments": call[2], **ids},
            {"type": "function_call_output", "output": call[3], **ids},
        ]
    if len(old) == 2 and old[0].get("type") == "function_call":
        return _entries(f"tool {old[0]['name']}({old[0]['arguments'].strip()}): {text}", [], number)
    return [{"role": old[0].get("role", "assistant") if old else "assistant", "content": text}]
