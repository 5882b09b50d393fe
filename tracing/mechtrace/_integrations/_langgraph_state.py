"""Tells what a turn added to a graph's state from what its checkpoint carried over."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from langgraph.channels import BaseChannel

from mechtrace._capture._content import as_text

_ROOT = "__root__"  # the one channel of a state that has no fields


def carried(channels: Mapping[str, BaseChannel[Any, Any, Any]]) -> dict[str, Any]:
    """A copy, since a node may change a list in place."""
    state = {name: one.get() for name, one in channels.items() if name != "messages" and one.is_available()}
    if isinstance(state.get(_ROOT), Mapping):
        state = state[_ROOT]
    return {name: plain for name, value in state.items() if (plain := _plain(value)) not in (None, [], {})}


def without(chunk: Any, old: Mapping[str, Any], depth: int) -> Any:
    """The chunk may be the state, or hold it or a node's update, as a stream's chunks do."""
    return _stripped(_plain(chunk), old, depth)


def _plain(value: Any) -> Any:
    return json.loads(as_text([value]) or "[null]")[0]


def _stripped(chunk: Any, old: Mapping[str, Any], depth: int) -> Any:
    if depth and isinstance(chunk, list):
        return [_stripped(one, old, depth - 1) for one in chunk]
    if not depth or not isinstance(chunk, dict):
        return chunk
    fields = {name: one if name in old else _stripped(one, old, depth - 1) for name, one in chunk.items()}
    return _added(fields, old) or None


def _added(new: Any, old: Any) -> Any:
    if isinstance(new, dict) and isinstance(old, Mapping):
        changed = (name for name in new if name not in old or new[name] != old[name])
        return {name: _added(new[name], old.get(name)) for name in changed}
    if isinstance(new, list) and isinstance(old, list):
        left, added = Counter(map(repr, old)), []
        for one in new:
            left[text := repr(one)] -= 1
            if left[text] < 0:
                added.append(one)
        return added
    if isinstance(new, str) and isinstance(old, str) and new.startswith(old):
        rest = new.removeprefix(old)
        return rest if old[-1:].isspace() or rest[:1].isspace() else new  # "A-17" does not extend "A-1"
    return new
