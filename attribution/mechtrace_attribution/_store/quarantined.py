"""Reads and changes the store's quarantine list, which agents that opted in read too."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mechtrace._interface import make_file, quarantine
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json, read_bytes
from mechtrace_attribution._store.locks import lock

Item = dict[str, Any]

MAX_BYTES = 16 * 2**20
_TEXTS, _MAYBE_TEXTS = ("id", "scope", "channel", "source", "key"), ("hash", "entry", "finding", "at")


def load(store: Path) -> list[Item]:
    if not (path := store / quarantine.FILE).exists():
        return []
    document = parse_json(read_bytes(path, "quarantine list", MAX_BYTES), path)
    try:
        if document["format"] > quarantine.FORMAT:
            raise MechtraceError(f"{path} was saved by a newer mechtrace: upgrade it")
        for item in document["items"]:
            texts = [*(item[name] for name in _TEXTS), *(item[name] or "" for name in _MAYBE_TEXTS)]
            if not all(isinstance(text, str) for text in texts):
                raise TypeError
    except (KeyError, TypeError) as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else "a field has the wrong type"
        raise MechtraceError(f"{path} is damaged ({why}). Fix it, or delete it to lift all") from None
    return list(document["items"])


def document(items: list[Item]) -> str:
    return json.dumps({"format": quarantine.FORMAT, "items": items}, indent=1) + "\n"


def change(store: Path, changed: Callable[[list[Item]], list[Item]]) -> None:
    try:
        with lock(store, "quarantine.lock"):
            if len(text := document(changed(load(store)))) > MAX_BYTES:
                raise MechtraceError(f"the quarantine list would pass its limit of {MAX_BYTES // 2**20} MiB")
            draft = make_file(store, store / f"{quarantine.FILE}.draft")
            draft.write_text(text)
            draft.replace(store / quarantine.FILE)
    except OSError as error:
        raise MechtraceError(f"cannot save {store / quarantine.FILE}: {error.strerror}") from None


def drop(store: Path, is_unwanted: Callable[[Item], bool]) -> list[Item]:
    if unwanted := list(filter(is_unwanted, load(store))):
        change(store, lambda items: [item for item in items if not is_unwanted(item)])
    return unwanted
