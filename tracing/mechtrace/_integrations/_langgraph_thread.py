"""What a checkpointer loads into a turn is session history: the thread's messages, and its other texts."""

import json
import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

import mechtrace as mt
from mechtrace._capture._content import as_text
from mechtrace._core import _plan
from mechtrace._integrations import _history
from mechtrace._integrations._history import Entry
from mechtrace._integrations._shared import remember
from mechtrace._spans._state import Read
from mechtrace._warnings import warn_once

_ROLES = {"human": "user", "ai": "assistant"}
_SAVERS = ("checkpointer_put_writes", "_checkpointer_put_after_previous")
# A field that carries earlier turns in other words. Others may hold anything, such as the last query.
_SUMMARY = re.compile("summar|history|transcript")

_begun_by: OrderedDict[str, object] = OrderedDict()


def load(loop: Any) -> None:
    """Records the history. A turn that gets any other is not saved, or the thread would lose the real one."""
    can_change = all(hasattr(loop, name) for name in _SAVERS)
    stored = {name: one.get() for name, one in loop.channels.items() if one.is_available()}
    changed: dict[str, Any] = {}
    messages = stored.get("messages", [])
    if "messages" in loop.channels and isinstance(messages, list):
        with mt.session_lookup(source="thread") as read:
            changed |= _messages(read, messages)
    for name in filter(_SUMMARY.search, loop.channels):
        if loop.channels[name].ValueType is str and not name.startswith("branch:"):
            with mt.session_lookup(source=f"thread:{name}") as read:
                changed |= _summary(read, name, stored.get(name) or "")
    if changed and not can_change:
        warn_once("with this version of LangGraph, a thread's history cannot be withheld", reassure=False)
        return
    for name, value in changed.items():
        loop.channels[name] = loop.channels[name].from_checkpoint(value)
    if can_change and (changed or not mt.writes_allowed()) and not _is_new(loop, stored):
        for name in _SAVERS:
            setattr(loop, name, None)


def _is_new(loop: Any, stored: dict[str, Any]) -> bool:
    """Whether the thread was empty, or was begun by this very rerun."""
    thread, rerun = str(loop.config["configurable"].get("thread_id")), _plan.rerun()
    if not any(map(bool, stored.values())):
        remember(_begun_by, thread, rerun)
        return True
    return rerun is not None and _begun_by.get(thread) is rerun


def _summary(read: Read, name: str, text: str) -> dict[str, str]:
    given = "\n".join(read.returned([text] if text else []) or [])
    return {} if given == text else {name: given}


def _messages(read: Read, stored: list[Any]) -> dict[str, list[BaseMessage]]:
    try:
        messages = convert_to_messages(stored)
    except (ValueError, NotImplementedError):  # a field of that name that holds something else
        return {}
    entries = [entry for message in messages for entry in _entries(message)]
    given = _history.filtered(read, entries)
    return {} if given is entries else {"messages": _rebuilt(given)}


def _entries(message: BaseMessage) -> Iterator[Entry]:
    if isinstance(message, ToolMessage):
        ids = {"call_id": message.tool_call_id}
        yield {"type": "function_call_output", "output": str(message.text), "message": message, **ids}
        return
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    if message.text or not calls:
        role = _ROLES.get(message.type, "system")
        yield {"role": role, "content": str(message.text), "message": None if calls else message}
    for call in calls:
        arguments = as_text(call["args"])
        yield {"type": "function_call", "name": call["name"], "arguments": arguments, "call_id": call["id"]}


def _rebuilt(entries: list[Entry]) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    calling: AIMessage | None = None  # calls that follow one another were made in one message
    for entry in entries:
        if entry.get("type") == "function_call":
            if calling is None:
                messages.append(calling := AIMessage(""))
            arguments = json.loads(entry["arguments"] or "{}")
            calling.tool_calls.append({"name": entry["name"], "args": arguments, "id": entry["call_id"]})
            continue
        calling = None
        if entry.get("message") is not None:
            messages.append(entry["message"])
        elif "call_id" in entry:
            messages.append(ToolMessage(entry["output"], tool_call_id=entry["call_id"]))
        else:
            messages += convert_to_messages([(entry["role"], entry["content"])])
    return messages
